"""The fleet's ILP on plain numbers. A run takes 4 s of `large` at quality 0.9, or 1 s of `small` at 0.8."""

from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.bursts.large_fleet import generated
from shunter.planner.fleet.choices import Choice, Choices
from shunter.planner.fleet.ilp import TOLERANCE, allot, size
from shunter.planner.fleet.problem import Demand, FleetProblem, Limits, Supply
from shunter.planner.fleet.words import explained
from shunter.spec.formats.plans import Level
from tests.support.properties import seeded

LARGE, SMALL = Supply(10, 1, 1, 0, 20, 4), Supply(10, 1, 1, 0, 20, 1)
PATIENT = {"large": 1e9, "small": 1e9}


def demand(loss, rates=(5,), *, small=0.8, priority=5, price=0.0, patience=PATIENT):
    plans = (
        Choice({}, 0.9, {"large": 4}, {"large": price}),
        Choice({"large": Level.OVERLOADED}, small, {"small": 1}, {}),
    )
    return Demand(Choices(plans, loss, priority, patience), {"large": "large", "small": "small"}, rates)


def problem(*demands, large=LARGE, small=SMALL, **more):
    return FleetProblem({"large": large, "small": small}, dict(zip("abc", demands, strict=False)), **more)


def gpus(posed, sizing):
    return sum(posed.supplies[name].gpus * count for name, count in sizing.replicas.items())


def share_on_large(allotment):
    return sum(part.share for part in allotment.mix if not part.tier)


@pytest.mark.parametrize(("loss", "large", "small"), [(0, 2, 0), (0.04, 2, 0), (0.06, 1, 1), (0.11, 0, 1)])
def test_it_takes_the_fewest_gpus_that_keep_the_loss(loss, large, small):
    sizing = size(problem(demand(loss, [4.9])))
    assert sizing.replicas == {"large": large, "small": small}
    assert not sizing.short


@pytest.mark.parametrize("priority", [1, 2, 10, 100])
def test_a_small_excess_gets_its_replica_at_any_priority(priority):
    rare = demand(0.1 - 1.1 * TOLERANCE, [0.01], priority=priority)
    large = Supply(10, 0, 0, 0, 20, 8)
    sizing = size(problem(rare, demand(0.2, priority=10), large=large, start_cost=0.5))
    assert (sizing.replicas["large"], sizing.short) == (1, [])


def test_the_lulls_pay_for_a_burst_on_the_small_model():
    rates = [2] * 95 + [8] * 5
    assert size(problem(demand(0.02, rates))).replicas == {"large": 1, "small": 1}
    assert size(problem(demand(0, rates))).replicas == {"large": 4, "small": 0}


def test_workflows_that_peak_apart_share_replicas():
    day, night = [4.5] * 50 + [0] * 50, [0] * 50 + [4.5] * 50
    assert size(problem(demand(0, day), demand(0, night))).replicas["large"] == 2
    assert size(problem(demand(0, day), demand(0, day))).replicas["large"] == 4


def test_a_burst_shorter_than_a_run_is_spread_over_the_run():
    assert size(problem(demand(0, [14, 0, 0] * 30))).replicas["large"] == 2


def test_a_workflow_that_cannot_wait_gets_room_to_spare():
    assert size(problem(demand(0, [4.9], patience={"large": 0.25}))).replicas["large"] == 4


def test_other_callers_keep_their_slots():
    assert size(problem(demand(0, [4.9]), large=replace(LARGE, other=9))).replicas["large"] == 3


def test_a_target_utilization_is_kept():
    assert (
        size(problem(demand(0, [4.9]), large=replace(LARGE, target_utilization=0.5))).replicas["large"] == 4
    )


def test_a_small_saving_does_not_start_a_replica():
    posed = problem(demand(0.2, [2]), small=replace(SMALL, replicas=0, ready=0, gpus=3))
    assert size(posed).replicas == {"large": 0, "small": 1}
    assert size(replace(posed, start_cost=0.5)).replicas == {"large": 1, "small": 0}


def test_under_a_tight_budget_every_run_is_served_and_the_shortfall_is_said():
    posed = problem(demand(0.01), limits=Limits(5))
    sizing = size(posed)
    assert sizing.replicas == {"large": 1, "small": 1}
    assert "1 of 1 workflows pass their maxQualityLoss" in explained(posed, sizing, "large")


def test_a_teams_share_bounds_only_its_own_fleets():
    limits = Limits(None, {"red": 4})
    sizing = size(problem(demand(0, [20]), large=replace(LARGE, namespace="red"), limits=limits))
    assert sizing.replicas == {"large": 1, "small": 2}


def test_a_backend_that_was_not_granted_is_not_used():
    barred = replace(demand(0.5, [4.9]), fleets={"large": "large"})
    assert size(problem(barred)).replicas == {"large": 2, "small": 0}


@pytest.mark.parametrize(("price", "replicas"), [(1e-5, 0), (1e-2, 1)])
def test_a_hosted_backend_is_weighed_against_gpus_by_its_price(price, replicas):
    assert size(problem(demand(0.2, price=price), large=Supply(None))).replicas == {"small": replicas}


def test_the_scarce_model_goes_to_those_that_gain_most_in_fractions():
    found = allot(problem(demand(None, [2], small=0.5), demand(None, [2], small=0.85)))
    assert share_on_large(found["a"]) == 1
    assert share_on_large(found["b"]) == pytest.approx(0.25, abs=0.01)
    assert found["b"].prices == {"large": pytest.approx(0.05 / 4 / 0.9, rel=0.03)}


def test_a_higher_priority_keeps_the_scarce_model():
    found = allot(problem(demand(None, [2], priority=1), demand(None, [2], priority=10)))
    assert share_on_large(found["b"]) == 1


def test_priorities_at_both_ends_of_the_range_get_a_plan():
    posed = problem(demand(0.01, [5], priority=1), demand(0.01, [20], priority=1000), limits=Limits(gpus=30))
    assert size(posed).replicas == {"large": 7, "small": 1}


def test_a_model_with_room_has_no_price():
    [found] = allot(problem(demand(0.5, [1]))).values()
    assert share_on_large(found) == 1
    assert not found.prices


def test_a_solve_with_no_time_gives_nothing():
    assert size(problem(demand(0.1)), seconds=0) is None


@seeded(15)
@given(st.integers(0, 10**6), st.floats(0.2, 0.9))
@example(315, 0.5)  # a workflow with little traffic needs a replica of 8 GPUs to itself
def test_losses_are_kept_and_a_budget_is_never_passed(seed, share):
    posed = generated(seed, 6)
    free = size(posed)
    assert not free.short
    assert all(free.losses[name] <= one.choices.max_loss + TOLERANCE for name, one in posed.demands.items())
    budget = int(gpus(posed, free) * share)
    assert gpus(posed, size(replace(posed, limits=Limits(budget)))) <= budget
