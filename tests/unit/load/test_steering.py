"""The router's policies in virtual time."""

import random
from contextlib import suppress
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.engine.plan_selector import PlanSelector
from shunter.load.backend_state import MAX_HELD, Call, Ending, FlowSpec, Pressure
from shunter.load.breaker import Breaker
from shunter.load.fleet_load import FleetLoad
from shunter.load.traffic import ALLOTMENT_SECONDS, Traffic
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.load import Allotment, BackendLoad, LoadSnapshot, Share
from shunter.spec.formats.plans import Level, Pace
from tests.support.factories import a_backend, a_fleet, a_workflow, llm, loaded_workflow
from tests.support.properties import seeded


class Router:
    def __init__(self, loaded, seed=0):
        self.loaded, self.traffic = loaded, Traffic(random.Random(seed))
        self.traffic.keep_only(loaded.flow_specs.values())

    def hear(self, now, **waits):
        """Each value is a wait in seconds, or "down"."""
        backends = {
            name: BackendLoad(down=True)
            if wait == "down"
            else BackendLoad(
                waiting=wait * 100, outstanding=100 + wait * 100 if wait else 0, slots=100, service_seconds=1
            )
            for name, wait in waits.items()
        }
        self.traffic.absorb(LoadSnapshot(taken_at=now, backends=backends), now)

    def begin(self, now):
        return PlanSelector(
            self.loaded, self.loaded.plan_set(list(self.loaded.graph.outputs), None), self.traffic, now
        )

    def flow(self, backend="large"):
        return self.traffic.flow(self.loaded.flow_specs[backend])

    def level(self, now):
        return self.flow().state.pressure(self.flow(), now).level

    def send(self, now, woken=None):
        call = Call(self.flow(), lambda go: woken.append(call))
        return call, self.flow().state.enter(call, now)


@pytest.fixture(scope="module")
def loaded():
    return loaded_workflow(a_workflow())


def with_slots(slots, **spec):
    return loaded_workflow(
        a_workflow(llm("a"), **spec), a_backend("large", 10, concurrencyPerReplica=slots), *a_fleet()[1:]
    )


def test_a_burst_moves_the_steps_not_yet_sent_and_the_run_says_why(loaded):
    router = Router(loaded)
    selector = router.begin(0)
    assert selector.choose("topic", 0).backend == "large"
    assert selector.tier == "normal"
    router.hear(1, large=60)
    selector.settled("topic", 4)
    assert selector.choose("reply", 4).backend == "small"
    assert selector.step_tiers == {"topic": "normal", "reply": "large=overloaded"}
    assert (selector.tier, selector.reason) == ("large=overloaded", "a call to large would wait about 60s")


def test_a_wait_that_comes_and_goes_does_not_flap(loaded):
    router, levels = Router(loaded), []
    for second in range(60):
        router.hear(second, large=60 if second % 2 == 0 and second < 30 else 0)
        levels.append(router.level(second))
    assert sum(a != b for a, b in pairwise(levels)) == 1
    assert (levels[0], levels[-1]) == (Level.OVERLOADED, Level.NORMAL)


def test_a_fleet_of_routers_neither_degrades_nor_recovers_in_lockstep(loaded):
    routers = [Router(loaded, seed) for seed in range(40)]
    for router in routers:
        router.hear(0, large=loaded.flow_specs["large"].pace.waits[0])
    assert {router.level(0) for router in routers} == {Level.NORMAL, Level.BUSY}
    recovered = set()
    for router in routers:
        router.hear(1, large=60)
        router.level(1)
        router.hear(1.1, large=0)
        recovered.add(next(tick for tick in range(12, 600) if router.level(tick / 10) is Level.NORMAL))
    assert len(recovered) > 5


def test_a_snapshot_that_is_not_renewed_is_forgotten(loaded):
    router = Router(loaded)
    router.hear(0, large=60)
    assert (router.level(0), router.level(60)) == (Level.OVERLOADED, Level.NORMAL)


def test_a_router_with_no_snapshot_reads_a_queue_from_its_own_late_calls(loaded):
    router = Router(loaded)
    router.send(0)
    assert router.level(30) is Level.NORMAL  # one late call may just be a long one
    router.send(30)
    assert router.level(60) is Level.OVERLOADED


def test_a_run_that_cannot_meet_its_deadline_above_min_quality_is_refused_and_counted():
    router = Router(loaded_workflow(a_workflow(objective={"deadline": "10s", "minQuality": 0.8})))
    router.hear(0, large=30)
    with pytest.raises(RunError) as caught:
        router.begin(0)
    assert caught.value.code is Code.OVERLOADED
    assert caught.value.retry_after == pytest.approx(25, abs=0.1)
    assert router.traffic.usage(0)["large"].diverted > 0


