"""Batches that the collector has not acknowledged, oldest first, within a limit.

Trajectories and reports of costs wait in a queue each, and share the limit. Reports are dropped last, unless
they hold over half of it.

Each batch is a file, so it outlives the process. One that cannot be written stays in memory, under a lower
limit. Files are touched only in threads, so a slow disk holds up no request.
"""

import asyncio
import fcntl
import itertools
import logging
import os
import re
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

MEMORY_BYTES = 16 * 1024 * 1024
BLOCK_BYTES = 4096  # the least that a file takes

# When, by whom, and how many trajectories or calls. Releases that keep no costs pass over a report's file.
_NAME = re.compile(r"\d{20}-[0-9a-f]{8}-(\d+)(\.costs)?\.batch")

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Batch:
    count: int
    size: int
    path: Path | None = None
    data: bytes | None = None
    costs: bool = False  # it is a report of costs, and counts calls


@contextmanager
def claimed_folder(parent: Path) -> Iterator[Path]:
    """For processes that share `parent`: a folder that is this one's alone, with what ended ones left.

    Raises OSError. A lock ends with its process, however that ends.
    """
    parent.mkdir(mode=0o700, exist_ok=True)
    for number in itertools.count():
        (own := parent / str(number)).mkdir(mode=0o700, exist_ok=True)
        with _locked(own) as claimed:
            if claimed:
                for other in parent.glob("[0-9]*"):
                    with _locked(other) as abandoned:
                        for path in list(other.glob("*.batch")) if abandoned else ():
                            path.replace(own / path.name)
                yield own
                return


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    with (folder / "lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        yield held


def _first_to_go(batches: Sequence[Batch], reports: Sequence[Batch], limit: int) -> Batch:
    return batches[0] if batches and sum(report.size for report in reports) <= limit / 2 else reports[0]


class Spool:
    def __init__(self, folder: Path | None, limit: int) -> None:
        self.batches: deque[Batch] = deque()
        self.reports: deque[Batch] = deque()
        self.dropped: Counter[str] = Counter()  # trajectories, by reason
        self.dropped_calls: Counter[str] = Counter()
        self.size = 0
        self._folder, self._limit = folder, limit
        self._in_memory = 0
        self._writer = os.urandom(4).hex()
        self._writable = True
        self._stamp = 0

    @property
    def unsaved(self) -> int:
        """Trajectories that were dropped, or that will be if the process ends now."""
        return self.dropped.total() + sum(batch.count for batch in self.batches if batch.path is None)

    async def recover(self) -> None:
        """Takes over what an earlier process left."""
        for batch in await asyncio.to_thread(self._left):
            self._queue(batch).append(batch)
            self.size += batch.size

    async def put(self, data: bytes, count: int, *, costs: bool = False) -> Batch:
        batch = Batch(count, max(len(data), BLOCK_BYTES), costs=costs)
        while self.size and self.size + batch.size > self._limit:
            await self.remove(_first_to_go(self.batches, self.reports, self._limit), "spool_full")
        if self._folder:
            batch.path = await asyncio.to_thread(self._write, self._folder, data, batch)
        if batch.path is None:
            while self._in_memory and self._in_memory + batch.size > MEMORY_BYTES:
                held = ([one for one in queue if one.path is None] for queue in (self.batches, self.reports))
                oldest = _first_to_go(next(held), next(held), MEMORY_BYTES)
                await self.remove(oldest, "disk_error" if self._folder else "spool_full")
            batch.data = data
            self._in_memory += batch.size
        self._queue(batch).append(batch)
        self.size += batch.size
        return batch

    async def read(self, batch: Batch) -> bytes | None:
        """None if it is gone, in which case it has been dropped."""
        try:
            return await asyncio.to_thread(batch.path.read_bytes) if batch.path else batch.data
        except OSError:
            await self.remove(batch, "disk_error")
            return None

    async def remove(self, batch: Batch, reason: str | None = None) -> None:
        """With a `reason`, it was not delivered."""
        if batch not in (queue := self._queue(batch)):
            return
        queue.remove(batch)
        self.size -= batch.size
        if reason and batch.costs:
            if not self.dropped_calls[reason]:
                log.warning("dropping costs (%s); shunter_costs_dropped_calls_total counts them", reason)
            self.dropped_calls[reason] += batch.count
        elif reason:
            self.drop(batch.count, reason)
        if batch.path is None:
            self._in_memory -= batch.size
            return
        with suppress(OSError):
            await asyncio.to_thread(batch.path.unlink)

    def drop(self, count: int, reason: str) -> None:
        if count and not self.dropped[reason]:
            log.warning("dropping trajectories (%s); shunter_trajectories_dropped_total counts them", reason)
        self.dropped[reason] += count

    def _queue(self, batch: Batch) -> deque[Batch]:
        return self.reports if batch.costs else self.batches

    def _left(self) -> list[Batch]:
        batches = []
        with suppress(OSError):
            for path in sorted(self._folder.iterdir()) if self._folder else ():
                if name := _NAME.fullmatch(path.name):
                    size = max(path.stat().st_size, BLOCK_BYTES)
                    batches.append(Batch(int(name[1]), size, path, costs=bool(name[2])))
                elif path.name.endswith(".batch.part"):
                    path.unlink()
        return batches

    def _write(self, folder: Path, data: bytes, batch: Batch) -> Path | None:
        self._stamp = stamp = max(time.time_ns(), self._stamp + 1)  # in order, even if the clock is set back
        path = folder / f"{stamp:020}-{self._writer}-{batch.count}{'.costs' * batch.costs}.batch"
        draft = path.with_suffix(".batch.part")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_bytes(data)
            draft.replace(path)
        except OSError as error:
            if self._writable:
                log.warning("cannot write to the spool, so trajectories wait in memory: %s", error)
            self._writable = False
            with suppress(OSError):
                draft.unlink()
            return None
        self._writable = True
        return path
