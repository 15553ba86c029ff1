import pytest

from shunter.planner.report import report
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, compiled, llm
from tests.support.promises import NEVER, a_cascade, a_promise, an_option, measured

REFERENCE = an_option("large", upper=0)
HALVES = {"backend": "small", "share": 0.5}, {"backend": "large", "share": 0.5}


def planned(*options, using=None, others=(), small="small", **spec):
    workflow = a_workflow(llm("reply", using=a_promise() | (using or {})), **spec)
    fleet = a_backend("large", 10), a_backend("small", 1, model=small)
    return compiled(workflow, *fleet, measured(REFERENCE, *options), *others)


def choice(*options, **settings):
    return planned(*options, **settings).release.bundle.main_plan.steps["reply"]


@pytest.mark.parametrize("optimize", ["Cost", "Quality"])
def test_a_step_takes_the_cheapest_option_within_its_bound(optimize):
    options = an_option("small", upper=0.08), an_option(*HALVES, upper=0.04)
    assert choice(*options, objective={"optimize": optimize}) == "small+mix-1"


def test_labels_that_favour_the_reference_do_not_undo_a_promise():
    assert choice(an_option("small"), others=[a_profile("large", a_row("write", 0.9))]) == "small"


def test_a_disagreement_counts_against_the_references_accuracy():
    plan = planned(an_option("small", upper=0.04), others=[a_profile("large", a_row("write", 0.9))])
    assert plan.release.bundle.main_plan.quality == pytest.approx(0.88)


def test_a_floor_on_quality_keeps_a_step_on_its_reference():
    others, objective = [a_profile("large", a_row("write", 0.9))], {"optimize": "Cost", "minQuality": 0.89}
    assert choice(an_option("small", upper=0.04), others=others, objective=objective) == "large"


def test_a_profile_for_the_skill_does_not_move_a_promised_step():
    others = [a_profile(name, a_row("write", 0.9)) for name in ("large", "small")]
    assert choice(others=others, objective={"optimize": "Cost"}) == "large"


@pytest.mark.parametrize(
    ("option", "settings"),
    [
        (an_option("small", confidence=0.9), {}),
        (an_option("small", workflow="another"), {}),
        (an_option("small", step="another"), {}),
        (an_option("small"), {"small": "a newer model"}),
        (an_option("small"), {"using": {"backends": ["large"]}}),
        (an_option("small"), {"using": {"backend": "large"}}),
        (an_option("small"), {"backends": ["large"]}),
        (an_option({"backend": "small", "share": 0.5}), {}),
        (an_option(a_cascade("small", "large", gates=[])), {}),
        (an_option({"backend": "small", "verifier": "agree"}), {}),
    ],
)
def test_a_row_that_does_not_vouch_for_this_step_moves_nothing(option, settings):
    assert choice(option, **settings) == "large"


def test_the_plan_says_why_an_option_is_out():
    why = report(planned(an_option("small", upper=0.08)))["plans"][0]["reasons"]["reply"]["why"]
    assert "may differ on 8.0% of calls" in why


def test_no_load_tier_or_outage_breaks_the_promise():
    bundle = planned(an_option("small", upper=0.08), an_option(*HALVES)).release.bundle
    taken = {bundle.plans[at].steps["reply"] for at in bundle.goals[0].plans if at is not None}
    assert taken == {"large", "small+mix-1"}


def test_a_router_that_knows_no_cascade_refuses_the_bundle():
    cascade = an_option(a_cascade("small", "large", gates=[NEVER]), calls={"small": 1, "large": 0.1})
    assert {"promise", "cascade"} <= set(planned(cascade).release.bundle.features)


@pytest.mark.parametrize(
    "using",
    [{"backends": ["small"]}, {"backend": "small"}, {"verifiers": ["vote"]}, a_promise(judge="other")],
)
def test_a_promise_that_could_not_be_kept_is_refused(using):
    with pytest.raises(SpecError, match="promise"):
        planned(using=using)
