import pytest

from shunter.planner.verified import VERIFIERS
from shunter.spec.errors import Code, RunError
from tests.support.factories import a_backend, a_fleet, a_profile, a_row, a_workflow, compiled, llm
from tests.support.scripted import Models, Tools, execute

OBJECT = {"type": "object", "required": ["answer"]}


def pinned(verifier, *, using=None, objective=None, **step):
    using = {"backend": "small", "verifiers": [verifier], "check": {"expression": "output != 'bad'"}} | (
        using or {}
    )
    return a_workflow(llm("a", using=using, **step), objective=objective or {})


@pytest.mark.parametrize(
    ("verifier", "small", "large", "output", "verdict", "calls"),
    [
        ("check", ["good"], [], "good", "accepted", "s"),
        ("check", ["bad"], ["good"], "good", "escalated", "sl"),
        ("check", ["bad"], ["bad"], "bad", "unverified", "sl"),
        ("vote", ["A", "B", "a."], [], "A", "accepted", "sss"),
        ("vote", ["A", "B", "b"], [], "B", "revised", "sss"),
        ("vote", ["A", "B", "C"], [], "A", "unverified", "sss"),
        ("agree", ["A"], [" a "], "A", "accepted", "sl"),
        ("agree", ["A"], ["B", "C"], "C", "escalated", "sll"),
        ("judge", ["A"], ["Yes."], "A", "accepted", "sl"),
        ("judge", ["A"], ["No, yes is wrong", "B"], "B", "escalated", "sll"),
        ("judge", ["A"], ["I cannot say yes. No.", "B"], "B", "escalated", "sll"),
        ("judge", ["A"], ["It has no errors. Yes."], "A", "accepted", "sl"),
        ("judge", ["A"], ["perhaps", "B"], "B", "escalated", "sll"),
        ("refine", ["A", "no mistakes", "A"], [], "A", "accepted", "sss"),
        ("refine", ["A", "wrong", "B"], [], "B", "revised", "sss"),
        ("debate", ["A", "B", "B", "B"], [], "B", "revised", "ssss"),
        ("debate", ["A", "B", "A", "B", "C"], [], "C", "escalated", "sssss"),
    ],
)
async def test_each_verifier_makes_its_calls_and_reaches_its_verdict(
    verifier, small, large, output, verdict, calls
):
    models = Models(small=small, large=large)
    record = await execute(pinned(verifier), models=models)
    step = record.to_json()["steps"][0]
    assert (record.outputs["a"], step["verifier"], step["verdict"]) == (output, verifier, verdict)
    assert "".join(name[0] for name in models.calls) == calls
    assert step["cost"] == pytest.approx(calls.count("s") * 0.001 + calls.count("l") * 0.01)


async def test_a_third_model_settles_a_disagreement():
    partners = [{"backend": "middle"}, {"backend": "large"}]
    evidence = a_profile("small", a_row("write", 0.9, verifier="agree", partners=partners), name="more")
    workflow = pinned("agree")
    workflow["spec"]["backends"].append("middle")
    models = Models(small=["A"], middle=["B"], large=["C"])
    record = await execute(workflow, *a_fleet(), a_backend("middle"), evidence, models=models)
    assert (record.outputs, record.steps["a"].answered_by, models.calls) == (
        {"a": "C"},
        "large",
        ["small", "middle", "large"],
    )


async def test_votes_compare_the_named_part_and_pass_over_unusable_answers():
    answers = ["not json", '{"why": "x", "answer": 7}', '{"why": "y", "answer": 7}']
    models = Models(small=answers)
    record = await execute(
        pinned("vote", using={"compare": "output.answer"}, outputSchema=OBJECT), models=models
    )
    assert record.outputs == {"a": {"why": "x", "answer": 7}}
    assert len({(request.get("seed"), request.get("temperature")) for request in models.requests}) == 3


async def test_a_broken_schema_escalates_with_the_reason():
    models = Models(small=["{}"], large=['{"answer": 1}'])
    assert (await execute(pinned("check", outputSchema=OBJECT), models=models)).outputs == {
        "a": {"answer": 1}
    }
    assert "'answer' is a required property" in models.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("url", "more"), [("strict", {}), ("lenient", {"rejectedWhen": "response.code == 'bad'"})]
)
async def test_an_http_check_runs_on_each_answer(url, more):
    check = {"http": {"url": f"http://t/{url}", "method": "POST", "body": {"code": "{{ output }}"}} | more}
    tools = Tools()
    record = await execute(
        pinned("check", using={"check": check}), models=Models(small=["bad"], large=["good"]), tools=tools
    )
    assert (record.outputs, record.acted) == ({"a": "good"}, False)
    assert [body["code"] for _, body in tools.calls] == ["bad", "good"]


