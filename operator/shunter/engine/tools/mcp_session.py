"""Sessions with MCP servers, through the official SDK.

Each exchange has a session of its own, so no state on a server passes from one run to another. That costs no
handshake where the protocol is stateless. It runs in a task of its own, so that taking leave of a server
delays neither a result nor a cancellation.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp
import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from shunter import __version__
from shunter.engine.ports import McpCall
from shunter.engine.tools.mcp_results import Offer, complaint_of, offer_of, output_of
from shunter.engine.tools.mcp_wire import Wire
from shunter.models import http
from shunter.models.secrets import Secrets, redact
from shunter.runtime.fairness import off_loop
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.tools import Effect

IDEMPOTENCY_KEY = "shunter.dev/idempotency-key"
FIELDS_KEY = "shunter.dev/fields"
MAX_PAGES = 100
LEAVE_SECONDS = 2

# The SDK's logs quote replies, which may echo a credential. Each fault reaches the caller as a RunError.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)

T = TypeVar("T")


@dataclass(frozen=True)
class Listing:
    offers: Mapping[str, Offer]
    version: str
    discovered: types.DiscoverResult | None  # None if the server needs a handshake


class Sessions:
    def __init__(self, pooled: aiohttp.ClientSession, fresh: aiohttp.ClientSession, secrets: Secrets) -> None:
        self._pooled, self._fresh, self._secrets = pooled, fresh, secrets
        self._tasks: set[asyncio.Task[None]] = set()

    async def listing(self, call: McpCall) -> Listing:
        wire = self._wire(call, self._pooled)

        async def read(client: Client) -> Listing:
            offers = {tool.name: offer_of(tool, wire.secrets) for tool in await _tools(client, wire)}
            return Listing(offers, client.protocol_version, client.session.discover_result)

        try:
            return await self._exchange(call.url, wire, None, read)
        except Exception as error:  # noqa: BLE001 - the SDK raises groups of several libraries' errors
            raise _failure(error, wire, sent=False) from None

    async def use(self, call: McpCall, listing: Listing, offer: Offer) -> Any:
        wire, sent = self._wire(call, self._fresh if call.effect is Effect.WRITE else self._pooled), False
        meta: Any = {FIELDS_KEY: list(call.fields)} if call.fields else None
        if call.idempotency_key:  # not a header, since a session makes several requests
            meta = {**(meta or {}), IDEMPOTENCY_KEY: call.idempotency_key}

        async def send(client: Client) -> types.CallToolResult:
            nonlocal sent
            if offer.mirrors_headers:  # the SDK learns which from a listing in the same session
                await _tools(client, wire)
            sent = True
            # Unlike the client's, the session's method never sends a call again.
            return await client.session.call_tool(call.tool, dict(call.arguments), meta=meta)

        try:
            result = await self._exchange(call.url, wire, listing, send)
            if wire.large_result:
                result = await off_loop(types.CallToolResult.model_validate, wire.large_result)
        except Exception as error:  # noqa: BLE001 - as above
            failure = _failure(error, wire, sent=sent)
            if failure.code is Code.TOOL_FAILED and wire.refusal and wire.refusal[0] in (400, 404):
                failure.transient = True  # it has lost the session, or speaks another version by now
            raise failure from None
        if result.is_error:
            # A server says this of a crash halfway too, so it proves nothing about effects.
            doubt = ", and may have acted" if call.effect is Effect.WRITE else ""
            detail = await off_loop(lambda: _excerpt(complaint_of(result), wire))
            raise RunError(Code.TOOL_REJECTED, f'tool "{call.tool}" reported an error{doubt}: {detail}')
        return await output_of(result, offer, wire.secrets, vetted=bool(wire.large_result))

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=LEAVE_SECONDS)
        for task in self._tasks:
            task.cancel()

    def _wire(self, call: McpCall, session: aiohttp.ClientSession) -> Wire:
        values = [self._secrets(header.secret_key_ref) for header in call.secret_headers]
        headers = {h.name: h.prefix + value for h, value in zip(call.secret_headers, values, strict=True)}
        return Wire(session, call.url, headers, values)

    async def _exchange(
        self, url: str, wire: Wire, known: Listing | None, act: Callable[[Client], Awaitable[T]]
    ) -> T:
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        async def session() -> None:
            try:
                async with (
                    httpx2.AsyncClient(transport=wire, timeout=None, trust_env=False) as carrier,
                    _client(url, carrier, known) as client,
                ):
                    result = await act(client)
                    if not outcome.done():
                        outcome.set_result(result)
            except Exception as error:  # noqa: BLE001 - it is handed to the caller
                if not outcome.done():
                    outcome.set_exception(error)

        task = asyncio.create_task(session())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        try:
            return await outcome
        except asyncio.CancelledError:
            task.cancel()
            raise


def _client(url: str, carrier: httpx2.AsyncClient, known: Listing | None) -> Client:
    return Client(
        streamable_http_client(url, http_client=carrier, max_sse_event_size=None),
        mode="auto" if known is None else known.version if known.discovered else "legacy",
        prior_discover=known.discovered if known else None,
        client_info=types.Implementation(name="shunter", version=__version__),
        validate_tool_results=False,  # a projected result lacks fields that the tool's schema requires
        cache=None,
    )


async def _tools(client: Client, wire: Wire) -> list[types.Tool]:
    tools, cursor = list[types.Tool](), None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise RunError(Code.TOOL_FAILED, f"{wire.server} lists its tools on more than {MAX_PAGES} pages")


def _failure(error: BaseException, wire: Wire, *, sent: bool) -> RunError:
    """`sent` is whether the tool's call may have left."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    code, said = (error.code, _excerpt(error.message, wire)) if isinstance(error, MCPError) else (None, "")
    if isinstance(error, RunError):
        failure = error
    elif wire.broken:
        failure = wire.broken
    elif sent and code == types.INVALID_PARAMS:
        failure = RunError(Code.TOOL_REJECTED, f"{wire.server} answered: {said}", had_no_effect=True)
    elif wire.refusal:
        # A status speaks of the protocol or the credentials here, not of the tool's arguments.
        status, failure = wire.refusal
        failure.code = Code.TOOL_FAILED
        failure.had_no_effect |= status == 404
    elif code == types.CONNECTION_CLOSED:
        failure = RunError(Code.TOOL_FAILED, f"{wire.server} gave no result: {said}", transient=True)
    elif code is not None:
        failure = RunError(Code.TOOL_FAILED, f"{wire.server} answered with error {code}: {said}")
    else:  # its text may quote the reply
        message = f"{wire.server} gave neither a result nor an error of MCP ({type(error).__name__})"
        failure = RunError(Code.TOOL_FAILED, message)
    failure.had_no_effect |= not sent
    return failure


def _excerpt(text: str, wire: Wire) -> str:
    return " ".join(redact(text.encode(), wire.secrets).decode()[: 4 * http.EXCERPT].split())[: http.EXCERPT]
