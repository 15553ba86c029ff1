"""A reply that may become a stream. Until its first byte is sent, a failure can still have a status."""

import asyncio
from collections.abc import Mapping

from aiohttp import web

from shunter.engine.record import StepRecord
from shunter.models.completion import Completion

_SSE = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
_PASSED = ("x-request-id", "x-should-retry", "retry-after-ms", "x-ratelimit-")


class HttpSink:
    __slots__ = ("_passed", "_request", "own_headers", "step", "stream")

    def __init__(self, request: web.Request) -> None:
        self.own_headers: dict[str, str] = {}
        self.step: StepRecord | None = None  # the headers say where its call went in the end
        self.stream: web.StreamResponse | None = None
        self._request = request
        self._passed: dict[str, str] = {}

    @property
    def headers(self) -> dict[str, str]:
        headers = self.own_headers | self._passed
        if (step := self.step) and step.backend:
            headers["Shunter-Backend"] = step.backend
            if step.tier:
                headers["Shunter-Tier"] = step.tier
            if step.would_use:
                headers["Shunter-Would-Use"] = step.would_use
        return headers

    def pass_headers(self, headers: Mapping[str, str]) -> None:
        self._passed = {k: v for k, v in headers.items() if k.lower().startswith(_PASSED) and v.isascii()}

    async def write(self, events: bytes) -> None:
        try:
            if self.stream is None:
                self.stream = web.StreamResponse(headers=self.headers | _SSE)
                await self.stream.prepare(self._request)
            await self.stream.write(events)
        except ConnectionError:  # the caller has left, which is no fault of the backend's
            raise asyncio.CancelledError from None

    async def end(self, events: bytes = b"") -> web.StreamResponse:
        if events or self.stream is None:
            await self.write(events)
        assert self.stream is not None
        return self.stream

    async def relay(self, reply: Completion) -> web.StreamResponse:
        """The rest of a reply that the caller has accepted."""
        if reply.body is None:
            return await self.end(reply.ending)
        return web.Response(body=reply.body, content_type=reply.content_type, headers=self.headers)
