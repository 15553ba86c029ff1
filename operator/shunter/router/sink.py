"""A reply that may become a stream. Until its first byte is sent, a failure can still have a status."""

import asyncio
from collections.abc import Mapping

from aiohttp import web

from shunter.engine.record import StepRecord
from shunter.models.completion import Completion
from shunter.runtime.timeouts import Timeout

_SSE = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
_PASSED = (
    "x-request-id",
    "x-should-retry",
    "retry-after-ms",
    "x-ratelimit-",
    "request-id",
    "anthropic-ratelimit-",
)
STALL_SECONDS = 60  # a caller that reads nothing for this long is taken to have left
PIECE_BYTES = 256 * 1024


async def send_whole(request: web.Request, response: web.StreamResponse) -> web.StreamResponse:
    if isinstance(response, web.Response) and isinstance(body := response.body, bytes):
        response = web.StreamResponse(status=response.status, headers=response.headers)
        response.content_length = len(body)
        await _write(request, response, body)
    return response


async def _write(request: web.Request, stream: web.StreamResponse, data: bytes) -> None:
    try:
        if not stream.prepared:
            await stream.prepare(request)
        with Timeout(None) as stall:
            for at in range(0, len(data), PIECE_BYTES):
                stall.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
                await stream.write(data[at : at + PIECE_BYTES])
    except (ConnectionError, TimeoutError):  # the caller has left, which is no fault of the backend's
        if request.transport:
            request.transport.abort()
        raise asyncio.CancelledError from None


class HttpSink:
    __slots__ = ("_passed", "own_headers", "request", "step", "stream", "warnings")

    def __init__(self, request: web.Request) -> None:
        self.own_headers: dict[str, str] = {}
        self.step: StepRecord | None = None  # the headers say where its call went in the end
        self.stream: web.StreamResponse | None = None
        self.warnings: tuple[tuple[str, str], ...] = ()  # each with its reason
        self.request = request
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

    def warn(self, reason: str, message: str) -> None:
        """Of something that was asked for and not done. The message must be ASCII."""
        self.warnings += ((reason, message),)
        self.own_headers["Shunter-Warning"] = "; ".join(": ".join(warning) for warning in self.warnings)

    def pass_headers(self, headers: Mapping[str, str]) -> None:
        self._passed = {k: v for k, v in headers.items() if k.lower().startswith(_PASSED) and v.isascii()}

    async def write(self, events: bytes) -> None:
        """It waits while the caller is behind."""
        stream, transport = self.stream, self.request.transport
        if stream is None:
            stream = self.stream = web.StreamResponse(headers=self.headers | _SSE)
        elif len(events) < 4096 and transport and not transport.get_write_buffer_size():
            try:  # the usual case, which cannot wait and so needs no timer
                await stream.write(events)
            except ConnectionError:
                raise asyncio.CancelledError from None
            return
        await _write(self.request, stream, events)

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
