import random

import pytest

from shunter.simulation.clock import Clock
from shunter.simulation.servers import Job, Servers


def ends_of(calls, *, slots, replicas=1, slowdown=1.0):
    """Each call is a start and a length."""
    clock, ends = Clock(), {}
    servers = Servers(clock, slots, replicas, 0, slowdown)
    for number, (at, seconds) in enumerate(calls):
        job = Job(seconds, lambda number=number: ends.update({number: clock.now}))
        clock.after(at, lambda job=job: servers.submit(job))
    clock.advance(10_000)
    return [ends[number] for number in range(len(calls))]


@pytest.mark.parametrize(("calls", "seconds"), [(1, 10), (2, 15), (3, 20)])
def test_a_call_slows_evenly_as_the_batch_fills(calls, seconds):
    assert ends_of([(0, 10)] * calls, slots=3) == pytest.approx([seconds] * calls)


def test_a_running_call_slows_when_another_joins_and_recovers_when_it_leaves():
    assert ends_of([(0, 10), (4, 1)], slots=2) == pytest.approx([11, 6])


def test_calls_on_replicas_of_their_own_do_not_slow_each_other():
    assert ends_of([(0, 10)] * 2, slots=2, replicas=2) == pytest.approx([10, 10])


@pytest.mark.parametrize("slowdown", [0, 0.5])
def test_every_call_takes_between_its_time_alone_and_that_in_a_full_batch(slowdown):
    rng = random.Random(0)
    calls = [(rng.uniform(0, 50), rng.uniform(0, 20)) for _ in range(100)]
    for (at, seconds), end in zip(calls, ends_of(calls, slots=100, slowdown=slowdown), strict=True):
        assert seconds - 1e-6 <= end - at <= seconds * (1 + slowdown) + 1e-6
