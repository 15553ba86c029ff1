"""The replies that a suite gives in place of HTTP tools: as the engine's port, or served for a router."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from aiohttp import web

from shunter.engine.ports import McpCall, ToolCall, ToolDescription, Tools
from shunter.spec import data
from shunter.spec.errors import Code, RunError


@dataclass(frozen=True)
class StandIns:
    """It answers every HTTP call, whatever its host and method. MCP calls go to `real`."""

    replies: Mapping[str, Any]  # by path and query
    real: Tools

    async def call(self, call: ToolCall) -> Any:
        url = urlsplit(call.url)
        if (target := unquote(url.path + (url.query and f"?{url.query}"))) not in self.replies:
            raise RunError(Code.TOOL_FAILED, _absent(target), had_no_effect=True)
        return self.replies[target]

    async def use(self, call: McpCall) -> Any:
        return await self.real.use(call)

    async def describe(self, call: McpCall) -> ToolDescription:
        return await self.real.describe(call)


def stand_in_app(replies: Mapping[str, Any]) -> web.Application:
    async def answer(request: web.Request) -> web.Response:
        if (target := unquote(request.raw_path)) not in replies:
            return web.Response(status=404, text=_absent(target))
        return web.Response(body=data.dumps(replies[target]), content_type="application/json")

    app = web.Application()
    app.router.add_route("*", r"/{path:[\s\S]*}", answer)
    return app


def _absent(target: str) -> str:
    return f"the suite has no reply for {target[:200]}"
