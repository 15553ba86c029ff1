"""Calls to HTTP tools. Each call is sent at most once: only the engine decides to repeat one."""

from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from shunter.engine.ports import McpCall, ToolCall, ToolDescription
from shunter.engine.tools.errors import status_error
from shunter.engine.tools.mcp import McpClient
from shunter.models import http
from shunter.models.secrets import Secrets, redact
from shunter.spec.data import loads
from shunter.spec.errors import Code
from shunter.spec.kinds.tools import Effect


class ToolClient:
    def __init__(self, pooled: aiohttp.ClientSession, fresh: aiohttp.ClientSession, secrets: Secrets) -> None:
        """A call that cannot be repeated uses `fresh`, since a reused connection may already be closed."""
        self._pooled = pooled
        self._fresh = fresh
        self._secrets = secrets
        self._mcp = McpClient(pooled, fresh, secrets)

    async def use(self, call: McpCall) -> Any:
        return await self._mcp.use(call)

    async def describe(self, call: McpCall) -> ToolDescription:
        return await self._mcp.describe(call)

    async def close(self) -> None:
        await self._mcp.close()

    async def call(self, call: ToolCall) -> Any:
        values = [self._secrets(header.secret_key_ref) for header in call.secret_headers]
        headers = CIMultiDict({} if call.body is None else {"Content-Type": "application/json"})
        headers.update(call.headers)
        headers.update(
            {h.name: h.prefix + value for h, value in zip(call.secret_headers, values, strict=True)}
        )
        server = http.server_of(call.url)
        try:
            async with (self._fresh if call.effect is Effect.WRITE else self._pooled).request(
                call.method,
                URL(call.url, encoded=True),
                data=call.body,
                headers=headers,
                allow_redirects=False,
                middlewares=(_send_once,),
            ) as response:
                body = redact(await http.read_body(response, Code.TOOL_FAILED), values)
        except (aiohttp.ClientError, ValueError) as error:
            raise http.transport_error(Code.TOOL_FAILED, server, error) from None
        text = _decode(body, response.charset)
        if not 200 <= response.status < 300:
            raise status_error(server, response, text)
        if "json" not in response.content_type and not text.lstrip().startswith(("{", "[")):
            return text  # the text 1e5 is not the number 100000
        try:
            return loads(text.encode())
        except ValueError:
            return text


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp silently resends a GET, PUT or DELETE whose connection broke, if it sees its own error."""
    try:
        return await send(request)
    except aiohttp.ClientError as error:
        raise http.transport_error(Code.TOOL_FAILED, http.server_of(str(request.url)), error) from None


def _decode(body: bytes, charset: str | None) -> str:
    try:
        return body.decode(charset or "utf-8-sig", errors="replace")
    except LookupError:
        return body.decode(errors="replace")
