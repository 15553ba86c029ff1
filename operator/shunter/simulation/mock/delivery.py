"""One reply on its way to a client: queued, paced token by token, and broken where a fault says."""

import asyncio
import socket
import struct
from dataclasses import replace
from time import monotonic

import orjson
from aiohttp import web

from shunter.simulation.batching import stretch
from shunter.simulation.mock.answers import ChatRequest
from shunter.simulation.mock.apis import Frames
from shunter.simulation.mock.metrics import Metrics
from shunter.simulation.mock.settings import Fault, Settings
from shunter.simulation.mock.slots import Slots
from shunter.simulation.mock.wire import Reply

_NOT_JSON = b'{"id": "chatcmpl-simulated", "choices": [{'


class Delivery:
    def __init__(
        self,
        request: web.Request,
        chat: ChatRequest,
        reply: Reply,
        frames: Frames,
        settings: Settings,
        metrics: Metrics,
    ) -> None:
        self._request = request
        self._chat = chat
        self._reply = reply
        self._frames = frames
        self._settings = settings
        self._metrics = metrics
        self._stream = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
        self._arrived = self._first_token = self._last_token = monotonic()

    async def run(self, slots: Slots, fault: Fault | None, thaw: asyncio.Event) -> web.StreamResponse:
        """A hung reply keeps its slot, as on a frozen engine, and goes on when `thaw` is set."""
        kind = fault.kind if fault else None
        total = len(self._reply.tokens)
        cut = _cut(fault, total)
        async with slots.taken(self._send_headers()):
            started = monotonic()
            await self._generate(range(cut), slots)
            if kind == "reset":
                return self._reset()
            if kind == "truncate":
                return await self._truncate()
            if kind == "abort":
                self._reply = replace(self._reply, tokens=self._reply.tokens[:cut], finish_reason="abort")
            if kind == "hang":
                await thaw.wait()
                await self._generate(range(cut, total), slots)
        first = max(self._first_token, started)
        decode = max(self._last_token - first, 0)
        self._metrics.finished(self._reply, started - self._arrived, first - started, decode)
        return await self._finish(malformed=kind == "malformed")

    async def _send_headers(self) -> None:
        # vLLM sends a stream's headers while the request is still queued.
        if self._chat.stream:
            await self._stream.prepare(self._request)

    async def _generate(self, indexes: range, slots: Slots) -> None:
        settings, speed = self._settings, self._settings.tokens_per_second
        due = monotonic()
        for index in indexes:
            slower = stretch(slots.running, settings.concurrency, settings.batch_slowdown)
            # Against a running total, so that late wake-ups do not add up.
            due += settings.first_token_seconds if index == 0 else slower / speed if speed else 0
            if (wait := due - monotonic()) > 0:
                await asyncio.sleep(wait)
            now = monotonic()
            if index == 0:
                self._first_token = now
                self._metrics.first_token(self._reply.prompt_tokens, now - self._arrived)
            else:
                self._metrics.later_token(now - self._last_token)
            self._last_token = now
            if self._chat.stream:
                opening = self._frames.opening(self._reply) if index == 0 else b""
                await self._stream.write(opening + self._frames.token(self._reply, self._reply.tokens[index]))

    async def _finish(self, malformed: bool) -> web.StreamResponse:
        if not self._chat.stream:
            body = _NOT_JSON if malformed else orjson.dumps(self._frames.whole(self._reply))
            return web.Response(body=body, content_type="application/json")
        frames = b"" if self._reply.tokens else self._frames.opening(self._reply)
        if malformed:
            frames += b"data: %b\n\n" % _NOT_JSON
        await self._stream.write_eof(frames + self._frames.closing(self._reply))
        return self._stream

    async def _truncate(self) -> web.StreamResponse:
        """A stream ends cleanly but early. A plain body stops short of its declared length."""
        if self._chat.stream:
            return self._stream
        body = orjson.dumps(self._frames.whole(self._reply))
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        response.content_length = len(body)
        response.force_close()
        await response.prepare(self._request)
        await response.write(body[: len(body) // 2])
        return response

    def _reset(self) -> web.StreamResponse:
        if transport := self._request.transport:
            # Closing with no linger sends RST in place of FIN.
            no_linger = struct.pack("ii", 1, 0)
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
            transport.abort()
        return self._stream


def _cut(fault: Fault | None, total: int) -> int:
    """How many tokens go out before the fault strikes."""
    if fault is None or fault.kind not in ("hang", "reset", "truncate", "abort"):
        return total
    if fault.after_tokens is not None:
        return min(fault.after_tokens, total)
    return 0 if fault.kind in ("hang", "reset") else total // 2
