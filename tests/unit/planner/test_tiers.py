import random

from hypothesis import given
from hypothesis import strategies as st

from shunter.planner.report import report
from shunter.planner.tiers import MAX_TIERS, tiers_for
from shunter.spec.formats.plans import Level, tier_name
from tests.support.factories import a_backend, a_fleet, a_profile, a_row, a_workflow, compiled, llm
from tests.support.properties import seeded


def by_tier(workflow, *others):
    bundle = compiled(workflow, *others).release.bundle
    pairs = zip(bundle.tiers, bundle.goals[0].plans, strict=True)
    return {tier_name(tier): None if at is None else bundle.plans[at] for tier, at in pairs}


def test_the_steps_that_gain_least_leave_a_pressed_backend_first():
    plans = by_tier(a_workflow())
    assert plans["normal"].steps == {"topic": "large", "reply": "large"}
    assert plans["large=heavy"].steps == {"topic": "small", "reply": "large"}
    assert (
        plans["large=overloaded"].steps == plans["large=down"].steps == {"topic": "small", "reply": "small"}
    )


def test_load_on_the_small_model_moves_work_off_it():
    plans = by_tier(a_workflow(objective={"optimize": "Cost"}), a_backend("large", 2), *a_fleet()[1:])
    assert set(plans["normal"].steps.values()) == {"small"}
    assert "large" in plans["small=overloaded"].steps.values()


def test_a_higher_priority_keeps_its_backend_longer():
    def kept(priority):
        plans = by_tier(a_workflow(priority=priority))
        return sum(list(plan.steps.values()).count("large") for plan in plans.values() if plan)

    assert kept(1) < kept(10) < kept(100)


def test_a_tier_with_no_plan_above_min_quality_is_refused():
    workflow = a_workflow(objective={"minQuality": 0.8})
    assert by_tier(workflow)["large=down"] is None
    assert "large=down" in report(compiled(workflow))["plans"][0]["refusedTiers"]


def test_an_unprofiled_step_moves_only_in_an_outage_and_never_under_a_quality_floor():
    plans = by_tier(a_workflow(llm("a")), *a_fleet()[:2])
    assert (plans["large=overloaded"].steps, plans["large=down"].steps) == ({"a": "large"}, {"a": "small"})
    assert by_tier(a_workflow(llm("a"), objective={"minQuality": 0.1}), *a_fleet()[:2])["large=down"] is None


def test_equal_plans_are_stored_once():
    bundle = compiled(a_workflow()).release.bundle
    assert len(bundle.tiers) == 36
    assert len({str(plan.steps) for plan in bundle.plans}) == len(bundle.plans)


def test_the_set_of_tiers_is_bounded_and_has_every_outage():
    backends = [f"b{n}" for n in range(20)]
    tiers = tiers_for(backends)
    assert len(tiers) == MAX_TIERS
    assert all({backend: Level.DOWN} in tiers for backend in backends)


@seeded(12)
@given(st.integers(0, 2**32))
def test_no_tier_breaks_a_limit_or_draws_work_to_the_backend_under_pressure(seed):
    rng = random.Random(seed)
    fleet = []
    for name in ("large", "small"):
        rows = [a_row(skill, rng.uniform(0.6, 0.99)) for skill in "xyz"]
        fleet += [a_backend(name, rng.uniform(1, 10)), a_profile(name, *rows, seconds=rng.uniform(0.5, 4))]
    steps = llm("a", skill="x"), llm("b", "{{ steps.a.output }}", "y"), llm("c", "{{ steps.b.output }}", "z")
    free = by_tier(a_workflow(*steps), *fleet)["normal"]
    objective = {"minQuality": free.quality * 0.8, "maxCost": free.cost * 1.1, "deadline": "13s"}
    plans = by_tier(a_workflow(*steps, objective=objective), *fleet)
    for name, plan in plans.items():
        if plan:
            assert plan.quality >= objective["minQuality"]
            assert plan.cost <= objective["maxCost"]
        if plan and name.count("=") == 1:
            pressed = name.partition("=")[0]
            assert all(
                plans["normal"].steps[step] == pressed for step, key in plan.steps.items() if key == pressed
            )