def test_diverted_work_is_reported_as_the_slots_that_it_would_have_filled():
    router = Router(loaded_workflow(a_workflow(llm("a"))))
    for tick in range(600):  # ten runs a second, of four seconds each
        router.hear(tick / 10, large="down")
        assert router.begin(tick / 10).choose("a", tick / 10).backend == "small"
    assert router.traffic.usage(60)["large"].diverted == pytest.approx(40, rel=0.05)
    assert router.traffic.usage(200)["large"].diverted == 0


def test_a_backend_at_zero_is_asked_for_and_the_run_is_told_when_to_return():
    router = Router(loaded_workflow(a_workflow(llm("a"), backends=["large"])))
    router.hear(0, large="down")
    with pytest.raises(RunError, match="large has no ready replica") as caught:
        router.begin(0)
    assert (caught.value.code, caught.value.retry_after > 0) == (Code.BACKEND_UNAVAILABLE, True)
    fleet_load = FleetLoad()
    fleet_load.report("r", "default", router.traffic.usage(1)["large"], 1)
    assert fleet_load.demand(1) > 0


@pytest.fixture(scope="module")
def bounded():
    steps = (
        llm("a", impact=1),
        llm("b", "{{ steps.a.output }}", impact=0.9),
        llm("c", "{{ steps.b.output }}", impact=0.8),
    )
    return loaded_workflow(
        a_workflow(*steps, objective={"minQuality": 0.6, "deadline": "30s", "maxCost": 0.025})
    )


@seeded(200)
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 3, 8, 40, "down"])] * 2), min_size=4, max_size=4))
def test_no_sequence_of_switches_breaks_min_quality_or_max_cost(bounded, loads):
    router, picks = Router(bounded), []
    try:
        router.hear(0, large=loads[0][0], small=loads[0][1])
        selector = router.begin(0)
        for now, (step, (large, small)) in enumerate(zip("abc", loads[1:], strict=True), 1):
            router.hear(now, large=large, small=small)
            picks.append(selector.choose(step, now))
            selector.settled(step, now)
    except RunError:
        assert any(wait == "down" or wait > 1 for pair in loads for wait in pair)
    assert 2.718281828 ** -sum(pick.loss for pick in picks) >= 0.6
    assert sum(pick.cost for pick in picks) <= 0.025


def test_the_items_of_a_loop_keep_within_min_quality_together():
    """The floor lets any one of the three steps go to `small`, and no two."""
    loop = llm("loop", "{{ steps.a.output }}", impact=0.8, forEach={"items": "[1, 2]"})
    steps = llm("a", impact=1), loop, llm("z", "{{ steps.loop.output }}", impact=0.9)
    loaded, seen = loaded_workflow(a_workflow(*steps, objective={"minQuality": 0.6, "deadline": "5m"})), set()
    for waits in product((0, 30, "down"), repeat=4):
        router, fallen = Router(loaded), set()
        selector = router.begin(0)
        with suppress(RunError):
            for now, step, wait in zip((1, 21, 41, 61), ("a", "loop", "loop", "z"), waits, strict=True):
                router.hear(now, large=wait)
                if selector.choose(step, now).backend == "small":
                    fallen.add(step)
        seen.add(tuple(sorted(fallen)))
    assert seen == {(), ("a",), ("loop",), ("z",)}


def test_the_queue_is_bounded():
    router = Router(with_slots(2, backends=["large"]))
    sent = [router.send(0)[1] for _ in range(2 + MAX_HELD)]
    assert sum(sent) == 2
    with pytest.raises(RunError, match="full queue"):
        router.begin(0)


@pytest.mark.parametrize(("priority", "share"), [(10, 0.5), (30, 0.75)])
def test_flooding_routers_share_a_backend_by_priority(priority, share):
    """Two routers flood one first-come backend of 16 slots, and learn of each other by the ledger."""
    routers = [Router(with_slots(16, name="vip", priority=priority)), Router(with_slots(16, name="flood"))]
    fleet_load, queue, running, served = FleetLoad(16), [], [], [0, 0]
    for tick in range(400):
        now = tick / 10
        for at, router in enumerate(routers):
            fleet_load.report(str(at), "default", router.traffic.usage(now)["large"], now)
            router.traffic.absorb(
                LoadSnapshot(taken_at=now, backends={"large": fleet_load.view(str(at), now)}), now
            )
            while len(router.flow().held) < (50, 900)[at]:
                call, sent = router.send(now, queue)
                queue += [call] * sent
        for call in running[:2] if len(running) == 16 else ():
            running.remove(call)
            call.flow.state.leave(call, Ending.ANSWERED, now)
            served[call.flow is routers[1].flow()] += 1
        while len(running) < 16:
            running.append(queue.pop(0))
            running[-1].flow.state.start(running[-1], now)
    assert served[0] / sum(served) == pytest.approx(share, abs=0.05)


