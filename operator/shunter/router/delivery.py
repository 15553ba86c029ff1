"""Keeps a Catalog current from three sources.

The controller is right whenever it answers. While it does not, mounted bundles are followed; they lag, so
one is taken only if it is newer. What the controller sent is saved, so that a restart loses no edit.
"""

import asyncio
import logging
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
from pydantic import TypeAdapter, ValidationError

from shunter.router.catalog import Catalog
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import FEATURES, Endpoint
from shunter.spec.formats.delivery import WORKFLOWS_ANNOTATION, config_map_name
from shunter.spec.formats.sync import SYNC_PATH, SyncReply, SyncRequest

POLL_SECONDS = 1.0
POLL_TIMEOUT = aiohttp.ClientTimeout(total=10, connect=2, sock_read=2)
REMINDER_SECONDS = 30

BACKENDS_FILE = "backends.v1"

_BACKENDS = TypeAdapter(dict[str, Endpoint])
_NO_ANSWER = aiohttp.ClientError, OSError, TimeoutError, ValidationError
_Stamp = tuple[int, int, int]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ControllerLink:
    session: aiohttp.ClientSession
    url: str
    token_file: Path

    async def sync(self, request: SyncRequest) -> SyncReply:
        headers = {
            "Authorization": f"Bearer {self.token_file.read_text().strip()}",  # the kubelet rotates it
            "Content-Type": "application/json",
        }
        url = self.url.rstrip("/") + SYNC_PATH
        async with self.session.post(
            url, data=request.model_dump_json(), headers=headers, timeout=POLL_TIMEOUT
        ) as reply:
            reply.raise_for_status()
            return SyncReply.model_validate_json(await reply.read())

    async def granted(self) -> list[dict[str, Any]]:
        try:
            return (await self.sync(SyncRequest(workflows=[], granted=True))).granted
        except _NO_ANSWER:
            message = "only the controller knows what was granted, and it does not answer"
            raise RunError(Code.CONTROLLER_UNAVAILABLE, message, retry_after=1) from None


def _was_not_taken(error: Exception) -> bool:
    if isinstance(error, aiohttp.ClientResponseError):
        return error.status == 503
    return isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)


def _source(path: Path) -> str:
    return path.stem.removeprefix(config_map_name(""))


