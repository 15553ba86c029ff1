import random
from itertools import accumulate

import pytest

from shunter.simulation.runs import Fate
from shunter.simulation.setting import Arrival, Assumptions
from shunter.simulation.summary import Service, capacities
from shunter.simulation.world import World
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from tests.support.factories import a_backend, a_fleet, a_workflow, llm, loaded_workflow, tool


def world_of(workflow, times, *, slots=4, scaling=None, **assumed):
    """`write` takes 4 s on `large` and is right 95% of the time; on `small`, 1 s and 70%."""
    scaled = {"scaling": {"targetRef": {"name": "large"}, "maxReplicas": 8} | scaling} if scaling else {}
    fleet = [a_backend("large", 10, concurrencyPerReplica=slots, **scaled), *a_fleet()[1:]]
    backends = [parse_resource(ModelBackend, backend) for backend in fleet[:2]]
    arrivals = [Arrival(at, "support") for at in times]
    return World(
        [loaded_workflow(workflow, *fleet)],
        backends,
        arrivals,
        Assumptions(**{"variation": 0, "batch_slowdown": 0} | assumed),
    )


def only_large(**spec):
    return a_workflow(llm("a"), backends=["large"], **spec)


def steady(start, end, rate):
    return [start + n / rate for n in range(int((end - start) * rate))]


def test_calls_queue_in_order_for_the_slots():
    world = world_of(only_large(), [1] * 5, slots=2, routers=1).play()
    assert [outcome.seconds for outcome in world.outcomes] == pytest.approx([4, 4, 8, 8, 12])
    assert Service.of(world.outcomes).goodput == pytest.approx(0.95)


def test_the_mean_wait_is_what_queueing_theory_says():
    """Pollaczek and Khinchine, for one slot that is busy half of the time."""
    rng = random.Random(0)
    times = accumulate(rng.expovariate(0.5) for _ in range(2500))
    workflow = a_workflow(llm("a"), backends=["small"])
    fleet = [a_backend("small", concurrencyPerReplica=1), a_fleet()[3]]
    backends, arrivals = [parse_resource(ModelBackend, fleet[0])], [Arrival(at, "support") for at in times]
    world = World([loaded_workflow(workflow, *fleet)], backends, arrivals, Assumptions(routers=1)).play()
    mean = sum(outcome.seconds for outcome in world.outcomes) / len(arrivals)
    assert mean == pytest.approx(1 + (1 + 0.5**2) / 2, rel=0.1)


def test_the_seed_alone_decides_the_result():
    def outcomes(seed):
        return world_of(a_workflow(), steady(0, 30, 3), variation=0.5, seed=seed).play().outcomes

    assert outcomes(1) == outcomes(1) != outcomes(2)


def test_a_branch_is_taken_by_its_probability_and_a_tool_takes_its_time():
    branch = tool("t", "http://t", using={"expectedLatency": "2s"}, when="inputs.x", probability=0.25)
    world = world_of(a_workflow(branch, backends=[]), steady(0, 10, 100)).play()
    seconds = [round(outcome.seconds) for outcome in world.outcomes]
    assert set(seconds) == {0, 2}
    assert seconds.count(2) == pytest.approx(250, abs=45)


def test_every_run_ends_by_its_deadline_and_gives_back_its_slot():
    world = world_of(only_large(objective={"deadline": "6s"}), steady(0, 60, 4), variation=0.5).play()
    assert {outcome.fate for outcome in world.outcomes} == set(Fate)
    assert len(world.outcomes) == 240
    assert max(outcome.seconds for outcome in world.outcomes) == pytest.approx(6)
    assert (world.fleets["large"].servers.running, world.fleets["large"].servers.waiting) == (0, 0)


def test_a_burst_switches_the_tier_then_adds_replicas_and_all_goes_back():
    times = [*steady(0, 20, 0.5), *steady(20, 200, 4), *steady(200, 400, 0.5)]
    scaling = {"scaleUpWindow": "10s", "scaleDownWindow": "30s", "gpusPerReplica": 2}
    workflow = a_workflow(llm("a"), objective={"deadline": "20s"})
    world = world_of(workflow, times, scaling=scaling, replica_start_seconds=60).play()
    moments, pressed = world.fleets["large"].moments, [o.at for o in world.outcomes if o.tier != "normal"]
    assert 20 < min(pressed) < 25
    assert max(pressed) < 120
    assert {outcome.fate for outcome in world.outcomes} == {Fate.ANSWERED}
    asked = next(at for at, moment in enumerate(moments) if moment.replicas > 1)
    assert next(at for at, moment in enumerate(moments) if moment.ready > 1) == pytest.approx(
        asked + 60, abs=1
    )
    assert (moments[190].ready >= 5, moments[-1].replicas) == (True, 1)
    large = capacities(world)[0]
    assert large.gpu_hours == pytest.approx(2 * large.mean_replicas * 399 / 3600)


def test_a_fleet_at_zero_refuses_until_its_first_replica_is_ready():
    world = world_of(only_large(), steady(1, 61, 0.5), scaling={"minReplicas": 0}, replica_start_seconds=30)
    refused = [outcome.at for outcome in world.play().outcomes if outcome.fate is Fate.REFUSED]
    assert (min(refused), 30 <= max(refused) <= 35) == (1, True)


def test_the_controller_sees_metrics_only_as_of_the_last_scrape():
    world, seen = world_of(only_large(), steady(0, 60, 2), scrape_seconds=30), set()
    for second in range(60):
        world.clock.advance(second)
        sample = world.fleets["large"].fleet_load.sample
        seen.add((sample.running, sample.waiting, sample.service_seconds))
    assert 2 <= len(seen) <= 3
