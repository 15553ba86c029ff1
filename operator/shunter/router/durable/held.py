"""One durable run, from when this router takes it until it ends, waits, or is lost."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from shunter.engine.journal import Waiting
from shunter.engine.ports import Ports
from shunter.engine.record import Status
from shunter.engine.run import Executor
from shunter.engine.run_store import RunStore
from shunter.router.durable.journal import StoredJournal, persistently
from shunter.router.durable.plans import Plans
from shunter.router.durable.stored_request import StoredRequest, UnknownFormat
from shunter.router.outcomes import RunOutcomes
from shunter.router.recording.sums import current_caller
from shunter.router.replies import failure_body
from shunter.runtime import memory
from shunter.runtime.fairness import off_loop
from shunter.runtime.logs import current_run
from shunter.spec.data import dumps
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import BundleError
from shunter.spec.formats.durable import RESULT_SECONDS, Finish, Release, StoredRun
from shunter.spec.kinds.duration import seconds

MAX_LAPSES = 10
HAND_ON_SECONDS = 5.0  # before a run that this router cannot take is offered again

log = logging.getLogger(__name__)

Json = dict[str, Any]


@dataclass(frozen=True)
class Means:
    """What the runs that one router holds share."""

    store: RunStore
    plans: Plans
    ports: Ports
    outcomes: RunOutcomes
    budget: memory.MemoryBudget
    flush: Callable[[], Awaitable[bool]]  # sends the trajectories that have been recorded


class HeldRun:
    def __init__(self, means: Means, stored: StoredRun, journal: StoredJournal) -> None:
        self.journal = journal
        self.result: Json | None = None  # once it has ended here
        self.repeatable = True  # the request that began it may come again, by its Idempotency-Key
        self.streams = False  # it reads tokens
        self._means, self._stored, self._released = means, stored, False
        self._execution: asyncio.Task[Any] | None = None
        self._stragglers: set[asyncio.Task[Any]] = set()
        journal.interrupt = self.interrupt

    def interrupt(self) -> None:
        """Stops all but the writes that are under way."""
        if self._execution:
            self._execution.cancel()

    async def drive(self) -> None:
        allowance = memory.Allowance(self._means.budget)
        memory.current.set(allowance)
        current_run.set(self.journal.run)
        try:
            await self._drive()
        except RunError as error:
            if error.code not in (Code.LEASE_LOST, Code.RUN_NOT_FOUND):
                log.warning("leaving a run of %s to lapse: %s", self._stored.workflow, error.code)
        except Exception:
            log.exception("leaving a run of %s to lapse", self._stored.workflow)
        finally:
            if self.journal.lost and self.result is None and not self._released:
                log.warning("another router has taken over a run of %s", self._stored.workflow)
            self.journal.close()
            self.journal.publish(None)
            self.journal.interrupt = lambda: None
            allowance.release()

    async def _drive(self) -> None:
        stored, journal, means = self._stored, self.journal, self._means
        try:
            if stored.lapses >= MAX_LAPSES:
                raise RunError(Code.RUN_ABANDONED, f"{stored.lapses} routers in a row lost it at one place")
            request = await StoredRequest.loads(stored.request or "")
            ports = replace(means.ports, journal=journal, stragglers=self._stragglers)
            loaded, ports = await means.plans.find(stored.workflow, stored.revision, ports)
            await journal.load()
        except (BundleError, UnknownFormat) as error:
            if journal.cancelled:
                return await self._end_unrun(cancellation(), "cancelled")
            log.warning("a run of %s needs a later release of the router: %s", stored.workflow, error)
            return await self._release(HAND_ON_SECONDS)
        except RunError as error:
            if error.code is Code.OVERLOADED:  # others hold the memory that it needs
                return await self._release(HAND_ON_SECONDS)
            return await self._end_unrun(RunError(Code.RUN_ABANDONED, f"the run cannot go on: {error}"))
        current_caller.set(request.caller)
        capture = loaded.bundle.workflow.capture
        journal.started_at, journal.captures = request.started_at, means.outcomes.archive.captures(capture)
        while not journal.lost:
            heard, journal.stalled, journal.wakes_at = journal.news, False, None
            try:
                run = Executor(loaded, request.asked, ports)
            except RunError as error:
                return await self._end_unrun(error)
            has_ended = await self._execute(run)
            if has_ended or journal.cancelled:
                keep = min(RESULT_SECONDS, seconds(capture.retention or "1000h"))
                return None if journal.lost else await self._end(run, keep)
            await journal.flushed()
            if journal.leaving:
                return await self._release(0 if journal.stalled or journal.news != heard else self._wait())
            if not (journal.stalled or journal.cancelled or journal.news != heard):
                return await self._release(self._wait())
        return None

    async def _execute(self, run: Executor) -> bool:
        """Whether the run has ended. If it has not, no call of its own is under way any more."""
        journal, in_flight = self.journal, self._means.outcomes.metrics.in_flight
        if self.streams:
            run.watch(lambda name, data: journal.publish((None, name, data)) if name != "step" else None)
        self._execution = execution = asyncio.create_task(run.execute())
        in_flight.inc()
        try:
            await asyncio.wait([execution])
        finally:
            in_flight.dec()
            execution.cancel()
            self._execution = None
            for task in self._stragglers:
                self._means.ports.stragglers.add(task)
                task.add_done_callback(self._means.ports.stragglers.discard)
        if execution.cancelled():
            journal.stalled = True
            if self._stragglers and not journal.cancelled:  # their replies are still worth storing
                await asyncio.wait(self._stragglers)
            return False
        if isinstance(execution.exception(), Waiting):
            return False
        execution.result()
        return True

    def _wait(self) -> float | None:
        at = self.journal.wakes_at
        return None if at is None else min(max(0.001, at - time.time()), 1e9)

    async def _release(self, wake_seconds: float | None) -> None:
        journal = self.journal
        release = Release(fence=journal.fence, wake_seconds=wake_seconds, settled=journal.settled)
        await persistently(lambda: self._means.store.release(journal.run, release))
        self._released = True

    async def _end(self, run: Executor, keep_seconds: float) -> None:
        record, outcomes = run.record, self._means.outcomes
        error = cancellation() if record.status is Status.CANCELLED else record.error
        result = failure_body(error, record) if error else record.to_json()
        # A caller who waits is answered first. Otherwise the trajectory goes before the journal does.
        if recorded := not self.journal.attended:
            await self.journal.flushed()
            if self.journal.lost:
                return
            outcomes.note(run)
            await self._means.flush()
        try:
            await self._finish(result, keep_seconds)
        except RunError as refusal:
            if refusal.code is not Code.LIMIT_EXCEEDED:
                raise
            record.status, record.outputs = Status.FAILED, {}
            record.error = refusal.within("the run's outputs cannot be stored")
            await self._finish(failure_body(record.error, record), keep_seconds, with_entries=False)
        if not recorded:
            outcomes.note(run)

    async def _end_unrun(self, error: RunError, status: str = "failed") -> None:
        log.warning("a run of %s ends with %s", self._stored.workflow, error.code)
        said = {"id": self.journal.run, "status": status, "revision": self._stored.revision, "steps": []}
        await self._finish(failure_body(error) | said, RESULT_SECONDS)

    async def _finish(self, result: Json, keep_seconds: float, *, with_entries: bool = True) -> None:
        journal, kept = self.journal, result
        entries = await journal.rest() if with_entries else []
        if self.journal.attended and not self.repeatable:  # nobody will ask for its content again
            kept = {name: value for name, value in result.items() if name != "outputs"}
            if error := result.get("error"):
                kept["error"] = error | {"message": "its caller was told why"}
        finish = Finish(
            fence=journal.fence,
            status=result["status"],
            result=(await off_loop(dumps, kept)).decode(),
            entries=entries,
            keep_seconds=keep_seconds,
        )
        await persistently(lambda: self._means.store.finish(journal.run, finish))
        self.result = result


def cancellation() -> RunError:
    return RunError(Code.RUN_CANCELLED, "the run was cancelled")
