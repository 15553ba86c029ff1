"""Carries the MCP SDK's requests over Shunter's own connections, so the rules for HTTP tools hold for them.

The SDK turns most faults into a few errors of its own, so the real cause is kept here. It would
parse a large result on the event loop, several times over, so that is kept here too.
"""

from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp
import httpx2
from yarl import URL

from shunter.engine.tools.errors import status_error
from shunter.models import http
from shunter.models.secrets import redact
from shunter.models.sse import END, SseParser, data_of
from shunter.runtime import memory
from shunter.runtime.fairness import off_loop
from shunter.spec.data import LARGE_BYTES, dumps, parsed, size_when_parsed
from shunter.spec.errors import Code, RunError

_SET_BY_AIOHTTP = ("host", "connection", "content-length", "accept-encoding", "user-agent")
_UNDONE_BY_AIOHTTP = (b"content-encoding", b"content-length", b"transfer-encoding")


class Wire(httpx2.AsyncBaseTransport):
    """Serves one session. Credentials are added here, so the SDK never holds them."""

    def __init__(
        self, session: aiohttp.ClientSession, url: str, headers: Mapping[str, str], secrets: list[str]
    ) -> None:
        self.server = http.server_of(url)
        self.secrets = secrets
        self.broken: RunError | None = None
        self.refusal: tuple[int, RunError] | None = None  # the last POST's status, if it was no success
        self.large_result: dict[str, Any] | None = None  # a tool's, with no secret in it
        self._session, self._headers = session, headers

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # the stream for messages that answer no call
        headers = {name: value for name, value in request.headers.items() if name not in _SET_BY_AIOHTTP}
        headers |= {name.lower(): value for name, value in self._headers.items()}
        try:
            response = await self._session.request(
                request.method,
                URL(str(request.url), encoded=True),
                data=await request.aread() or None,
                headers=headers,
                allow_redirects=False,
            )
            kept = [pair for pair in response.raw_headers if pair[0].lower() not in _UNDONE_BY_AIOHTTP]
            if response.status < 300:
                self.refusal = None if request.method == "POST" else self.refusal
                return httpx2.Response(response.status, headers=kept, stream=_Body(self, response))
            async with response:
                body = redact(await http.read_body(response, Code.TOOL_FAILED), self.secrets)
            error = status_error(self.server, response, body.decode(errors="replace"))
            if response.status < 400:  # the SDK would follow it
                raise error
        except (aiohttp.ClientError, ValueError, RunError) as fault:
            raise self.fail(fault, of_call=request.method == "POST") from None
        if request.method == "POST":
            self.refusal = response.status, error
        return httpx2.Response(response.status, headers=kept, content=body)

    async def lightened(self, message: bytes) -> bytes:
        """A message for the SDK, less the content of a large result."""
        if len(message) <= LARGE_BYTES:
            return message
        redacted = await off_loop(redact, message, self.secrets)
        try:
            value = await parsed(redacted)
        except ValueError as error:
            raise RunError(Code.TOOL_FAILED, f"the reply of {self.server} cannot be used: {error}") from None
        match value:
            case {"result": {"content": list()} as result}:
                self.large_result = result
                message = dumps(value | {"result": result | {"content": [], "structuredContent": {}}})
                if result.get("structuredContent") is not None:
                    return message  # it is the output as it stands, and so stays charged
        memory.charge(-await off_loop(size_when_parsed, redacted))
        return message

    def fail(self, fault: Exception, *, of_call: bool = True) -> httpx2.TransportError:
        if not isinstance(fault, RunError):
            fault = http.transport_error(Code.TOOL_FAILED, self.server, fault)
        # Failing to resume a reply does not show that the call had no effect.
        fault.had_no_effect &= of_call
        self.broken = self.broken or fault
        return httpx2.TransportError(str(fault))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, wire: Wire, response: aiohttp.ClientResponse) -> None:
        self._wire, self._response = wire, response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            if http.media_type(self._response) == "text/event-stream":
                async for one in self._events():
                    yield one
            else:
                body = await http.read_body(self._response, Code.TOOL_FAILED)
                message = await self._wire.lightened(body)
                memory.charge(-len(body))
                yield message
        except (aiohttp.ClientError, RunError) as fault:
            raise self._wire.fail(fault) from None

    async def _events(self) -> AsyncIterator[bytes]:
        parser, size = SseParser(), 0
        async for chunk in self._response.content.iter_any():
            if (size := size + len(chunk)) > http.MAX_REPLY_BYTES:
                raise http.too_large(Code.TOOL_FAILED)
            held = len(parser.partial)
            memory.charge(2 * len(chunk))  # an event is copied to get its data
            events = [await self._lightened(one) for one in parser.whole_events(chunk).split(END)]
            memory.charge(2 * (len(parser.partial) - held - len(chunk)))
            yield END.join(events)

    async def _lightened(self, event: bytes) -> bytes:
        if len(event) <= LARGE_BYTES or (message := await off_loop(data_of, event)) is None:
            return event
        if (light := await self._wire.lightened(message)) is message:
            return event
        fields = (line for line in event.split(b"\n") if not line.startswith(b"data:"))
        return b"\n".join([*fields, b"data: " + light])

    async def aclose(self) -> None:
        self._response.release()
