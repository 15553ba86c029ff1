"""The routes that run a workflow."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from shunter.engine.ports import Ports
from shunter.engine.preview import preview
from shunter.engine.record import RunRecord, Status
from shunter.engine.run import Executor, checked
from shunter.models.sse import event
from shunter.router.admission import interruption
from shunter.router.catalog import Catalog
from shunter.router.metrics import Metrics
from shunter.router.recording.archive import Archive
from shunter.router.replies import failure_body, failure_reply, json_reply
from shunter.router.requests import parse_run_request, read_json
from shunter.router.sink import HttpSink
from shunter.runtime.fairness import off_loop, take_turn
from shunter.runtime.logs import current_run
from shunter.spec.data import dumps
from shunter.spec.errors import Code

log = logging.getLogger(__name__)

MAX_BACKLOG = 64  # events

Event = tuple[str, dict[str, Any]]


class Runs:
    def __init__(self, catalog: Catalog, ports: Ports, metrics: Metrics, archive: Archive) -> None:
        self._catalog, self._ports, self._metrics = catalog, ports, metrics
        self.archive = archive

    async def start(self, request: web.Request) -> web.StreamResponse:
        asked = parse_run_request(await read_json(request))
        loaded = self._catalog.find(request.match_info["name"])
        if asked.dry_run:
            return json_reply(preview(loaded, await checked(loaded, asked)))
        run = Executor(loaded.admitting(), await checked(loaded, asked), self._ports)
        if not asked.stream:
            record = await self.execute(run)
            if record.error:
                return failure_reply(record.error, record)
            return web.Response(body=await off_loop(dumps, record.to_json()), content_type="application/json")
        sink = HttpSink(request)
        await sink.write(event({"id": run.record.id}, "run"))
        record = await self.execute(run, lambda name, data: sink.write(event(data, name)))
        if record.error:
            return await sink.end(event(failure_body(record.error, record), "error"))
        return await sink.end(await off_loop(event, record.to_json(), "done"))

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
            snapshot = run.snapshot()
            if (loaded := snapshot.loaded) and loaded.promises:
                for name in loaded.promises.keys() & run.record.steps.keys():
                    self._catalog.promises.note_call(loaded, run.record.steps[name], snapshot.state.mode)
            self.archive.add(snapshot)
            self._note(run.record)

    def _note(self, record: RunRecord) -> None:
        self._metrics.observe(record)
        if record.status is Status.SUCCEEDED:
            if log.isEnabledFor(logging.DEBUG):
                about = {"workflow": record.workflow, "tier": record.tier}
                log.debug("a run of %s succeeded in %.3f s", record.workflow, record.seconds, extra=about)
        else:
            # An error's message may quote a tool's reply, and content stays out of logs.
            failed = [step.name for step in record.steps.values() if step.status is Status.FAILED]
            cause: Code | str = record.error.code if record.error else "the caller left"
            fields = {"workflow": record.workflow, "steps": failed}
            log.warning("a run of %s %s: %s", record.workflow, record.status, cause, extra=fields)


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
