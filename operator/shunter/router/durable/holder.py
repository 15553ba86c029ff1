"""The durable runs that this router holds. It begins them, claims those that are due, and keeps the leases.

A run that waits is held by nobody, and takes no memory here.
"""

import asyncio
import logging
import os
import random
import socket
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from shunter.engine.http_ports import STRAGGLER_SECONDS
from shunter.engine.loaded import LoadedWorkflow
from shunter.router.catalog import Catalog
from shunter.router.durable.held import HeldRun, Means
from shunter.router.durable.journal import StoredJournal
from shunter.router.durable.stored_request import StoredRequest
from shunter.runtime.fairness import off_loop
from shunter.runtime.process import background
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.durable import ApprovalQuery, Claim, Held, NewRun, StoredRun

MAX_HELD = 256  # past it, a new run waits in the database for a router with room
CLAIMED_AT_ONCE = 32
CREATE_PAUSES = (0.1, 0.4, 1.0)
IDLE_SECONDS = 20.0  # between claims, if no workflow is durable: one may have been until its last edit
RELEASE_SECONDS = 3.0  # of the drain, kept for handing runs back

log = logging.getLogger(__name__)


class Holder:
    def __init__(self, catalog: Catalog, means: Means, lease_seconds: float, drain_seconds: float) -> None:
        self.store = means.store
        self.held: dict[str, tuple[HeldRun, asyncio.Task[None]]] = {}
        self.leaving = asyncio.Event()
        self._catalog, self._means = catalog, means
        self._lease_seconds, self._drain_seconds = lease_seconds, drain_seconds
        self._name = f"{socket.gethostname()[:200]}-{os.urandom(4).hex()}"
        self._gone_at = 0.0
        self._arriving = 0  # runs that it will hold once the collector has answered

    @property
    def is_wanted(self) -> bool:
        return any(loaded.bundle.workflow.durable for loaded in self._catalog.workflows.values())

    @property
    def _room(self) -> int:
        return MAX_HELD - len(self.held) - self._arriving

    def add_to(self, app: web.Application) -> None:
        app.cleanup_ctx.append(self._holding)
        app.on_shutdown.append(self._leave)

    async def begin(
        self, loaded: LoadedWorkflow, request: StoredRequest, key: str | None, digest: str | None
    ) -> tuple[StoredRun, HeldRun | None]:
        """The run may be one that the key already names. It is held here only if it is new, and has room."""
        text = await off_loop(request.dumps)
        takes = self._room > 0 and not self.leaving.is_set()
        new = NewRun(
            id=os.urandom(16).hex(),
            workflow=loaded.bundle.name,
            revision=loaded.release.revision,
            request=text,
            key=key,
            digest=digest,
            holder=self._name if takes else None,
            lease_seconds=self._lease_seconds,
        )
        self._arriving += takes
        try:
            asked_at, stored = time.monotonic(), await self._create(new, loaded.release.text)
        finally:
            self._arriving -= takes
        if stored.id != new.id or stored.holder != self._name or stored.id in self.held:
            return stored, None
        return stored, self._hold(stored.model_copy(update={"request": new.request}), asked_at)

    async def _create(self, new: NewRun, bundle: str) -> StoredRun:
        pauses = list(CREATE_PAUSES)
        while True:
            try:
                return await self.store.create(new, bundle)
            except RunError as error:
                if error.code is Code.LIMIT_EXCEEDED:
                    raise RunError(error.code, f"the request must be stored first, and {error}") from None
                if error.code is not Code.COLLECTOR_UNAVAILABLE:
                    raise
                if not pauses:
                    advice = "" if new.key else "; it may yet start, so send an Idempotency-Key to try again"
                    message = f"a durable run must be stored first, and {error}{advice}"
                    raise RunError(error.code, message, retry_after=2) from None
            await asyncio.sleep(pauses.pop(0))

    async def hurry(self, run: str, cancelled_of: str | None = None) -> None:
        """After an answer or a cancellation, so that the run need not wait for the next poll.

        A cancelled run makes no call, so any router may take it. `cancelled_of` is then its workflow.
        """
        with suppress(RunError):
            if run in self.held:
                await self._renew()
            if run not in self.held or self.held[run][0].journal.lost:
                await self._claim(run, cancelled_of)

    def _hold(self, stored: StoredRun, asked_at: float) -> HeldRun:
        if earlier := self.held.get(stored.id):
            earlier[0].journal.lose()
        run = HeldRun(self._means, stored, StoredJournal(self.store, stored, self._lease_seconds, asked_at))
        run.journal.leaving = self.leaving.is_set()
        task, name = asyncio.create_task(run.drive()), stored.id
        self.held[name] = run, task

        def let_go(task: asyncio.Task[None]) -> None:
            if name in self.held and self.held[name][1] is task:
                del self.held[name]

        task.add_done_callback(let_go)
        return run

    async def _claim(self, run: str | None = None, workflow: str | None = None) -> bool:
        """Whether it took any. It has the Secrets only of the workflows that it serves."""
        workflows = [workflow] if workflow else list(self._catalog.workflows)
        # A claim could take a lapsed run from this very router, and with it results that are not yet stored.
        lapsed = run is None and any(one.journal.has_lapsed for one, _ in self.held.values())
        if self._room <= 0 or lapsed or self.leaving.is_set() or not workflows:
            return False
        claim = Claim(
            holder=self._name,
            workflows=workflows,
            run=run,
            limit=min(self._room, CLAIMED_AT_ONCE),
            lease_seconds=self._lease_seconds,
        )
        asked_at, claimed = time.monotonic(), await self.store.claim(claim)
        for stored in claimed:
            self._hold(stored, asked_at)
        return bool(claimed)

    async def _keep_claiming(self) -> None:
        looked_at = time.monotonic()
        while True:
            await asyncio.sleep(self._lease_seconds / 15 * random.uniform(0.5, 1.5))
            if not self.is_wanted and time.monotonic() - looked_at < IDLE_SECONDS:
                continue
            looked_at = time.monotonic()
            try:
                while await self._claim():
                    pass
            except RunError as error:
                if error.code is Code.COLLECTOR_UNAVAILABLE and self.is_wanted:
                    await self._wait_out(error)

    async def _wait_out(self, outage: RunError) -> None:
        """Leases lapse in an outage. Their holders get the first chance, since they may have results."""
        log.warning("%s; durable runs wait", outage)
        while True:
            try:
                await self.store.approvals(ApprovalQuery(limit=1))
                break
            except RunError:
                await asyncio.sleep(self._lease_seconds / 15)
        await asyncio.sleep(self._lease_seconds / 5)

    async def _renew(self) -> None:
        journals, asked_at = [run.journal for run, _ in self.held.values()], time.monotonic()
        reply = await self.store.renew([Held(run=journal.run, fence=journal.fence) for journal in journals])
        lost, cancelled = set(reply.lost), set(reply.cancelled)
        for journal in journals:
            if journal.run in lost:
                journal.lose()
            else:
                settled = reply.settled.get(journal.run, 0)
                journal.renewed(asked_at, cancelled=journal.run in cancelled, settled=settled)

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(self._lease_seconds / 15)
            # One request that hangs must not cost every lease.
            with suppress(RunError, TimeoutError):
                async with asyncio.timeout(max(2.0, self._lease_seconds / 3)):
                    await self._renew()

    async def _leave(self, app: web.Application) -> None:
        """Calls that are under way may finish. Each run is then handed back, for another router."""
        self.leaving.set()
        self._gone_at = time.monotonic() + self._drain_seconds
        patience = max(self._drain_seconds - RELEASE_SECONDS, self._drain_seconds / 2)
        for run, _ in self.held.values():
            run.journal.leaving = True
            asyncio.get_running_loop().call_later(patience, run.interrupt)

    async def _holding(self, app: web.Application) -> AsyncIterator[None]:
        async with background(self._keep_claiming()), background(self._keep_renewing()):
            yield
            if tasks := [task for _, task in self.held.values()]:
                await asyncio.wait(tasks, timeout=max(0.0, self._gone_at - time.monotonic()))
                if self.held and (writes := self._means.ports.stragglers):
                    await asyncio.wait(writes, timeout=STRAGGLER_SECONDS)
                    await asyncio.wait(tasks, timeout=RELEASE_SECONDS)
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