async def test_a_run_that_has_spent_its_budget_escalates_no_further():
    cheap = [
        a_profile(name, a_row("write", 0.99, inputTokens=10, outputTokens=10)) for name in ("large", "small")
    ]
    models = Models(small=["bad"], large=["good"])
    record = await execute(
        pinned("check", objective={"maxCost": 0.0005}), *a_fleet()[:2], *cheap, models=models
    )
    assert (models.calls, record.steps["a"].verdict) == (["small"], "unverified")


async def test_a_step_whose_partner_is_down_moves_to_an_option_without_it():
    evidence = a_profile("small", a_row("write", 0.99, verifier="judge"), name="more")
    models = Models(small=["A"], large=[RunError(Code.BACKEND_FAILED, "gone", transient=True)])
    record = await execute(a_workflow(llm("a", retry={"attempts": 1})), *a_fleet(), evidence, models=models)
    assert (record.outputs, record.steps["a"].verifier) == ({"a": "A"}, "none")


def menu(workflow, *more):
    bundle = compiled(workflow, *a_fleet(), *more).release.bundle
    return {option.key: option for option in bundle.menus_in(None)["a"]}, bundle.main_plan


def measured(verifier, accuracy=0.9, **fields):
    return a_profile("small", a_row("write", accuracy, verifier=verifier, **fields), name=verifier)


def test_a_verifier_is_planned_only_on_evidence_and_where_it_pays():
    workflow = a_workflow(llm("a"), objective={"maxCost": 0.005})
    assert menu(workflow)[1].steps == {"a": "small"}
    assert menu(workflow, measured("vote", samples=19))[1].steps == {"a": "small"}
    assert menu(workflow, measured("vote", 0.69))[1].steps == {"a": "small"}
    assert menu(workflow, measured("vote", 0.74, samples=25))[1].steps == {"a": "small"}  # it may be luck
    assert menu(workflow, measured("vote", 0.74))[1].steps == {"a": "small+vote"}
    assert menu(workflow, measured("check"))[1].steps == {"a": "small"}  # the step has nothing to check


def test_a_step_can_limit_its_verifiers():
    workflow = a_workflow(llm("a", using={"verifiers": ["none", "refine"]}))
    assert set(menu(workflow, measured("vote"), measured("refine"))[0]) == {"large", "small", "small+refine"}


def test_cost_weighs_an_escalation_by_its_rate_and_latency_assumes_it():
    options, _ = menu(pinned("check"), measured("check", escalationRate=0.25))
    assert options["small+check"].cost == pytest.approx(0.001 + 0.25 * 0.011)
    assert options["small+check"].seconds == pytest.approx(1 + 4)


@pytest.mark.parametrize("verifier", VERIFIERS)
def test_a_verifier_that_is_insisted_on_is_charged_for_and_credited_with_nothing(verifier):
    (option,) = menu(pinned(verifier))[0].values()
    assert (option.verifier, option.accuracy, option.cost > 0.001) == (verifier, 0.7, True)


def test_a_row_for_another_model_is_not_used():
    workflow = a_workflow(llm("a"))
    assert "small+vote" in menu(workflow, measured("vote", model="small"))[0]
    assert "small+vote" not in menu(workflow, measured("vote", model="older"))[0]
    assert (
        "small+judge"
        not in menu(workflow, measured("judge", partners=[{"backend": "large", "model": "older"}]))[0]
    )


def test_a_measured_impact_comes_after_a_declared_one_and_before_the_prior():
    profile = a_profile("large", name="steps")
    profile["spec"]["steps"] = [{"workflow": "support", "step": "a", "impact": 0.2, "samples": 50}]
    assert menu(a_workflow(llm("a")), profile)[1].quality == pytest.approx(1 - 0.2 * 0.05)
    assert menu(a_workflow(llm("a", impact=0.6)), profile)[1].quality == pytest.approx(1 - 0.6 * 0.05)
    assert menu(a_workflow(llm("a"), name="other"), profile)[1].quality == pytest.approx(0.95)
