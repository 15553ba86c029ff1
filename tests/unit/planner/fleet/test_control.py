"""The planner, scalers and routers together, in virtual time.

A run takes 4 s on `large` at quality 0.95, or 1 s on `small` at 0.7.
A replica has 8 slots, and loads for 20 s.
"""

import random
from itertools import pairwise

import pytest

from shunter.planner.fleet import control
from shunter.planner.fleet.problem import Limits
from shunter.simulation.runs import Fate, Script
from shunter.simulation.setting import Arrival, Assumptions
from shunter.simulation.summary import Service
from shunter.simulation.world import World
from shunter.spec.formats.load import Usage
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from tests.support.factories import a_backend, a_fleet, a_profile, a_row, a_workflow, llm, loaded_workflow


def world_of(loss, times, *, large=None, small=None, replicas=None, **assumed):
    def backend(name, price, gpus, more):
        scaling = {"targetRef": {"name": name}, "minReplicas": 0, "maxReplicas": 8, "gpusPerReplica": gpus}
        return a_backend(name, price, concurrencyPerReplica=8, scaling=scaling | (more or {}))

    fleet = [backend("large", 10, 4, large), backend("small", 1, 1, small), *a_fleet()[2:]]
    objective = {"deadline": "30s"} | ({} if loss is None else {"maxQualityLoss": loss})
    return World(
        [loaded_workflow(a_workflow(llm("a"), objective=objective), *fleet)],
        [parse_resource(ModelBackend, one) for one in fleet[:2]],
        [Arrival(at, "support") for at in times],
        Assumptions(replicas=replicas or {"large": 2, "small": 1}, replica_start_seconds=20, **assumed),
    )


def poisson(rate, end, start=0.0):
    rng = random.Random(0)
    while (start := start + rng.expovariate(rate)) < end:
        yield start


def counts(world, backend, since=0):
    return [moment.replicas for moment in world.fleets[backend].moments[since : int(world.seconds)]]


def service_after(world, seconds):
    return Service.of([outcome for outcome in world.outcomes if outcome.at > seconds])


def test_a_model_that_nobody_needs_goes_to_zero_with_no_failed_run():
    world = world_of(0.3, poisson(2, 120)).play()
    assert counts(world, "large")[-1] == 0
    assert {outcome.fate for outcome in world.outcomes} == {Fate.ANSWERED}


def test_a_model_that_is_needed_is_woken():
    world = world_of(0.02, poisson(1, 150), replicas={"large": 0, "small": 1}).play()
    assert counts(world, "large")[-1] == 1
    assert service_after(world, 80).quality_given_up <= 0.02


def test_a_workflow_with_nowhere_to_run_does_not_wait_for_demand_to_be_measured():
    world = world_of(0.3, poisson(2, 60), replicas={"large": 0, "small": 0}).play()
    assert max(outcome.at for outcome in world.outcomes if outcome.fate is Fate.REFUSED) < 30


@pytest.mark.parametrize("loss", [0.02, 0.1])
def test_steady_load_keeps_the_loss_and_does_not_flap(loss):
    world = world_of(loss, poisson(5, 400)).play()
    assert service_after(world, 120).quality_given_up <= loss * 1.1
    assert sum(a != b for a, b in pairwise(counts(world, "large", 120))) <= 2


def test_a_greater_loss_takes_fewer_gpus():
    tight, loose = (sum(counts(world_of(loss, poisson(5, 200)).play(), "large")) for loss in (0.01, 0.15))
    assert loose < 0.7 * tight


def test_a_burst_at_the_start_does_not_count_in_full():
    world = world_of(0.1, [*poisson(20, 4), *poisson(1, 100, 4)]).play()
    assert max(counts(world, "large")) <= 3  # the burst itself would fill 10


def test_the_budget_holds_at_every_moment():
    world = world_of(0.01, poisson(10, 150), limits=Limits(10)).play()
    large, small = counts(world, "large"), counts(world, "small")
    assert max(4 * a + b for a, b in zip(large, small, strict=True)) == 10


