"""A reply that may become a stream. Until its first byte is sent, a failure can still have a status."""

import asyncio
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from shunter.spec.data import dumps

_SSE = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
_PASSED = ("x-request-id", "x-should-retry", "retry-after-ms", "x-ratelimit-")
MAX_COPY_BYTES = 4 * 1024 * 1024
DONE = b"data: [DONE]\n\n"


def event(data: Any, name: str | None = None) -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + dumps(data) + b"\n\n"


class HttpSink:
    def __init__(self, request: web.Request) -> None:
        self.headers: dict[str, str] = {}
        self.stream: web.StreamResponse | None = None
        self.copy: bytearray | None = None  # if set, it gets the start of the stream
        self._request = request
        self._passed: dict[str, str] = {}

    def pass_headers(self, headers: Mapping[str, str]) -> None:
        for name in self._passed:
            del self.headers[name]
        self._passed = {k: v for k, v in headers.items() if k.lower().startswith(_PASSED) and v.isascii()}
        self.headers |= self._passed

    async def write(self, events: bytes) -> None:
        if self.copy is not None and len(self.copy) < MAX_COPY_BYTES:
            self.copy += events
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
