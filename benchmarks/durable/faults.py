"""Stops real processes at every stored transition of a run.

A round holds many runs, each at a point of its own, and then one signal strikes them all.
"""

import asyncio
import itertools
import random
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp

from benchmarks.durable.gate import Gate
from benchmarks.durable.stage import Process, Stage
from benchmarks.durable.trials import APPROVED_AMOUNT, Point, Trial
from benchmarks.durable.world import refund_resources, world
from shunter.runtime.listener import listening

ROUTER_KILLED, COLLECTOR_KILLED = "router killed", "collector killed"
ROUTER_PAUSED, ROUTER_DRAINED = "router paused", "router drained"
KINDS = ROUTER_KILLED, COLLECTOR_KILLED, ROUTER_PAUSED, ROUTER_DRAINED

LEASE_SECONDS = 2.0
LOST_SECONDS = 120  # after which a run that has not ended counts as lost
POLL_SECONDS, RETRY_SECONDS = 5.0, 0.5
PATIENCE = aiohttp.ClientTimeout(total=60)


class Rounds:
    def __init__(
        self, stage: Stage, gate: Gate, trials: dict[str, Trial], processes: Sequence[Process], seed: int
    ) -> None:
        self._http, self._gate, self._trials = stage.http, gate, trials
        self._collector, self._first, self._second = processes
        self.random = random.Random(seed)

    async def points(self) -> list[Point]:
        """Those that a run with no fault passes. The first run also sends the bundle, so two are made."""
        for _ in range(2):
            await self._call_for(trial := self._new(None, asyncio.Event()))
            if trial.outcome != "succeeded":
                raise RuntimeError(f"a run failed with no fault: {trial.result}")
        return [Point(*kind, number) for kind, count in trial.passed.items() for number in range(count)]

    async def play(self, kind: str, points: Sequence[Point]) -> list[Trial]:
        """Appends are batched by time, so a run may end without having met its point."""
        struck = asyncio.Event()
        trials = [self._new(point, struck) for point in points]
        async with asyncio.TaskGroup() as callers:
            for trial in trials:
                trial.is_dropped = kind in (ROUTER_KILLED, COLLECTOR_KILLED)
                callers.create_task(self._call_for(trial))
            for trial in trials:
                await trial.in_place.wait()
            self._gate.second_may_claim = True
            await self._strike(kind, struck)
        self._gate.second_may_claim = False
        return trials

    def _new(self, point: Point | None, struck: asyncio.Event) -> Trial:
        order = f"order-{len(self._trials)}"
        return self._trials.setdefault(order, Trial(order, point, struck))

    async def _strike(self, kind: str, struck: asyncio.Event) -> None:
        victim = self._collector if kind == COLLECTOR_KILLED else self._first
        if kind == ROUTER_PAUSED:
            victim.system.suspend()
            await asyncio.sleep(LEASE_SECONDS * self.random.uniform(1.1, 2.5))
            struck.set()
            victim.system.resume()
            return
        if kind == ROUTER_DRAINED:
            victim.system.terminate()
            struck.set()
            while not victim.has_exited:  # noqa: ASYNC110 (it is another process)
                await asyncio.sleep(0.05)
        victim.kill()
        struck.set()
        await victim.start()

    async def _call_for(self, trial: Trial) -> None:
        """As an application would: it sends each request again, with its key, until it has an answer."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LOST_SECONDS):
                body = {"inputs": {"order": trial.order}, "background": True}
                path = f"/v1/runs/{(await self._ask(trial, '/v1/workflows/refund/runs', body))['id']}"
                while (run := await self._ask(trial, path)).get("status") in ("running", "waiting"):
                    if run["status"] == "waiting" and run["approvals"]:
                        answer = {"approved": True, "value": APPROVED_AMOUNT}
                        await self._ask(trial, f"{path}/approvals/review", answer)
                    with suppress(TimeoutError):  # to ask often would take the time of a small machine
                        await asyncio.wait_for(trial.rests.wait(), POLL_SECONDS)
                    trial.rests.clear()
                    if trial.met:
                        await trial.struck.wait()
                trial.result = run
        trial.in_place.set()

    async def _ask(self, trial: Trial, path: str, body: Any = None) -> Any:
        """Whatever may change a run goes to the first router until the fault."""
        for attempt in itertools.count():
            router = self._second if body is None or self._gate.second_may_claim else self._first
            await asyncio.sleep(RETRY_SECONDS * bool(attempt))
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self._http.request(
                    "GET" if body is None else "POST",
                    router.url + path,
                    json=body,
                    headers={"Idempotency-Key": trial.order},
                    timeout=PATIENCE,
                ) as reply:
                    if reply.status != 503:
                        return await reply.json()
        raise AssertionError("the count has no end")


@asynccontextmanager
async def rounds_on(stage: Stage, database: str | None, seed: int) -> AsyncIterator[Rounds]:
    trials, collector = dict[str, Trial](), stage.collector(database)
    gate = Gate(stage.http, collector.url, trials)
    async with (
        listening(world(trials), "127.0.0.1", 0, drain_seconds=0.1) as world_port,
        listening(gate.app(), "127.0.0.1", 0, drain_seconds=0.1) as gate_port,
    ):
        resources = refund_resources(f"http://127.0.0.1:{world_port}")
        routers = [
            stage.router(f"http://127.0.0.1:{gate_port}/{name}", resources, "--lease-seconds", LEASE_SECONDS)
            for name in ("first", "second")
        ]
        processes = await asyncio.gather(*(process.start() for process in (collector, *routers)))
        yield Rounds(stage, gate, trials, processes, seed)


async def inject(
    stage: Stage, database: str | None, faults: int, kinds: Sequence[str], seed: int, *, quick: bool
) -> dict[str, list[Trial]]:
    """By kind. Each round has every point once, and there are rounds until `faults` have struck.

    If `quick`, it has only the first point of each phase and name.
    """
    found: dict[str, list[Trial]] = {kind: [] for kind in kinds}
    async with rounds_on(stage, database, seed) as rounds:
        points = [point for point in await rounds.points() if not (quick and point.number)]
        while sum(trial.met for trials in found.values() for trial in trials) < faults:
            for kind in kinds:
                found[kind] += await rounds.play(kind, rounds.random.sample(points, len(points)))
        await asyncio.sleep(LEASE_SECONDS)  # for any write that a deposed router still means to send
    return found
