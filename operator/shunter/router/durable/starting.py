"""Starts a run of a durable workflow, and answers its caller when it ends or waits."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from aiohttp import web

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.router.admission import interruption
from shunter.router.durable.following import Feed, Json, events, standing
from shunter.router.durable.held import HeldRun
from shunter.router.durable.holder import Holder
from shunter.router.durable.journal import Followed
from shunter.router.durable.stored_request import StoredRequest, digest_of
from shunter.router.recording.sums import current_caller
from shunter.runtime.fairness import off_loop
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.durable import RunKey, StoredRun
from shunter.spec.formats.runs import IDEMPOTENCY_HEADER

_KEY = re.compile(r"[ -~]{1,255}")

Check = Callable[[], Awaitable[RunRequest]]  # gives the request, once it is found to suit the workflow


@dataclass
class Started:
    """The run goes on whether or not its caller stays."""

    holder: Holder
    stored: StoredRun
    held: HeldRun | None
    feed: Feed | None

    async def events(self) -> AsyncGenerator[Followed | None]:
        """Until the run ends or waits, with its tokens if they were asked for and it runs here."""
        try:
            following = events(self.holder, self.stored.id, until_it_waits=True, feed=self.feed)
            async with aclosing(following):
                async for followed in following:
                    yield followed
        finally:
            self._leave()

    async def outcome(self) -> Json:
        """Its result, or how it stands once it waits."""
        try:
            if self.held and (holding := self.holder.held.get(self.stored.id)):
                await asyncio.wait([holding[1]])
            if self.held and self.held.result:
                return self.held.result
            async for _ in events(self.holder, self.stored.id, until_it_waits=True):
                pass
            return await standing(self.holder.store, await self.holder.store.get(self.stored.id))
        except RunError as error:  # an error would invite the caller to start it again
            if error.code is not Code.COLLECTOR_UNAVAILABLE:
                raise
            return {"id": self.stored.id, "status": "running"}
        except asyncio.CancelledError:
            if interruption() is None:
                raise
            return {"id": self.stored.id, "status": "running"}
        finally:
            self._leave()

    def _leave(self) -> None:
        if self.held:
            self.held.journal.attended = False
            self.held.journal.followers.clear()


async def start(
    holder: Holder | None,
    ports: Ports,
    request: web.Request,
    body: dict[str, Any],
    loaded: LoadedWorkflow,
    check: Check,
) -> Started:
    """Raises RunError for all that an ordinary run would be refused for, unless the key already names a run.

    The workflow may have been edited since that run began, and a refusal would deny that it did.
    """
    if holder is None:
        message = "a durable workflow needs a collector to store its runs; start the router with --collector"
        raise RunError(Code.NO_COLLECTOR, message)
    key = request.headers.get(IDEMPOTENCY_HEADER)
    if key is not None and not _KEY.fullmatch(key):
        raise RunError(
            Code.INVALID_REQUEST, f"{IDEMPOTENCY_HEADER} must be 1 to 255 printable ASCII characters"
        )
    digest = key and await off_loop(digest_of, body)
    try:
        asked = _admitted(loaded, await check(), ports)
    except RunError as refusal:
        if refusal.code is Code.COLLECTOR_UNAVAILABLE:  # asking it again would double the wait
            raise
        named = key and digest and RunKey(workflow=loaded.bundle.name, key=key, digest=digest)
        if named and (earlier := await holder.store.named(named)):
            return Started(holder, earlier, None, None)
        raise
    stored_request = StoredRequest(asked, time.time(), current_caller.get())
    stored, held = await holder.begin(loaded, stored_request, key, digest)
    feed: Feed | None = None
    if held:
        held.journal.attended, held.repeatable, held.streams = (
            not asked.background,
            key is not None,
            asked.stream,
        )
        if asked.stream:
            held.journal.followers.add(feed := asyncio.Queue())
    return Started(holder, stored, held, feed)


def _admitted(loaded: LoadedWorkflow, asked: RunRequest, ports: Ports) -> RunRequest:
    for name in asked.given:
        if (node := loaded.graph.nodes.get(name)) and node.step.approval:
            raise RunError(Code.INVALID_REQUEST, f'step "{name}" is an approval, so it cannot be in "given"')
    return replace(asked, settled_language=Executor(loaded.admitting(), asked, ports).record.request_language)
