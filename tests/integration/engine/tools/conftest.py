import asyncio
from typing import Annotated, Any

import pytest
from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from tests.support.mcp import serving_mcp


class Shop(MCPServer):
    """Lists its tools three to a page. `ran` has each call that reached a tool."""

    async def _handle_list_tools(self, ctx, params):
        tools = (await super()._handle_list_tools(ctx, params)).tools
        at = int(params.cursor or 0) if params else 0
        return types.ListToolsResult(
            tools=tools[at : at + 3], next_cursor=str(at + 3) if tools[at + 3 :] else None
        )


def a_shop():
    shop = Shop("shop", log_level="CRITICAL")
    shop.ran, shop.release = [], asyncio.Event()

    @shop.tool()
    async def stock(sku: str, ctx: Context) -> dict[str, Any]:
        """Units in stock."""
        shop.ran.append(sku)
        if sku == "gone":
            raise ToolError("no such product")
        if sku == "odd":
            raise MCPError(types.INVALID_PARAMS, "that is no SKU")
        return {"units": 3, "price": 9, "asked": (ctx.request_context.meta or {}).get("shunter.dev/fields")}

    @shop.tool()
    async def count(to: int) -> list[int]:
        return list(range(to))

    @shop.tool(structured_output=False)
    async def say(text: str, times: int = 1):
        return text * times

    @shop.tool(structured_output=False)
    async def photo():
        return ["a wagon", types.ImageContent(data="AAAA", mime_type="image/png")]

    @shop.tool()
    async def whoami(fail: bool, ctx: Context) -> str:
        token = ctx.request_context.request.headers["authorization"]
        if fail:
            raise ToolError(f"{token} is not allowed")
        return token

    @shop.tool()
    async def hold() -> str:
        shop.ran.append("hold")
        try:
            await shop.release.wait()
        except asyncio.CancelledError:
            shop.ran.append("cancelled")
            raise
        shop.ran.append("finished")
        return "done"

    @shop.tool()
    async def depot(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    return shop


@pytest.fixture(params=["stateless", "handshake"])
async def shop(request):
    """The front of a real server, in each era of the protocol; `.server` is the server."""
    server = a_shop()
    async with serving_mcp(server, handshake_only=request.param == "handshake") as front:
        front.server = server
        yield front
        server.release.set()
