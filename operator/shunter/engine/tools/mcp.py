"""Tools of MCP servers. The SDK is optional and slow to import, so it is loaded when first needed.

A call is sent at most once, and only if the server's listing shows that the tool takes those arguments.
"""

import asyncio
import importlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import aiohttp

from shunter.engine.ports import McpCall, ToolDescription
from shunter.models import http
from shunter.models.secrets import Secrets
from shunter.runtime.fairness import off_loop
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.problems import suggestion

if TYPE_CHECKING:
    from shunter.engine.tools.mcp_results import Offer
    from shunter.engine.tools.mcp_session import Listing, Sessions

LISTING_SECONDS = 60.0
MAX_SERVERS = 256


@dataclass
class _Known:
    """What one server has said to one set of credentials."""

    listing: "Listing | None" = None
    listed_at: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class McpClient:
    def __init__(
        self,
        pooled: aiohttp.ClientSession,
        fresh: aiohttp.ClientSession,
        secrets: Secrets,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._pooled, self._fresh, self._secrets, self._clock = pooled, fresh, secrets, clock
        self._sessions: Sessions | None = None
        self._known: dict[tuple[Any, ...], _Known] = {}

    async def use(self, call: McpCall) -> Any:
        listing, offer = await self._find(call, call.arguments)
        if violation := await off_loop(offer.violation, call.arguments):
            message = f'the arguments break the parameters of tool "{call.tool}": {violation}'
            raise RunError(Code.TOOL_REJECTED, message, had_no_effect=True)
        try:
            return await (await self._loaded()).use(call, listing, offer)
        except RunError as error:
            if error.code is Code.TOOL_FAILED:  # the server may have been replaced
                self._known_of(call).listing = None
            raise

    async def describe(self, call: McpCall) -> ToolDescription:
        _, offer = await self._find(call)
        return offer.described

    async def close(self) -> None:
        if self._sessions:
            await self._sessions.close()

    async def _find(
        self, call: McpCall, arguments: Mapping[str, Any] | None = None
    ) -> "tuple[Listing, Offer]":
        """A remembered listing is never the reason to refuse a call: the server is asked again first."""
        sessions, known, asked_at = await self._loaded(), self._known_of(call), self._clock()
        listing = known.listing if asked_at - known.listed_at < LISTING_SECONDS else None
        offer = listing.offers.get(call.tool) if listing else None
        violation = await off_loop(offer.violation, arguments) if offer and arguments is not None else None
        if listing is None or offer is None or violation:
            passed_over = known.listing
            async with known.lock:  # calls that arrive together share one listing
                if known.listing is None or known.listing is passed_over:
                    known.listing, known.listed_at = await sessions.listing(call), self._clock()
                listing = known.listing
        if call.tool not in listing.offers:
            hint = suggestion(call.tool, listing.offers)
            message = f'{http.server_of(call.url)} has no tool "{call.tool}"{hint}'
            raise RunError(Code.TOOL_FAILED, message, had_no_effect=True)
        return listing, listing.offers[call.tool]

    def _known_of(self, call: McpCall) -> _Known:
        key = call.url, *((h.name, h.prefix, self._secrets(h.secret_key_ref)) for h in call.secret_headers)
        if key not in self._known and len(self._known) >= MAX_SERVERS:
            del self._known[next(iter(self._known))]
        return self._known.setdefault(key, _Known())

    async def _loaded(self) -> "Sessions":
        if self._sessions is None:
            try:
                module = await asyncio.to_thread(importlib.import_module, "shunter.engine.tools.mcp_session")
            except ImportError as error:
                message = f"MCP tools need the mcp extra: pip install 'shunter[mcp]' ({error})"
                raise RunError(Code.TOOL_FAILED, message, had_no_effect=True) from None
            self._sessions = self._sessions or module.Sessions(self._pooled, self._fresh, self._secrets)
        return self._sessions
