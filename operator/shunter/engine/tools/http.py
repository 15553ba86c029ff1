"""Calls to HTTP tools. Each call is sent at most once: only the engine decides to repeat one."""

import re
from contextlib import suppress
from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from shunter.engine.ports import McpCall, ToolCall, ToolDescription
from shunter.engine.tools.errors import status_error
from shunter.engine.tools.mcp import McpClient
from shunter.models import http
from shunter.models.secrets import Secrets, redact
from shunter.runtime import memory
from shunter.runtime.fairness import off_loop
from shunter.runtime.text import decode
from shunter.spec.data import loads, parsed
from shunter.spec.errors import Code
from shunter.spec.kinds.tools import Effect

_OPENS_JSON = re.compile(rb"[\s\x80-\xff]{0,4096}[{\[]")  # after white space or a byte order mark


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
                body = await http.read_body(response, Code.TOOL_FAILED)
        except (aiohttp.ClientError, ValueError) as error:
            raise http.transport_error(Code.TOOL_FAILED, server, error) from None
        body = await off_loop(redact, body, values) if values else body
        if not 200 <= response.status < 300:
            raise status_error(server, response, _text_of(body[: 16 * http.EXCERPT]))
        if "json" in response.content_type or _OPENS_JSON.match(
            body
        ):  # the text 1e5 is not the number 100000
            with suppress(ValueError):
                value = await parsed(body)
                memory.charge(-len(body))
                return value
            with suppress(ValueError):  # it may only have a byte that is not UTF-8
                return await off_loop(lambda: loads(_text_of(body).encode()))
        return await off_loop(_text_of, body)


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp silently resends a GET, PUT or DELETE whose connection broke, if it sees its own error."""
    try:
        return await send(request)
    except aiohttp.ClientError as error:
        raise http.transport_error(Code.TOOL_FAILED, http.server_of(str(request.url)), error) from None


def _text_of(body: bytes) -> str:
    return decode(body, "utf-8").text
