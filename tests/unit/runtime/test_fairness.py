"""Whose work waits for whose."""

import asyncio
import threading

from shunter.runtime import fairness, memory
from tests.support.factories import a_workflow, tool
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


async def test_huge_requests_take_turns_and_a_smaller_one_waits_for_none():
    done, release = [], threading.Event()
    first = holding(fairness.HUGE_BYTES + 1, lambda: release.wait(30) and done.append("first"))
    second = holding(fairness.HUGE_BYTES + 1, lambda: done.append("second"))
    await holding(fairness.HUGE_BYTES, lambda: done.append("smaller"))
    release.set()
    await asyncio.gather(first, second)
    assert done == ["smaller", "first", "second"]


async def test_a_burst_for_one_workflow_does_not_hold_up_another(rig, monkeypatch):
    monkeypatch.setattr(fairness, "SLICE_SECONDS", 0)
    rig.apply(a_workflow(tool("a", f"{rig.tool_url}/hold")))
    rig.apply(a_workflow(tool("a", f"{rig.tool_url}/quiet"), name="quiet"))
    runs = asyncio.gather(*(rig.run() for _ in range(90)), rig.run(name="quiet"))
    await eventually(lambda: len(rig.tool.calls) == 91)
    rig.tool.release.set()
    assert {reply.status for reply in await runs} == {200}
    assert [call.target for call in rig.tool.calls].index("/quiet") < 60
