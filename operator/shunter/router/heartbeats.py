"""Tells the collector how things stand at this router, and does the replays that people ask of it there."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from aiohttp import web

from shunter.router.catalog import Catalog
from shunter.router.recording.recorder import Recorder
from shunter.router.replays import Replays
from shunter.router.status import overview
from shunter.runtime.process import background
from shunter.spec.errors import RunError
from shunter.spec.formats.overview import (
    HEARTBEAT_SECONDS,
    HEARTBEATS_PATH,
    Assigned,
    Heartbeat,
    Rollout,
    Standing,
)
from shunter.spec.formats.plans import NORMAL
from shunter.spec.formats.promises import PromiseState
from shunter.spec.formats.replay import ReplayRequest
from shunter.spec.formats.tasks import OUTCOME_PATH, Outcome, Task
from shunter.spec.formats.trajectory import path_of

log = logging.getLogger(__name__)


class Heartbeats:
    def __init__(self, catalog: Catalog, recorder: Recorder, replays: Replays) -> None:
        self._catalog, self._recorder, self._replays = catalog, recorder, replays
        self._link, self._sender = recorder.outbox.link, os.urandom(16).hex()
        self._replaying: asyncio.Task[None] | None = None
        self.due = asyncio.Event()  # set it to have the next one sent at once

    async def sending(self, app: web.Application) -> AsyncIterator[None]:
        async with background(self._follow()):
            yield
        if self._replaying:
            self._replaying.cancel()
            await asyncio.wait([self._replaying])

    async def send(self, *, takes_tasks: bool = False) -> Task | None:
        """A collector that is away, or of an earlier release, only misses one."""
        beat = Heartbeat(sender=self._sender, standing=_standing(self._catalog), takes_tasks=takes_tasks)
        with suppress(RunError):
            return (await self._link.ask("POST", HEARTBEATS_PATH, Assigned, beat)).task
        return None

    async def _follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self.due.wait()
            self.due.clear()
            if task := await self.send(takes_tasks=not self._replaying or self._replaying.done()):
                self._replaying = asyncio.create_task(self._replay(task))
                self._replaying.add_done_callback(lambda _: self.due.set())

    async def _replay(self, task: Task) -> None:
        try:
            replayed = await self._replays.replay(task.run, task.replay or ReplayRequest())
            outcome = Outcome(replayed=replayed.model_copy(update={"outputs": {}, "error": None}))
        except RunError as error:
            outcome = Outcome(refusal=str(error)[:2000])
        except Exception:
            log.exception("cannot replay run %s", task.run)
            outcome = Outcome(refusal="the router failed; its log has the cause")
        await self._recorder.flush()  # so that the replay can be opened as soon as it is announced
        try:
            await self._link.exchange("PUT", path_of(OUTCOME_PATH, task.id), outcome)
        except RunError as error:
            log.warning("cannot report the replay of run %s: %s", task.run, error)


def _standing(catalog: Catalog) -> Standing:
    status = overview(catalog, asyncio.get_running_loop().time())
    tiers = {one.name: one.tier or NORMAL for one in status.workflows}
    revisions = {name: loaded.release.revision for name, loaded in catalog.workflows.items()}
    return Standing(tiers=tiers, revisions=revisions, quotas=status.quotas, rollouts=list(_rollouts(catalog)))


def _rollouts(catalog: Catalog) -> Iterator[Rollout]:
    for name, statuses in sorted(catalog.promises.statuses.items()):
        menus = loaded.bundle.menus_in(None) if (loaded := catalog.workflows.get(name)) else {}
        for status in statuses.values():
            costs = (option.cost for option in menus.get(status.step, ()) if option.key == status.reference)
            yield Rollout(
                **dict(PromiseState.of(status, name)),
                confidence=status.confidence,
                reference_cost=next(costs, None),
            )
