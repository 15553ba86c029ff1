"""With a collector: the routes that look back are passed on to it, after this router's own latest runs."""

import asyncio
from typing import Any

import orjson
from aiohttp import web

from shunter.engine.snapshot import RunSnapshot
from shunter.router.catalog import Catalog
from shunter.router.metrics import Metrics
from shunter.router.recording.content import scrubber
from shunter.router.recording.recorder import BATCH_SECONDS, Recorder
from shunter.router.replies import cross_site_reply, is_rebound
from shunter.router.requests import parse_feedback, read_bytes, read_json
from shunter.runtime.fairness import off_loop
from shunter.spec.data import dumps
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.costs import COSTS_PATH, NAMESPACE_HEADER
from shunter.spec.formats.recording import Recording
from shunter.spec.formats.trajectory import FEEDBACK_PATH, RUN_PATH, UNTAGGED, path_of
from shunter.spec.graph.redaction import rewritten
from shunter.spec.kinds.workflow import Capture


class Collected:
    def __init__(
        self,
        recorder: Recorder,
        catalog: Catalog,
        metrics: Metrics,
        recording: Recording | None,
        *,
        shared: bool,
    ) -> None:
        self._recorder, self._catalog, self._metrics, self._shared = recorder, catalog, metrics, shared
        self._untagged = recording.capture if recording else None
        self._link = recorder.outbox.link

    def captures(self, capture: Capture) -> bool:
        return self._recorder.captures(capture)

    def add(self, snapshot: RunSnapshot) -> None:
        self._recorder.add(snapshot)

    async def fetch(self, route: str, run: str) -> bytes:
        status, body = await self._call("GET", path_of(route, run))
        if status != 200:
            raise RunError(Code.RUN_NOT_FOUND, orjson.loads(body)["error"]["message"])
        return body

    async def answer(self, route: str, request: web.Request) -> web.Response:
        if not self._shared and is_rebound(request):
            return cross_site_reply()
        if NAMESPACE_HEADER in request.headers:
            message = "a router answers only for its own namespace; name none, or ask the collector"
            raise RunError(Code.INVALID_REQUEST, message)
        run, query = request.match_info.get("id", ""), request.rel_url.raw_query_string
        target = path_of(route, run) + (f"?{query}" if query else "")
        if route == FEEDBACK_PATH:
            status, body = await self._feedback(run, await read_json(request))
        elif route == COSTS_PATH:
            status, body = await self._costs(target)
        else:
            status, body = await self._call(request.method, target, await read_bytes(request) or None)
        return web.Response(
            status=status, body=body, content_type="application/json", headers={"Cache-Control": "no-store"}
        )

    async def _feedback(self, run: str, feedback: Any) -> tuple[int, bytes]:
        ok, before = parse_feedback(feedback), orjson.loads(await self.fetch(RUN_PATH, run))
        loaded, expected = self._catalog.workflows.get(before["workflow"]), None
        capture = (
            self._untagged if before["workflow"] == UNTAGGED else loaded and loaded.bundle.workflow.capture
        )
        if capture and "content" in before and feedback.get("expected"):
            scrub = scrubber(capture, self._recorder.secrets_of(loaded), {})
            expected = await off_loop(rewritten, feedback["expected"], scrub)
        reply = await self._link.call(
            "POST", path_of(FEEDBACK_PATH, run), await off_loop(dumps, {"ok": ok, "expected": expected})
        )
        if capture and reply[0] == 200 and before.get("feedback", {}).get("ok") != ok:
            self._metrics.feedback.labels(before["workflow"], str(ok).lower()).inc()
        return reply

    async def _costs(self, target: str) -> tuple[int, bytes]:
        complete = await self._recorder.flush_costs()
        reply = await self._link.call("GET", target)
        if reply[0] == 404:
            raise RunError(Code.NO_COLLECTOR, "the collector is of a release that keeps no costs; upgrade it")
        if not complete:
            message = "the collector has yet to take this router's latest sums"
            raise RunError(Code.COLLECTOR_UNAVAILABLE, message, retry_after=2)
        return reply

    async def _call(self, method: str, target: str, body: bytes | None = None) -> tuple[int, bytes]:
        complete = await self._recorder.flush()
        reply = await self._link.call(method, target, body)
        if reply[0] == 404 and not complete:
            message = "the run may be among those that the collector has yet to take"
            raise RunError(Code.COLLECTOR_UNAVAILABLE, message, retry_after=2)
        if reply[0] == 404 and self._shared:  # another replica may have answered it a moment ago
            await asyncio.sleep(2 * BATCH_SECONDS)
            return await self._link.call(method, target, body)
        return reply
