"""The journal of a run that this router holds: what is known, what is yet to be stored, and the lease.

What is put waits for the next call, or for a moment, so a step's result and the next step's intent to write
share one request. One request is under way at a time, and it is sent again until the collector answers.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shunter.engine.journal import Event, Waiting
from shunter.engine.run_store import RunStore
from shunter.runtime.timeouts import Timeout
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.formats import durable
from shunter.spec.formats.durable import Append, Approval, Entry, Question, StoredRun

T = TypeVar("T")

LINGER_SECONDS = 0.02
PATIENCE_SECONDS = 2.0  # for the collector; after that a step waits, which its deadline does not count
RETRY_SECONDS = (0.05, 1.0)
MAX_PUT_BYTES = 7 * 1024 * 1024  # quoted, it still fits in one request
MAX_APPENDED = 1000
SPARE_BYTES = 1024 * 1024  # of a run's room, for answers to approvals

Followed = tuple[int | None, str, dict[str, Any]]  # an event, with its entry's number if it is stored


async def persistently(ask: Callable[[], Awaitable[T]]) -> T:
    """Asks the collector until it answers."""
    pause = RETRY_SECONDS[0]
    while True:
        try:
            return await ask()
        except RunError as error:
            if error.code is not Code.COLLECTOR_UNAVAILABLE:
                raise
        await asyncio.sleep(pause)
        pause = min(2 * pause, RETRY_SECONDS[1])


@dataclass(slots=True)
class _Unstored:
    number: int
    lines: list[bytes] = field(default_factory=list)  # an entry's body is a JSON object on each line
    size: int = 0
    event: Event | None = None
    question: Question | None = None
    sent: bool = False  # so it must not change

    def entry(self) -> Entry:
        self.sent = True
        event = data.dumps(self.event).decode() if self.event else None
        return Entry(number=self.number, body=b"\n".join(self.lines).decode(), event=event)


async def read_journal(store: RunStore, run: str) -> tuple[dict[str, Any], int]:
    """The latest value under each key, and how many bytes the entries take."""
    known, size, after, more = dict[str, Any](), 0, 0, True
    while more:
        page = await store.entries(run, after)
        for entry in page.entries:
            body, after = (entry.body or "").encode(), entry.number
            size += len(body) + len(entry.event or "")
            for line in filter(None, body.split(b"\n")):
                known |= await data.parsed_own(line)
        more = page.more
    return known, size


class StoredJournal:
    def __init__(self, store: RunStore, stored: StoredRun, lease_seconds: float, asked_at: float) -> None:
        """`asked_at` is when the lease was asked for, on the monotonic clock."""
        self.run, self.fence, self.started_at, self.captures = stored.id, stored.fence, 0.0, False
        self.attended = False
        self.known: dict[str, Any] = {}
        self.approvals: dict[str, Approval] = {}
        self.listeners: set[Callable[[], None]] = set()
        self.followers: set[asyncio.Queue[Followed | None]] = set()
        self.news = 0  # how often the listeners have been called
        self.settled = 0
        self.wakes_at: float | None = None
        self.lost, self.cancelled = False, stored.cancel_asked
        self.leaving = False  # the router is stopping, so no new work may begin
        self.stalled = False  # work was held up for want of the collector
        self.interrupt: Callable[[], object] = lambda: None  # called when the run is lost or cancelled
        self._store, self._lease_seconds = store, lease_seconds
        self._held_until = asked_at + lease_seconds
        self._last, self._size = stored.last_entry, len((stored.request or "").encode())
        self._questions = len(stored.approvals)
        self._unstored: deque[_Unstored] = deque()
        self._fault: RunError | None = None  # nothing more can be stored
        self._failing, self._patience = False, PATIENCE_SECONDS
        self._changed = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._appending: asyncio.Task[None] | None = None
        self._hearing: asyncio.Task[None] | None = None
        self._take_approvals(stored)

    async def load(self) -> None:
        if self._last:
            self.known, size = await persistently(lambda: read_journal(self._store, self.run))
            self._size += size

    def put(self, values: Mapping[str, Any], event: Event | None = None) -> None:
        self._add(values, event, None)

    def ask(self, question: Question, values: Mapping[str, Any], event: Event) -> None:
        if self._questions >= durable.MAX_APPROVALS:
            raise RunError(Code.LIMIT_EXCEEDED, f"a run may ask for {durable.MAX_APPROVALS} approvals")
        self._questions += 1
        self._size += len(question.model_dump_json())
        self._add(values, event, question)

    def wake_at(self, at: float) -> None:
        self.wakes_at = min(at, self.wakes_at or at)

    def admit(self) -> None:
        if self._failing or self.leaving:
            self.stalled = True
            raise Waiting
        self.check()

    async def stored(self) -> None:
        self.admit()
        wanted = self._last
        if self._unstored:
            self._append_now()
            with suppress(TimeoutError), Timeout(asyncio.get_running_loop().time() + self._patience):
                while self._lacks(wanted):
                    await self._changed.wait()
            if not self._lacks(wanted):
                self._patience = PATIENCE_SECONDS
            elif not self._failing:  # longer each time, so that a collector that is only slow gets through
                self._failing, self._patience = True, min(2 * self._patience, 60.0)
        if self._fault:
            raise RunError(self._fault.code, str(self._fault))
        if self._lacks(wanted):
            self.stalled = True
            raise Waiting
        self.admit()

    def check(self) -> None:
        if self.lost or self.cancelled or self.has_lapsed:
            self.stalled = True
            raise Waiting

    @property
    def has_lapsed(self) -> bool:
        return time.monotonic() >= self._held_until

    async def flushed(self) -> None:
        """Returns once all is stored and the lease is sure, however long that takes, or the run is lost."""
        while not self.lost and (self._unstored or self.has_lapsed):
            self._append_now()
            await self._changed.wait()

    async def rest(self) -> list[Entry]:
        """The last entries, for the request that ends the run. Nothing may be put after this."""
        if self._appending or len(self._batch()) < len(self._unstored):
            await self.flushed()
        self.close()
        return [one.entry() for one in self._unstored]

    def renewed(self, asked_at: float, *, cancelled: bool, settled: int) -> None:
        self._held_until = max(self._held_until, asked_at + self._lease_seconds)
        if cancelled and not self.cancelled:
            self.cancelled = True
            self.interrupt()
        if settled > self.settled and self._hearing is None:
            self._hearing = asyncio.create_task(self._hear())
        if self.stalled and not (self._failing or self.leaving or self.cancelled):
            self.stalled = False
            self._tell()

    def lose(self) -> None:
        if not self.lost:
            self.lost = True
            self._unstored.clear()
            self._signal()
            self.interrupt()

    def publish(self, followed: Followed | None) -> None:
        for queue in self.followers:
            queue.put_nowait(followed)

    def close(self) -> None:
        for pending in (self._timer, self._appending, self._hearing):
            if pending:
                pending.cancel()
        self._fault = self._fault or RunError(Code.LEASE_LOST, "this router no longer holds the run")

    def _add(self, values: Mapping[str, Any], event: Event | None, question: Question | None) -> None:
        self.known.update(values)
        if self._fault or self.lost or self.cancelled:
            return
        size = len(line := data.dumps(values))
        self._size += size + 256 * bool(event)
        if cause := self._no_room_for(size):
            self._fault = RunError(Code.LIMIT_EXCEEDED, cause)
            raise RunError(Code.LIMIT_EXCEEDED, cause)
        last = self._unstored[-1] if self._unstored else None
        if last is None or last.sent or (event and last.event) or last.size + size > MAX_PUT_BYTES:
            self._last += 1
            self._unstored.append(last := _Unstored(self._last))
        last.lines.append(line)
        last.size, last.event, last.question = (
            last.size + size,
            last.event or event,
            last.question or question,
        )
        if self._timer is None and self._appending is None:
            self._timer = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._append_now)

    def _no_room_for(self, size: int) -> str | None:
        if size > MAX_PUT_BYTES:
            return f"a durable run can store a result of at most {MAX_PUT_BYTES >> 20} MiB"
        if self._size > (room := durable.MAX_RUN_BYTES - SPARE_BYTES):
            return f"a durable run can store at most {room >> 20} MiB"
        if self._last >= durable.MAX_ENTRIES:
            return f"a durable run can store at most {durable.MAX_ENTRIES} entries"
        return None

    def _lacks(self, number: int) -> bool:
        return bool(self._unstored) and self._unstored[0].number <= number

    def _batch(self) -> list[_Unstored]:
        batch, size = list[_Unstored](), 0
        for one in self._unstored:
            size += one.size + (durable.MAX_APPROVAL_BYTES if one.question else 0)
            if batch and (size > MAX_PUT_BYTES or len(batch) == MAX_APPENDED):
                break
            batch.append(one)
        return batch

    def _append_now(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._appending is None:
            self._appending = asyncio.create_task(self._append_all())

    async def _append_all(self) -> None:
        try:
            await persistently(self._append)
        except RunError as error:
            if error.code is Code.LIMIT_EXCEEDED:
                self._fault = error
                self._unstored.clear()
            else:
                self.lose()
        finally:
            self._appending, self._failing = None, False
            self._signal()
        if self._unstored:
            self._append_now()

    async def _append(self) -> None:
        batch, asked_at = self._batch(), time.monotonic()
        questions = [one.question for one in batch if one.question]
        append = Append(fence=self.fence, entries=[one.entry() for one in batch], questions=questions)
        reply = await self._store.append(self.run, append)
        for one in () if self.lost else batch:
            self._unstored.popleft()
            if one.event:
                self.publish((one.number, *one.event))
        self._failing = False
        self.renewed(asked_at, cancelled=reply.cancel_asked, settled=reply.settled)

    def _signal(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _hear(self) -> None:
        with suppress(RunError):  # the next renewal says so again
            self._take_approvals(await self._store.get(self.run))
            self._tell()
        self._hearing = None

    def _take_approvals(self, stored: StoredRun) -> None:
        self.approvals = {approval.step: approval for approval in stored.approvals}
        self.settled = sum(one.status in ("answered", "timedOut") for one in stored.approvals)

    def _tell(self) -> None:
        self.news += 1
        for listener in self.listeners:
            listener()
