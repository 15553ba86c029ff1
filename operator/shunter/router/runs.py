"""The routes that run a workflow."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.preview import preview
from shunter.engine.record import RunRecord, Status
from shunter.engine.run import Executor, checked
from shunter.models.sse import event
from shunter.router.admission import interruption, wait_to_start
from shunter.router.durable import starting
from shunter.router.durable.holder import Holder
from shunter.router.durable.routes import answer_start
from shunter.router.outcomes import RunOutcomes
from shunter.router.replies import failure_body, failure_reply, json_reply
from shunter.router.requests import parse_run_request, read_json
from shunter.router.sink import HttpSink
from shunter.runtime.fairness import off_loop, take_turn
from shunter.runtime.logs import current_run
from shunter.spec.data import dumps
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.runs import IDEMPOTENCY_HEADER

MAX_BACKLOG = 64  # events
KEY_IGNORED = (
    "idempotency_key_ignored",
    "only a workflow with spec.durable honours Idempotency-Key, so the same request would run again",
)

Event = tuple[str, dict[str, Any]]


class Runs:
    def __init__(self, ports: Ports, outcomes: RunOutcomes, holder: Holder | None) -> None:
        self._catalog, self._ports, self._metrics = outcomes.catalog, ports, outcomes.metrics
        self._outcomes, self._holder = outcomes, holder
        self.archive = outcomes.archive

    async def start(self, request: web.Request) -> web.StreamResponse:
        await wait_to_start(request.path)
        asked = parse_run_request(body := await read_json(request))
        loaded = self._catalog.find(request.match_info["name"])
        check = partial(checked, loaded, asked, self._ports.conversations)
        if asked.dry_run:
            return json_reply(preview(loaded, await check()))
        if loaded.bundle.workflow.durable:
            started = await self.start_durable(request, body, loaded, check)
            return await answer_start(request, started, background=asked.background, stream=asked.stream)
        if asked.background:
            message = (
                f'"background" needs a workflow with spec.durable: true, which {loaded.bundle.name} lacks'
            )
            raise RunError(Code.INVALID_REQUEST, message)
        run = Executor(loaded.admitting(), await check(), self._ports)
        sink = HttpSink(request)
        if IDEMPOTENCY_HEADER in request.headers:
            sink.warn(*KEY_IGNORED)
        if not asked.stream:
            record = await self.execute(run)
            if record.error:
                reply = failure_reply(record.error, record)
            else:
                reply = web.Response(
                    body=await off_loop(dumps, record.to_json()), content_type="application/json"
                )
            reply.headers.update(sink.own_headers)
            return reply
        await sink.write(event({"id": run.record.id}, "run"))
        record = await self.execute(run, lambda name, data: sink.write(event(data, name)))
        if record.error:
            return await sink.end(event(failure_body(record.error, record), "error"))
        return await sink.end(await off_loop(event, record.to_json(), "done"))

    async def start_durable(
        self,
        request: web.Request,
        body: dict[str, Any],
        loaded: LoadedWorkflow,
        check: starting.Check,
    ) -> starting.Started:
        return await starting.start(self._holder, self._ports, request, body, loaded, check)

    async def execute(
        self, run: Executor, send: Callable[[str, dict[str, Any]], Awaitable[None]] | None = None
    ) -> RunRecord:
        """`send` gets each event. A slow reader slows the tokens that it is being sent, and nothing else."""
        self._metrics.in_flight.inc()
        current_run.set(run.record.id)
        try:
            return await (_watching(run, send) if send else run.execute())
        except asyncio.CancelledError:
            if (error := interruption()) is None:
                raise
            run.record.status, run.record.error = Status.FAILED, error
            return run.record
        finally:
            self._metrics.in_flight.dec()
            self._outcomes.note(run)


async def _watching(run: Executor, send: Callable[[str, dict[str, Any]], Awaitable[None]]) -> RunRecord:
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    caught_up = asyncio.Event()

    async def room() -> None:
        while events.qsize() > MAX_BACKLOG:
            caught_up.clear()
            await caught_up.wait()

    run.watch(lambda name, data: events.put_nowait((name, data)), room)
    running = asyncio.create_task(run.execute())
    running.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while item := await events.get():
            await send(*item)
            if events.empty():
                caught_up.set()
            else:
                await take_turn()
        return running.result()
    finally:
        if running.cancel():
            await asyncio.wait([running])  # so that its record is complete
