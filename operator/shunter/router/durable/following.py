"""Looking at a durable run from any router: its events, how it stands, and its result."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from shunter.engine.run_store import RunStore
from shunter.router.durable.held import cancellation
from shunter.router.durable.holder import Holder
from shunter.router.durable.journal import Followed
from shunter.router.replies import failure_body
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.durable import StoredRun

POLL_SECONDS = (0.05, 1.0)  # for a run that another router holds, or none: sooner while much happens
UNCACHED = {"Cache-Control": "no-store"}

Json = dict[str, Any]
Feed = asyncio.Queue[Followed | None]


async def find(store: RunStore, run: str) -> StoredRun:
    try:
        return await store.get(run)
    except RunError as error:
        if error.code is not Code.RUN_NOT_FOUND:
            raise
        message = f'there is no durable run "{run[:128]}"; only a workflow with spec.durable has them'
        raise RunError(Code.RUN_NOT_FOUND, message) from None


async def events(
    holder: Holder, run: str, after: int = 0, *, until_it_waits: bool, feed: Feed | None = None
) -> AsyncGenerator[Followed | None]:
    """Until the run ends or this router stops. None comes while nothing happens.

    `feed` has followed the run's journal from its beginning. An outage of the collector is waited out.
    """
    pause = POLL_SECONDS[0]
    while True:
        while feed and (followed := await _next(feed)) is not False:
            if followed is None or followed[0] is None or followed[0] > after:
                after = (followed and followed[0]) or after
                yield followed
        feed = None
        try:
            page = await holder.store.entries(run, after, bodies=False)
        except RunError as error:
            if error.code is not Code.COLLECTOR_UNAVAILABLE:
                raise
        else:
            for entry in page.entries:
                after, pause = entry.number, POLL_SECONDS[0]
                if entry.event:
                    name, said = data.loads(entry.event.encode())
                    yield entry.number, name, said
            if page.more:
                continue
            if page.run.has_ended or (until_it_waits and page.run.status == "waiting"):
                return
        if holder.leaving.is_set():
            return
        yield None
        with suppress(TimeoutError):
            await asyncio.wait_for(holder.leaving.wait(), pause)
        pause = min(2 * pause, POLL_SECONDS[1])


async def _next(feed: Feed) -> Any:
    """An event; None if there is none for a while; False at the feed's end."""
    try:
        async with asyncio.timeout(POLL_SECONDS[1]):
            return await feed.get() or False
    except TimeoutError:
        return None


async def standing(store: RunStore, stored: StoredRun) -> Json:
    """The run's result if it has ended, and otherwise the steps that have begun and the open approvals."""
    head = {
        "id": stored.id,
        "workflow": stored.workflow,
        "revision": stored.revision,
        "status": stored.status,
    }
    if stored.result:
        return {**head, **await data.parsed_own(stored.result.encode())}
    steps, after, more = dict[str, Json](), 0, stored.last_entry > 0
    while more:
        page = await store.entries(stored.id, after, bodies=False)
        for entry in page.entries:
            after = entry.number
            if entry.event and (told := data.loads(entry.event.encode()))[0] == "step":
                steps[told[1]["name"]] = told[1]
        more = page.more
    if stored.has_ended:  # by the collector, since no router took it
        cause = RunError(
            Code.RUN_ABANDONED, f"no router that serves {stored.workflow} took the run up in time"
        )
        error = cancellation() if stored.status == "cancelled" else cause
        return head | failure_body(error) | {"steps": list(steps.values())}
    pending = [one for one in stored.approvals if one.status == "pending"]
    for name in {one.step.partition(":")[0].partition("~")[0] for one in pending} & steps.keys():
        steps[name]["status"] = "waiting"
    return head | {
        "startedAt": stored.created_at,
        "seconds": round(max(0.0, stored.now - stored.created_at), 4),
        "cost": sum(step.get("cost", 0.0) for step in steps.values()),
        "steps": list(steps.values()),
        "approvals": [one.model_dump(exclude_none=True) for one in pending],
        **({"cancelling": True} if stored.cancel_asked else {}),
    }
