"""Turns ended runs into batches. A request pays only for an entry in a dict; the rest is done beside it."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.snapshot import RunSnapshot
from shunter.models.http import new_session
from shunter.models.secrets import Secrets
from shunter.router.catalog import Catalog
from shunter.router.recording.content import with_content
from shunter.router.recording.link import CollectorLink
from shunter.router.recording.outbox import Outbox, Sender
from shunter.router.recording.outline import outline
from shunter.router.recording.spool import Spool
from shunter.router.recording.sums import CostSums
from shunter.runtime import memory
from shunter.runtime.fairness import in_thread
from shunter.runtime.process import background
from shunter.spec.data import dumps
from shunter.spec.errors import RunError
from shunter.spec.formats.batch import HEADER, MAX_BATCH_BYTES
from shunter.spec.formats.bundle import Release
from shunter.spec.kinds.secrets import secret_refs
from shunter.spec.kinds.workflow import Capture

BATCH_SECONDS = 0.5
BATCH_RUNS = 250
BATCH_BYTES = 1024 * 1024
SLICE_SECONDS = 0.001  # of work, before requests get their turn
MAX_WAITING = 20_000
MAX_RELEASES = 4096
FLUSH_SECONDS = 5.0
COSTS_SECONDS = 5.0
HELD_UP_COSTS_SECONDS = 60.0  # while reports wait, so that the spool lasts for days

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, catalog: Catalog, secrets: Secrets, outbox: Outbox, *, content: bool) -> None:
        """`content` holds for workflows that do not say."""
        self.outbox, self.costs = outbox, CostSums()
        self._catalog, self._secrets, self._content = catalog, secrets, content
        self._waiting: OrderedDict[tuple[str, str | None], RunSnapshot] = OrderedDict()
        self._held: dict[tuple[str, str | None], list[memory.Allowance]] = {}
        self._announced: dict[str, float] = {}  # by revision, when it was last published
        self._seen_secrets: set[str] = set()  # a value that was just rotated out is still secret
        self._due = asyncio.Event()
        self._packing, self._reporting = asyncio.Lock(), asyncio.Lock()

    def captures(self, capture: Capture) -> bool:
        return self._content if capture.content is None else capture.content

    def add(self, snapshot: RunSnapshot) -> None:
        if len(self._waiting) >= MAX_WAITING:
            self.outbox.spool.drop(1, "backlog")
            return
        key, allowance = (snapshot.state.record.id, snapshot.state.part), memory.current.get()
        if earlier := self._waiting.get(key):
            snapshot.contents = earlier.contents | snapshot.contents
            snapshot.keys |= earlier.keys
        self._waiting[key] = snapshot
        if not self.captures(snapshot.capture):
            snapshot.drop_content()
        elif allowance:  # its payloads are memory until they have been packed
            self._held.setdefault(key, []).append(allowance.hold())
            if allowance.heavy:
                self._due.set()
        if len(self._waiting) == BATCH_RUNS:
            self._due.set()

    def secrets_of(self, loaded: LoadedWorkflow | None) -> list[str]:
        """The values of the Secrets that the workflow names, or else any backend, and of all read before."""
        backends, seen = (
            (loaded.bundle.backends if loaded else self._catalog.endpoints).values(),
            self._seen_secrets,
        )
        refs = (
            secret_refs(loaded.bundle.workflow, backends)
            if loaded
            else [ref for to in backends for ref in to.secret_refs]
        )
        trusted = {to.tls.ca_secret_ref for to in backends}
        for ref in (ref for ref in refs if ref not in trusted):
            with suppress(RunError):
                seen.add(self._secrets(ref))
        return list(seen)

    async def follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), BATCH_SECONDS)
            self._due.clear()
            await self.pack()

    async def flush(self) -> bool:
        """Whether the collector now has every run that has ended."""
        await self.pack()
        return await _drained(self.outbox.runs)

    async def follow_costs(self) -> None:
        while True:
            await asyncio.sleep(
                HELD_UP_COSTS_SECONDS if len(self.outbox.spool.reports) > 1 else COSTS_SECONDS
            )
            await asyncio.shield(self._report())

    async def flush_costs(self) -> bool:
        """Whether the collector now has the cost of every call that has ended."""
        await asyncio.shield(self._report())
        return await _drained(self.outbox.costs)

    async def _report(self) -> None:
        async with self._reporting:  # reports must reach the spool in the order of their numbers
            for report in self.costs.reports():
                calls = sum(one.calls for one in report.sums)
                await self.outbox.put(report.model_dump_json().encode(), calls, costs=True)

    async def pack(self) -> None:
        """Moves what waits into the spool. It finishes even if its caller is cancelled."""
        await asyncio.shield(self._pack())

    async def _pack(self) -> None:
        async with self._packing:
            clock = asyncio.get_running_loop().time
            lines, size, count, turn = [HEADER], 0, 0, clock()
            async for line, runs in self._lines():
                if size and size + len(line) > BATCH_BYTES:
                    await self.outbox.put(b"\n".join([*lines, b""]), count)
                    lines, size, count = [HEADER], 0, 0
                lines.append(line)
                size, count = size + len(line), count + runs
                if clock() - turn > SLICE_SECONDS:
                    await asyncio.sleep(0)
                    turn = clock()
            if size:
                await self.outbox.put(b"\n".join([*lines, b""]), count)

    async def _lines(self) -> AsyncIterator[tuple[bytes, int]]:
        """Each line, and how many runs it holds."""
        while self.outbox.missing:
            self._announced.pop(self.outbox.missing.pop(), None)
        if len(self._announced) > MAX_RELEASES:
            self._announced.clear()
        for served in list(self._catalog.workflows.values()):
            if line := self._announcement(served.release):
                yield line, 0
        secrets: dict[LoadedWorkflow | None, list[str]] = {}
        for _ in range(len(self._waiting)):
            key, snapshot = self._waiting.popitem(last=False)
            loaded, held = snapshot.loaded, self._held.pop(key, ())
            if loaded and (line := self._announcement(loaded.release)):
                yield line, 0
            try:
                if not self.captures(snapshot.capture):
                    line = dumps(outline(snapshot))
                else:
                    if loaded not in secrets:
                        secrets[loaded] = self.secrets_of(loaded)
                    heavy = any(allowance.heavy for allowance in held)
                    pack = with_content(outline(snapshot), snapshot, secrets[loaded], heavy=heavy)
                    line = await in_thread(pack) if heavy else pack()
                    del pack
            except Exception:  # one odd run must not end all recording
                log.exception("cannot record run %s", key[0])
                self.outbox.spool.drop(1, "rejected")
                continue
            finally:
                del snapshot
                for allowance in held:
                    allowance.release()
            if len(line) > MAX_BATCH_BYTES - 1024:
                self.outbox.spool.drop(1, "too_large")
            else:
                yield line, 1

    def _announcement(self, release: Release) -> bytes | None:
        if self._announced.get(release.revision, -1) >= release.published_at:
            return None
        self._announced[release.revision] = release.published_at
        return dumps({"bundle": release.text})


async def _drained(sender: Sender) -> bool:
    with suppress(TimeoutError):
        return await asyncio.wait_for(sender.drained(), FLUSH_SECONDS)
    return False


@asynccontextmanager
async def recording(
    catalog: Catalog,
    secrets: Secrets,
    url: str,
    token: Callable[[], str],
    spool: Spool,
    *,
    content: bool = False,
) -> AsyncIterator[Recorder]:
    """Records during the block, and hands over what is left at its end."""
    await spool.recover()
    async with new_session() as session:
        outbox = Outbox(CollectorLink(session, url, token), spool)
        recorder = Recorder(catalog, secrets, outbox, content=content)
        async with (
            background(outbox.runs.follow()),
            background(outbox.costs.follow()),
            background(recorder.follow()),
            background(recorder.follow_costs()),
        ):
            try:
                yield recorder
            finally:
                has_runs, has_costs = await asyncio.gather(recorder.flush(), recorder.flush_costs())
                if not has_costs:
                    left = sum(report.count for report in spool.reports)
                    log.warning("stopping with the costs of %d calls in the spool", left)
                if not has_runs:
                    left = sum(batch.count for batch in spool.batches)
                    log.warning("stopping with %d trajectories in the spool", left)
