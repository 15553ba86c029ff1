"""The demo's burst: more runs at once than the large backend has slots for, and then calm."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import groupby
from typing import Any

from rich.console import Console

from shunter.runtime.errors import FatalError
from shunter.runtime.terminal import indented, table
from shunter.spec.formats.plans import NORMAL

Run = dict[str, Any]

SLOTS = 2  # of the large backend
HOLD_SECONDS = 1.0  # how long the demo's router keeps a tier after the queue has gone
_LEAST_RUNS, _MOST_RUNS = 30, 150
_GAP_SECONDS = 0.02
_MOST_RUNS_AFTER = 100


async def ride_out_burst(console: Console, run: Callable[[], Awaitable[Run]]) -> dict[str, list[Run]]:
    async def later(seconds: float) -> Run:
        await asyncio.sleep(seconds)
        return await run()

    console.print(f"Sending {1 / _GAP_SECONDS:g} runs a second; large serves {SLOTS} at a time.\n")
    during = await _burst(run)
    after = [await run()]
    while after[-1]["tier"] != NORMAL:
        if len(after) == _MOST_RUNS_AFTER:
            raise FatalError(f"the tier did not return: {after[-1]['tierReason']}")
        after.append(await later(HOLD_SECONDS / 4))
    phases = {"burst": during, "after": after}
    rows = [
        (phase, str(len(alike)), *selector, alike[0]["tierReason"])
        for phase, runs in phases.items()
        for selector, group in groupby(runs, _selector)
        for alike in [list(group)]
    ]
    indented(console, table(("when", "runs", "tier", "reply on", "why"), rows))
    console.print(f"  To be brief, this router holds a tier for only {HOLD_SECONDS:g} s.")
    return phases


async def _burst(run: Callable[[], Awaitable[Run]]) -> list[Run]:
    """On a busy machine a queue takes longer to form, so the burst goes on until a run has met one."""
    sent: list[asyncio.Future[Run]] = []
    while len(sent) < _LEAST_RUNS or (len(sent) < _MOST_RUNS and all(map(_may_be_normal, sent))):
        sent.append(asyncio.ensure_future(run()))
        await asyncio.sleep(_GAP_SECONDS)
    return await asyncio.gather(*sent)


def _may_be_normal(run: asyncio.Future[Run]) -> bool:
    return not run.done() or (run.exception() is None and run.result()["tier"] == NORMAL)


def _selector(run: Run) -> tuple[str, str]:
    return run["tier"], next(step["backend"] for step in run["steps"] if step["name"] == "reply")
