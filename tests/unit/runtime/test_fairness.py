"""Whose work waits for whose."""

import asyncio
import io
import threading
from types import SimpleNamespace

import pytest

from shunter.router import admission, requests
from shunter.runtime import fairness, memory
from tests.support.factories import a_workflow, llm, tool
from tests.support.simulator import a_chat
from tests.support.waiting import eventually

BUDGET = memory.MemoryBudget(1 << 30, MemoryError)


def holding(size, work):
    async def request():
        memory.current.set(allowance := memory.Allowance(BUDGET))
        memory.charge(size)
        try:
            await fairness.off_loop(work)
        finally:
            allowance.release()

    return asyncio.create_task(request())


def chat(rig, model):
    return rig.request("POST", "/v1/chat/completions", json=a_chat(model=model))


def hold_long_work(monkeypatch, take):
    monkeypatch.setitem(fairness._long_work, asyncio.get_running_loop(), SimpleNamespace(take=take))


async def test_huge_requests_take_turns_and_a_smaller_one_waits_for_none():
    done, release = [], threading.Event()
    first = holding(fairness.HUGE_BYTES + 1, lambda: release.wait(30) and done.append("first"))
    second = holding(fairness.HUGE_BYTES + 1, lambda: done.append("second"))
    await holding(fairness.HUGE_BYTES, lambda: done.append("smaller"))
    release.set()
    await asyncio.gather(first, second)
    assert done == ["smaller", "first", "second"]


@pytest.mark.usefixtures("idle_clock")
@pytest.mark.parametrize("as_model", [False, True])
async def test_a_burst_for_one_workflow_does_not_hold_up_another(rig, monkeypatch, as_model):
    def run(name):
        return chat(rig, f"workflow:{name}") if as_model else rig.run(name=name)

    monkeypatch.setattr(fairness, "SLICE_SECONDS", 0)
    rig.apply(a_workflow(tool("a", f"{rig.tool_url}/hold")))
    rig.apply(a_workflow(tool("a", f"{rig.tool_url}/quiet"), name="quiet"))
    runs = asyncio.gather(*(run("support") for _ in range(90)), run("quiet"))
    await eventually(lambda: len(rig.tool.calls) == 91)
    rig.tool.release.set()
    assert {reply.status for reply in await runs} == {200}
    assert [call.target for call in rig.tool.calls].index("/quiet") < 60


@pytest.mark.usefixtures("idle_clock")
async def test_calls_to_a_crowded_model_do_not_wait_behind_long_work(rig, monkeypatch):
    monkeypatch.setattr(admission, "CROWD", 0)
    rig.apply(a_workflow(llm("a")))
    hold_long_work(monkeypatch, asyncio.Event().wait)
    async with asyncio.timeout(5):
        assert (await chat(rig, "large")).status == 200
    assert await eventually(lambda: not rig.router.admission._crowds)


@pytest.mark.usefixtures("idle_clock")
async def test_a_large_body_is_not_late_for_the_time_that_it_waited_for_turns(rig, monkeypatch):
    waits = [0.3]
    monkeypatch.setattr(requests, "BODY_SECONDS", 0.2)
    rig.apply(a_workflow(tool("a", f"{rig.tool_url}/quiet")))
    hold_long_work(monkeypatch, lambda: asyncio.sleep(waits.pop() if waits else 0))
    body = io.BytesIO(b"{}" + b" " * (1 << 20))
    assert (await rig.request("POST", "/v1/workflows/support/runs", data=body)).status == 200
    assert not waits
