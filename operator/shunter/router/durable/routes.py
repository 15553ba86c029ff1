"""The routes of durable runs. Any router of the namespace answers them, wherever the run is."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from aiohttp import web

from shunter.models.sse import event
from shunter.router.durable import approvals
from shunter.router.durable.following import UNCACHED, Json, events, find, standing
from shunter.router.durable.holder import Holder
from shunter.router.durable.journal import Followed, persistently
from shunter.router.durable.starting import Started
from shunter.router.recording.archive import Archive
from shunter.router.replies import STATUSES, cross_site_reply, is_rebound, json_reply
from shunter.router.sink import HttpSink
from shunter.runtime.fairness import off_loop
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.formats import runs
from shunter.spec.formats.costs import NAMESPACE_HEADER
from shunter.spec.formats.durable import (
    ANSWERS_PATH,
    APPROVALS_PATH,
    CANCELLATION_PATH,
)
from shunter.spec.formats.trajectory import RUN_PATH, path_of

KEEP_ALIVE_SECONDS = 15.0
CANCEL_SECONDS = 3.0  # for the run to end, before the reply says only that it will

Route = Callable[[Holder, web.Request], Awaitable[web.StreamResponse]]


def has_ended(run: Json) -> bool:
    return run["status"] not in ("running", "waiting")


async def answer_start(
    request: web.Request, started: Started, *, background: bool, stream: bool
) -> web.StreamResponse:
    run = started.stored.id
    where = {"Location": path_of(RUN_PATH, run)}
    if background:
        return json_reply({"id": run, "status": started.stored.status}, 202, where)
    if stream:
        sink = HttpSink(request)
        await _send(sink, started.events(), event({"id": run}, "run"))
        return await sink.end(await _last_event(await started.outcome()))
    outcome = await started.outcome()
    status, headers = (200, {}) if has_ended(outcome) else (202, where)
    if error := outcome.get("error"):  # another try would be another run, or with a key, this reply again
        status, headers = status_of(error), {"x-should-retry": "false"}
    body = await off_loop(data.dumps, outcome)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def status_of(error: Json) -> int:
    return STATUSES.get(error["code"], 500)


class DurableRoutes:
    def __init__(self, holder: Holder | None, archive: Archive, *, shared: bool) -> None:
        self._holder, self._archive, self._shared = holder, archive, shared

    def add_to(self, app: web.Application) -> None:
        routes: tuple[tuple[str, str, Route], ...] = (
            ("GET", runs.EVENTS_PATH, _follow),
            ("POST", CANCELLATION_PATH, _cancel),
            ("POST", ANSWERS_PATH, approvals.answer),
            ("GET", APPROVALS_PATH, approvals.list_open),
        )
        for method, path, route in routes:
            app.router.add_route(method, path, partial(self._serve, route))
        app.router.add_route("GET", RUN_PATH.replace("{id}", "{id:[^/]+}"), self._show)
        if self._holder:
            self._holder.add_to(app)

    async def _serve(self, route: Route, request: web.Request) -> web.StreamResponse:
        if not self._shared and is_rebound(request):
            return cross_site_reply()
        if self._holder is None:
            raise RunError(Code.NO_COLLECTOR, "this needs a collector; start the router with --collector")
        if NAMESPACE_HEADER in request.headers:
            raise _invalid("a router answers only for its own namespace; name none, or ask the collector")
        return await route(self._holder, request)

    async def _show(self, request: web.Request) -> web.StreamResponse:
        """A trajectory. A durable run has none until it ends, and then has its result beside it."""
        is_refused = NAMESPACE_HEADER in request.headers or (not self._shared and is_rebound(request))
        if self._holder is None or is_refused:
            return await self._archive.answer(RUN_PATH, request)
        try:
            stored = await self._holder.store.get(request.match_info["id"])
        except RunError as error:
            if error.code is Code.COLLECTOR_UNAVAILABLE:
                raise
            return await self._archive.answer(RUN_PATH, request)
        shown = await standing(self._holder.store, stored)
        if stored.has_ended and (trajectory := await self._trajectory(stored.id)):
            result = {name: shown[name] for name in ("status", "outputs", "error") if name in shown}
            shown = await data.parsed_own(trajectory) | result
        return json_reply(shown, headers=UNCACHED)

    async def _trajectory(self, run: str) -> bytes | None:
        """It may still wait in a spool, which is no reason to withhold the result."""
        with suppress(RunError):
            return await self._archive.fetch(RUN_PATH, run)
        return None


async def _follow(holder: Holder, request: web.Request) -> web.StreamResponse:
    after = request.headers.get("Last-Event-ID") or request.query.get("after") or "0"
    if not (after.isascii() and after.isdigit() and len(after) < 10):
        raise _invalid("Last-Event-ID must be the id of one of this run's events")
    stored, sink = await find(holder.store, request.match_info["id"]), HttpSink(request)
    if int(after) > stored.last_entry:
        raise _invalid(f"Last-Event-ID is {after}, and the run has got only to {stored.last_entry}")
    following = events(holder, stored.id, int(after), until_it_waits=False)
    with suppress(RunError):  # the run was deleted; a client that rejoins is told so
        await _send(sink, following, event({"id": stored.id}, "run"))
        if not holder.leaving.is_set():  # else the stream just ends, and its client rejoins elsewhere
            stored = await persistently(lambda: holder.store.get(stored.id))
            return await sink.end(await _last_event(await standing(holder.store, stored)))
    return await sink.end()


async def _send(sink: HttpSink, following: AsyncGenerator[Followed | None], opening: bytes) -> None:
    async with aclosing(following):
        await sink.write(opening)
        wrote_at = time.monotonic()
        async for followed in following:
            if followed:
                number, name, said = followed
                await sink.write((b"id: %d\n" % number if number else b"") + event(said, name))
            elif time.monotonic() - wrote_at > KEEP_ALIVE_SECONDS:
                await sink.write(b": waiting\n\n")
            else:
                continue
            wrote_at = time.monotonic()


async def _last_event(outcome: Json) -> bytes:
    name = "error" if "error" in outcome else "done" if has_ended(outcome) else "waiting"
    return await off_loop(event, outcome, name)


async def _cancel(holder: Holder, request: web.Request) -> web.Response:
    run = (await find(holder.store, request.match_info["id"])).id
    head = await holder.store.cancel(run)
    if not head.has_ended:
        await asyncio.shield(holder.hurry(run, head.workflow))
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                async for _ in events(holder, run, head.last_entry, until_it_waits=False):
                    pass
        head = await holder.store.get(run)
    said = {"id": run, "status": head.status}
    return json_reply(said) if head.has_ended else json_reply(said | {"cancelling": True}, 202)


def _invalid(message: str) -> RunError:
    return RunError(Code.INVALID_REQUEST, message)
