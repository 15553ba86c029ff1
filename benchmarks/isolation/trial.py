"""One kind of heavy caller beside the light one, on a fresh router."""

import asyncio
import json
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import psutil

from benchmarks.isolation import heavy
from benchmarks.isolation.kinds import ASK, HEAVY, LIGHT, TOOL, Kind, Load
from benchmarks.overhead.contestants import Stage, resource
from benchmarks.overhead.load import Server
from benchmarks.overhead.shape import MODEL
from testbed.processes import Daemon

WATCH_SECONDS = 0.05
IDLE_SECONDS = 0.7  # longer than a router waits before it records
WARM_UP = 1e-6  # of the limits: it pays for what is imported on first use


@dataclass(frozen=True)
class Effort:
    share: float = 1  # of the limits, in the larger trial
    tenths: int = 3  # how often the smaller is run, since its CPU time is hardly above the noise
    hold_seconds: float = 3
    patience_seconds: float = 30
    cap_mib: float = 512


@dataclass(frozen=True)
class Trial:
    outcomes: Counter[str]
    stall_ms: float
    light_failed: int
    cpu_seconds: float  # less that of the light calls
    added_mib: float
    peak_mib: float
    killed: str  # why, if it was


class Bench:
    def __init__(self, stage: Stage, kind: Kind, quick: Server, busy: Server, effort: Effort) -> None:
        """`quick` is the light caller's model, and `busy` is all else that the router calls."""
        self._kind, self._effort, self._log = kind, effort, stage.folder / "light.log"
        self._router = stage.shunter(busy, _resources(kind, quick.url, busy.url))
        command = (sys.executable, "-m", "benchmarks.isolation.light", self._router.url)
        light = stage.stack.enter_context(Daemon(*command, log=self._log))
        light.wait_until(lambda: _light_calls(self._log, 0), "the light caller")
        self._usual = self._idle_cpu = self._call_cpu = self._idle_mib = self._cpu = self._peak = 0.0

    async def trials(self) -> list[Trial]:
        """At a tenth, and in full. There is no second if the router did not survive the first."""
        kind, share = self._kind, self._effort.share
        warm_up, *loads = map(kind.load, (WARM_UP, share / 10, share))
        if warm_up.reads:
            await heavy.send(self._router.url, warm_up, kind.status, 0)
            await asyncio.sleep(IDLE_SECONDS)
        await self._watch_idle()
        tenths = [await self._trial(loads[0])]
        while len(tenths) < self._effort.tenths and not tenths[-1].killed:
            tenths.append(await self._trial(loads[0]))
        tenth = replace(
            tenths[0],
            outcomes=sum((one.outcomes for one in tenths), Counter[str]()),
            stall_ms=max(one.stall_ms for one in tenths),
            light_failed=sum(one.light_failed for one in tenths),
            cpu_seconds=fmean(one.cpu_seconds for one in tenths),
            peak_mib=tenths[-1].peak_mib,
            killed=tenths[-1].killed,
        )
        return [tenth] if tenth.killed else [tenth, await self._trial(loads[1])]

    async def _watch_idle(self) -> None:
        began, cpu = time.monotonic(), self._router.cpu_seconds()
        await asyncio.sleep(IDLE_SECONDS)
        calls = await self._light_calls(began)
        spent = self._router.cpu_seconds() - cpu
        self._idle_cpu, self._call_cpu = spent / (time.monotonic() - began), spent / len(calls)
        self._idle_mib = self._router.rss_mib()
        self._usual = median(seconds for _, seconds, _ in calls)

    async def _trial(self, load: Load) -> Trial:
        began, cpu = time.monotonic(), self._router.cpu_seconds()
        sending = asyncio.create_task(
            heavy.send(self._router.url, load, self._kind.status, self._effort.hold_seconds)
        )
        killed = await self._watch(sending)
        if killed:
            os.kill(self._router.pid, signal.SIGKILL)
        calls = await self._light_calls(began)
        slowest = max(seconds for _, seconds, _ in calls)
        return Trial(
            outcomes=await sending,
            stall_ms=1000 * max(0, slowest - self._usual),
            light_failed=sum(not ok for _, _, ok in calls),
            cpu_seconds=max(0.0, self._cpu - cpu - self._call_cpu * len(calls)),
            added_mib=max(0.0, self._peak - self._idle_mib),
            peak_mib=self._peak,
            killed=killed,
        )

    async def _watch(self, sending: asyncio.Task[Any]) -> str:
        """Until the load has ended and the router is at rest, or there is a reason to kill it."""
        effort, began = self._effort, time.monotonic()
        mark, cpu = began, self._router.cpu_seconds()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(psutil.NoSuchProcess, OSError):  # a worker of the router's has just ended
                self._cpu, self._peak = self._router.cpu_seconds(), max(self._peak, self._router.peak_mib())
            now = time.monotonic()
            if self._peak > effort.cap_mib:
                return "over the cap"
            if now - began > effort.patience_seconds:
                return "too slow"
            if sending.done() and now - mark < IDLE_SECONDS:
                continue
            if sending.done() and (self._cpu - cpu) / (now - mark) < self._idle_cpu + 0.1:
                return ""
            mark, cpu = now, self._cpu

    async def _light_calls(self, since: float) -> list[tuple[float, float, bool]]:
        """Those from `since` on, with at least one that begins after now."""
        now = time.monotonic()
        async with asyncio.timeout(self._effort.patience_seconds):
            while True:
                if (calls := _light_calls(self._log, since)) and calls[-1][0] >= now:
                    return calls
                await asyncio.sleep(WATCH_SECONDS)


def _light_calls(log: Path, since: float) -> list[tuple[float, float, bool]]:
    """When each that ended after `since` began, how long it took, and whether it was answered."""
    calls = (json.loads(line) for line in log.read_text().split("\n")[:-1])
    return [(began, seconds, ok) for began, seconds, ok in calls if began + seconds >= since]


def _resources(kind: Kind, quick: str, busy: str) -> list[dict[str, Any]]:
    def workflow(name: str, step: dict[str, Any], **spec: Any) -> dict[str, Any]:
        spec = {"outputs": [{"name": "result", "value": "steps.work.output"}]} | spec
        step = json.loads(json.dumps(step).replace(TOOL, busy))
        return resource("AgentWorkflow", name, backends=[name], steps=[{"name": "work", **step}], **spec)

    return [
        resource("ModelBackend", LIGHT, url=f"{quick}/v1", model=LIGHT),
        resource("ModelBackend", HEAVY, url=f"{busy}/v1", model=MODEL, concurrencyPerReplica=256),
        workflow(LIGHT, ASK),
        workflow(HEAVY, kind.step, **kind.spec),
    ]
