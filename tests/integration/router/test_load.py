"""Load, outages and overload through the real router, against simulated backends."""

import asyncio

import pytest

from shunter.simulation.mock.settings import Fault
from shunter.spec.formats.load import BackendLoad, LoadSnapshot
from tests.support.factories import a_backend, a_workflow, llm
from tests.support.waiting import eventually

ONE_STEP = llm("a", retry={"backoff": "1ms"})


def hear(rig, **backends):
    rig.ports.traffic.absorb(LoadSnapshot(taken_at=0, backends=backends), asyncio.get_running_loop().time())


def fleet(rig, **large):
    return [a_backend("large", 10, url=rig.urls["large"], **large), *rig.fleet()[1:]]


async def test_a_snapshot_of_a_burst_switches_the_plan(rig):
    rig.apply(a_workflow())
    calm = await rig.run({"message": "hi"})
    hear(rig, large=BackendLoad(waiting=500, outstanding=532, slots=32, service_seconds=4))
    pressed = await rig.run({"message": "hi"})
    assert (calm.body["tier"], calm.body["tierReason"]) == ("normal", "no backend is under pressure")
    assert (pressed.body["tier"], set(pressed.steps("backend").values())) == ("large=overloaded", {"small"})
    assert "large would wait" in pressed.body["tierReason"]
    assert 'shunter_pressure_level{backend="large",workflow="support"} 4' in await rig.metrics()


async def test_overload_is_refused_at_once_with_retry_after(rig):
    rig.apply(a_workflow(objective={"deadline": "10s", "minQuality": 0.8}))
    hear(rig, large=BackendLoad(waiting=500, outstanding=532, slots=32, service_seconds=4))
    reply = await rig.run({"message": "hi"})
    assert (reply.status, reply.code, rig.model_calls) == (503, "overloaded", 0)
    assert int(reply.headers["Retry-After"]) > 1


async def test_a_flood_waits_in_its_own_lane(rig):
    large = await rig.simulate("large", concurrency=2, first_token_seconds=0.05)
    for name in ("flood", "quiet"):
        rig.apply(
            a_workflow(llm("a", name), name=name, backends=["large"]), *fleet(rig, concurrencyPerReplica=2)
        )
    flood = [asyncio.create_task(rig.run(name="flood")) for _ in range(300)]
    await eventually(lambda: len(rig.ports.traffic.states["large"].flows["flood"].held) > 200)
    assert (await rig.run(name="quiet")).status == 200
    assert large.received < 150
    for run in flood:
        run.cancel()


@pytest.mark.parametrize("kind", ["reset", "abort", "truncate", "status"])
async def test_calls_that_a_stopping_backend_cuts_are_finished_elsewhere(rig, kind):
    rig.apply(a_workflow(ONE_STEP))
    rig.large.inject(Fault(kind=kind, count=None))
    replies = [await rig.run() for _ in range(5)]
    assert {(r.status, r.steps("backend")["a"], r.body["tier"]) for r in replies} == {
        (200, "small", "large=down")
    }
    assert rig.large.received < 5  # it was ejected


@pytest.mark.parametrize("after_tokens", [None, 1])
@pytest.mark.usefixtures("idle_clock")
async def test_a_frozen_backend_that_passes_its_probes_is_ejected_and_comes_back(rig, after_tokens):
    rig.apply(a_workflow(llm("a", "one two three")), *fleet(rig, timeouts={"firstToken": "1s", "idle": "1s"}))
    rig.large.inject(Fault(kind="hang", count=None, after_tokens=after_tokens))
    replies = await asyncio.gather(*(rig.run() for _ in range(3)))
    assert {reply.steps("backend")["a"] for reply in replies} == {"small"}
    assert "large is ejected" in (await rig.run()).body["tierReason"]
    assert rig.large.received == 3
    rig.large.clear_faults()

    async def back():
        return (await rig.run()).steps("backend")["a"] == "large"

    assert await eventually(back)


async def test_an_ejected_backend_is_still_tried_when_there_is_no_other(rig):
    rig.apply(a_workflow(ONE_STEP, backends=["large"]))
    rig.large.inject(Fault(kind="status", count=4))
    assert [(await rig.run()).status for _ in range(3)] == [502, 502, 200]


async def test_an_outage_never_takes_quality_below_the_floor(rig):
    rig.apply(a_workflow(ONE_STEP, objective={"minQuality": 0.9}))
    rig.large.inject(Fault(kind="status", count=None))
    assert ((await rig.run()).code, rig.small.received) == ("backend_failed", 0)


async def test_a_prompt_too_long_moves_to_a_longer_context_and_ejects_nothing(rig):
    short = await rig.simulate("large", context_tokens=50)
    rig.apply(a_workflow(llm("a", "{{ inputs.text }}")), *fleet(rig, contextTokens=2000))
    for _ in range(4):
        assert (await rig.run({"text": "word " * 100})).steps("backend") == {"a": "small"}
    assert short.received == 4
    assert (await rig.run({"text": "word"})).steps("backend") == {"a": "large"}