def test_a_users_floor_and_window_keep_their_meaning():
    world = world_of(0.3, poisson(2, 200), large={"minReplicas": 1, "scaleDownWindow": "2m"}).play()
    assert set(counts(world, "large")[:120]) == {2}
    assert counts(world, "large")[-1] == 1


def test_solves_that_are_cut_short_leave_the_last_answer(monkeypatch):
    world = world_of(0.3, poisson(2, 200))
    world.clock.advance(100)
    monkeypatch.setattr(control, "answer", lambda question: control.Answer(None, None))
    world.play()
    assert world.controller.planner.cut_short > 0
    assert set(counts(world, "large", 100)) == {0}
    assert {outcome.fate for outcome in world.outcomes} == {Fate.ANSWERED}


def test_with_no_objective_and_no_overload_nothing_is_solved(monkeypatch):
    monkeypatch.setattr(control, "answer", pytest.fail)
    assert service_after(world_of(None, poisson(0.5, 60)).play(), 0).quality_given_up == 0


def test_lasting_overload_keeps_the_scarce_model_full_and_runs_on_time():
    fixed = {"minReplicas": 1, "maxReplicas": 1}
    world = world_of(None, poisson(4, 120), large=fixed, replicas={"large": 1, "small": 1}).play()
    moments = world.fleets["large"].moments[30:110]
    assert sum(moment.running for moment in moments) / len(moments) > 7
    assert sum(outcome.fate is not Fate.ANSWERED for outcome in world.outcomes) < 0.01 * len(world.outcomes)


def test_a_workflow_that_gains_a_loss_is_not_counted_twice():
    world, later = world_of(None, poisson(4, 130), replicas={"large": 3, "small": 1}), world_of(0.05, [])
    world.clock.advance(70)
    world._scripts, world.controller._workflows = later._scripts, later.controller._workflows
    assert max(counts(world.play(), "large")) == 3


def test_a_sleeping_model_relieves_one_whose_replica_never_loads():
    world = world_of(0.3, poisson(1, 200), replicas={"large": 0, "small": 0})
    world.fleets["small"].servers._open = lambda: None
    assert service_after(world.play(), 150).refused == 0
    assert counts(world, "small")[-1] == 1  # it may yet recover


def test_a_sleeping_model_relieves_one_that_routers_have_ejected():
    world = world_of(0.3, poisson(1, 150), replicas={"large": 0, "small": 1})
    load = world.fleets["small"].fleet_load
    world.clock.advance(60)
    world.clock.every(1, lambda: load.report("another", "", Usage(ejected=True), world.clock.now))
    large = counts(world.play(), "large")
    assert (max(large[:70]), large[-1]) == (0, 1)


def test_the_largest_report_that_a_router_may_send_is_solved():
    world = world_of(0.1, poisson(1, 70))
    planner = world.controller.planner
    world.clock.every(1, lambda: planner.report("another", "support", 1e9, world.clock.now))
    assert counts(world.play(), "small")[-1] == 8
    assert planner.cut_short == 0


def test_a_replica_that_never_loads_does_not_stop_other_fleets_shrinking():
    world = world_of(0.01, poisson(0.3, 150), replicas={"large": 4, "small": 1}, small={"minReplicas": 2})
    world.fleets["small"].servers._open = lambda: None
    assert counts(world.play(), "large")[-1] == 1


@pytest.mark.parametrize("replicas", [0, 1])
def test_a_language_that_needs_the_large_model_wakes_it_and_keeps_it(replicas):
    weak = a_profile("small", a_row("write", 0.7), a_row("write", 0.3, language="ja"))
    workflow = a_workflow(llm("a"), objective={"maxQualityLoss": 0.3, "minQuality": 0.6})
    loaded = loaded_workflow(workflow, *a_fleet()[:3], weak)
    world = world_of(0.3, poisson(0.5, 200), replicas={"large": replicas, "small": 1})
    world._scripts["support"] = script = Script(loaded)
    script.plan_set = loaded.plan_set(["a"], "ja")
    assert service_after(world.play(), 0 if replicas else 40).refused == 0
    assert set(counts(world, "large", 20)) == {1}
