"""Carries the MCP SDK's requests over Shunter's own connections, so the rules for HTTP tools hold for them.

The SDK turns most faults into a few errors of its own, so the real cause is kept here.
"""

from collections.abc import AsyncIterator, Mapping

import aiohttp
import httpx2
from yarl import URL

from shunter.engine.tools.errors import status_error
from shunter.models import http
from shunter.models.secrets import redact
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
        size = 0
        try:
            async for chunk in self._response.content.iter_any():
                if (size := size + len(chunk)) > http.MAX_REPLY_BYTES:
                    raise self._wire.fail(http.too_large(Code.TOOL_FAILED))
                yield chunk
        except aiohttp.ClientError as fault:
            raise self._wire.fail(fault) from None

    async def aclose(self) -> None:
        self._response.release()