def test_an_ejected_backend_is_probed_and_let_back_by_degrees():
    breaker = Breaker()

    def share(now):
        return sum(breaker.admits(now, ticket / 100, probing=False) for ticket in range(100))

    assert [breaker.failed(0, 1) for _ in range(4)] == [False, False, True, False]
    assert (share(2), share(7), breaker.admits(7, 0, probing=True)) == (0, 100, False)
    assert breaker.failed(7, 8)
    assert (share(17), share(19)) == (0, 100)  # twice as long
    breaker.succeeded(19, 20)
    assert 0 < share(20) < share(30) < share(40) == 100


def test_calls_given_up_in_total_silence_eject_a_backend(loaded):
    router = Router(loaded)
    for call, _ in [router.send(0) for _ in range(3)]:
        call.flow.state.leave(call, Ending.OTHER, 10)
    assert router.level(10) is Level.DOWN


@seeded(300)
@given(st.lists(st.tuples(st.sampled_from(["send", "start", "answer", "fail", "news"]), st.floats(0, 2))))
def test_the_quick_test_for_calm_never_overlooks_pressure(events):
    pace = Pace(service_seconds=1, first_token_seconds=0.1, waits=[0.01, 1, 2, 3])
    flow = Traffic(random.Random(0)).flow(FlowSpec("w", "large", "here", 10, 3, pace))
    state, calls, now = flow.state, [], 0.0
    for kind, amount in events:
        now += amount
        sent = [call for call in calls if call.sent_at is not None and not call.ended]
        if kind == "send":
            calls.append(Call(flow, lambda go: None))
            state.enter(calls[-1], now)
        elif kind == "news":
            state.absorb(BackendLoad(waiting=amount, outstanding=2 * amount, down=amount > 1.9), now)
        elif sent and kind != "start":
            state.leave(sent[0], Ending.ANSWERED if kind == "answer" else Ending.FAILED, now)
        elif sent and sent[-1].started_at is None:
            state.start(sent[-1], now)
        if state.is_calm(flow, now):
            assert state.pressure(flow, now, 0.999) == Pressure(Level.NORMAL, 0)


def allotted(share_on_large, **spec):
    router = Router(loaded_workflow(a_workflow(llm("a"), **spec)))
    mix = [
        Share(tier={}, share=share_on_large),
        Share(tier={"large": Level.DOWN}, share=1 - share_on_large),
    ]
    allotments = {"support": Allotment(mix=mix, prices={"large": 0.05})}
    router.traffic.absorb(LoadSnapshot(taken_at=0, backends={}, allotments=allotments), 0)
    return router


def test_an_allotment_divides_runs_in_fractions_before_there_is_any_queue():
    router = allotted(0.25, objective={"maxQualityLoss": 0.2})
    chosen = [router.begin(0).choose("a", 0).backend for _ in range(1000)]
    assert chosen.count("large") == pytest.approx(250, abs=45)


def test_a_run_with_no_leave_to_lose_quality_shows_a_move_in_its_tier():
    selector = allotted(0, objective={"deadline": "60s"}).begin(0)
    assert selector.choose("a", 0).backend == "small"
    assert (selector.tier, selector.reason) == ("large=busy", "large has more demand than room")


def test_an_allotment_that_is_not_renewed_is_forgotten():
    router, later = allotted(0, objective={"maxQualityLoss": 0.5}), ALLOTMENT_SECONDS + 1
    assert router.begin(1).choose("a", 1).backend == "small"
    assert router.begin(later).choose("a", later).backend == "large"


def priced_behind_a_queue(price):
    router = Router(loaded_workflow(a_workflow(llm("a"), backends=["large"], objective={"deadline": "12s"})))
    queue = BackendLoad(waiting=500, outstanding=600, slots=100, service_seconds=1)
    allotments = {"support": Allotment(mix=[Share(tier={}, share=1)], prices={"large": price})}
    router.traffic.absorb(LoadSnapshot(taken_at=0, backends={"large": queue}, allotments=allotments), 0)
    return router


def test_a_run_that_may_be_late_is_refused_only_when_its_time_is_worth_more_to_others():
    assert priced_behind_a_queue(0.02).begin(0).choose("a", 0).backend == "large"
    with pytest.raises(RunError, match="no room for every run") as refused:
        priced_behind_a_queue(0.25).begin(0)
    assert refused.value.retry_after == pytest.approx(5, abs=0.1)


def test_an_allotted_run_still_leaves_a_backend_that_is_down():
    router = allotted(0, objective={"maxQualityLoss": 0.5})
    selector = router.begin(0)
    router.hear(1, small="down")
    assert selector.choose("a", 1).backend == "large"


def test_a_burst_counts_for_less_when_the_deadline_lets_it_queue():
    def reported(deadline):
        router = Router(loaded_workflow(a_workflow(llm("a"), objective={"deadline": deadline})))
        for _ in range(10):
            router.begin(0).choose("a", 0)
        return router.traffic.work(0)["support"]

    assert reported("8s") == pytest.approx(10 * 4 / 2.5)
    assert reported("2m") == pytest.approx(10 * 4 / 20)