class Delivery:
    def __init__(
        self,
        catalog: Catalog,
        mounts: Path,
        saved: Path,
        controller: ControllerLink | None,
        *,
        may_start_empty: bool = True,
        gateway: bool = False,
    ) -> None:
        """A shared router that started empty would take calls from replicas that have the plans."""
        self._may_start_empty = may_start_empty
        self._gateway = gateway
        self._catalog = catalog
        self._mounts = mounts
        self._saved = saved
        self._controller = controller
        self._stamps: dict[Path, _Stamp] = {}
        self._names: dict[Path, str] = {}  # the workflow that each file last held
        self._id = uuid.uuid4().hex
        self._seen: dict[str, str] = {}
        self._untaken: SyncRequest | None = None  # the last poll, if it is known that nobody counted it
        self.connected: bool | None = None

    async def boot(self) -> None:
        with suppress(OSError, ValidationError):
            self._catalog.declare(_BACKENDS.validate_json((self._saved / BACKENDS_FILE).read_bytes()))
        await self._read_folder(self._saved)
        await self._read_folder(self._mounts)

    async def follow(self) -> None:
        reported: list[str] = []
        remind_at = 0.0
        while True:
            await self.refresh()
            waits = [self._why_awaited(name) for name in self._catalog.awaited]
            if waits != reported or time.monotonic() >= remind_at:
                for wait in waits:
                    log.warning("not ready, and a new pod's application waits: %s", wait)
                reported, remind_at = waits, time.monotonic() + REMINDER_SECONDS
            await asyncio.sleep(POLL_SECONDS * random.uniform(0.75, 1.25))

    async def refresh(self) -> None:
        answered = await self._poll()
        if answered and self._catalog.traffic.leases.has_news:  # a quota that it has just learned of
            await self._poll()
        if answered:
            # What is mounted now is no newer than the controller's word, even about a deletion.
            self._stamps.update(self._changed(self._mounts))
        else:
            await self._read_folder(self._mounts)
        if self._controller is None:
            self._drop_unmounted()
        for name in await self._catalog.keep_promises():
            self._seen.pop(name, None)  # so that the controller's next answer has the last word
        self._catalog.synced |= bool(self.connected or self._may_start_empty or self._controller is None)

    async def report_last_calls(self) -> None:
        """At the end, once `follow` has been cancelled."""
        if self._catalog.traffic.leases.has_counts:
            await self._poll()

    def _why_awaited(self, name: str) -> str:
        if name in self._catalog.refused:
            cause = self._catalog.refused[name]
        elif not self.connected:
            cause = "none is mounted, and " + (
                "the controller does not answer" if self._controller else "no controller is configured"
            )
        elif name in self._catalog.existing:
            cause = f"it has never been planned; see: kubectl describe agentworkflow {name}"
        else:
            cause = f"this namespace has no such AgentWorkflow; apply it, or correct {WORKFLOWS_ANNOTATION}"
        return f'workflow "{name}" has no bundle: {cause}'

    def _drop_unmounted(self) -> None:
        """With no controller to ask, a file's removal is the only sign that its workflow was deleted."""
        for path in [path for path in self._stamps if not path.exists()]:
            del self._stamps[path]
            self._catalog.drop(self._names.pop(path, _source(path)))

    async def _poll(self) -> bool:
        if self._controller is None:
            return False
        catalog, clock = self._catalog, asyncio.get_running_loop().time
        wanted = None if catalog.wanted is None else list(catalog.wanted)
        again, self._untaken, request = self._untaken, None, None
        try:
            reply = await self._controller.sync(
                request := SyncRequest(
                    workflows=wanted,
                    seen=self._seen,
                    router=self._id,
                    usage=catalog.traffic.usage(clock()),
                    work=catalog.traffic.work(clock()),
                    tiers=catalog.tiers(clock()),
                    failing=catalog.outcomes.failing(time.monotonic()),
                    tallies=again.tallies if again else catalog.traffic.tallies.collect(),
                    # Later ones wait out the outage.
                    promises=again.promises if again else catalog.promises.unsent() if self.connected else [],
                    quotas=catalog.traffic.leases.reports(),
                    gateway=self._gateway,
                    features=sorted(FEATURES),
                )
            )
        except _NO_ANSWER as error:
            if self.connected is not False:
                cause = (
                    f"status {error.status}" if isinstance(error, aiohttp.ClientResponseError) else str(error)
                )
                log.warning(
                    "no answer from the controller (%s); serving the plans at hand", cause or "timed out"
                )
            self.connected, self._untaken = False, request if _was_not_taken(error) else None
            catalog.promises.judge(alone=True)
            return False
        if not self.connected:
            log.info("connected to the controller")
        self.connected = True
        catalog.promises.judge(alone=False)
        catalog.traffic.leases.absorb(request.quotas, reply.leases, clock())
        catalog.serve_teams(reply.teams)
        if reply.load:
            catalog.traffic.absorb(reply.load, clock())
        if reply.backends is not None and reply.backends != catalog.declared:
            catalog.declare(reply.backends)
            self._write(
                self._saved / BACKENDS_FILE,
                _BACKENDS.dump_json(reply.backends, exclude_defaults=True).decode(),
            )
        catalog.allow_only(reply.usable)
        catalog.existing = set(reply.workflows)
        for name, offer in reply.offers.items():
            self._seen[name] = offer.revision
            if loaded := await catalog.load(name, offer.text):
                catalog.put(loaded)
                self._save(name, offer.text)
        for name in {*catalog.workflows, *self._seen} - catalog.existing:
            self._seen.pop(name, None)
            self._save(name, None)
        catalog.keep_only(catalog.existing)
        return True

    async def _read_folder(self, folder: Path) -> None:
        for path, stamp in self._changed(folder):
            try:
                text = path.read_text(encoding="utf-8", errors="replace")
            except OSError:  # the kubelet is swapping the folder; the next pass reads it
                continue
            self._stamps[path] = stamp
            if loaded := await self._catalog.load(self._names.get(path, _source(path)), text):
                self._catalog.put_if_newer(loaded)
                self._names[path] = loaded.bundle.name
            # The controller's next answer then settles whatever this file changed or got refused for.
            self._seen.pop(self._names.get(path, _source(path)), None)

    def _changed(self, folder: Path) -> Iterator[tuple[Path, _Stamp]]:
        for path in sorted(folder.glob("*.json")):
            try:
                status = path.stat()
            except OSError:
                continue
            if self._stamps.get(path) != (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)):
                yield path, stamp

    def _save(self, name: str, text: str | None) -> None:
        self._write(self._saved / f"{config_map_name(name)}.json", text)

    def _write(self, path: Path, text: str | None) -> None:
        try:
            if text is None:
                path.unlink(missing_ok=True)
                return
            self._saved.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".tmp")
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
        except OSError as error:
            log.warning("cannot save %s, so a restart will have only what is mounted: %s", path.name, error)
