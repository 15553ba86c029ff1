"""The heavy callers' model and tool, and the collector. Run with a port."""

import os
import sys
from contextlib import suppress
from functools import cache

import orjson
from aiohttp import web

from benchmarks.isolation.kinds import ROWS_PATH, rows
from benchmarks.overhead import backend

_WRITE_BYTES = 64 * 1024

_rows = cache(rows)


async def chat(request: web.Request) -> web.StreamResponse:
    """The prompt of a stream is its size in bytes, and how many characters each token has."""
    body = orjson.loads(await request.read())
    if not body.get("stream"):
        return web.Response(body=backend.WHOLE, content_type="application/json")
    size, width = map(int, body["messages"][-1]["content"].split())
    token = backend.token_event(" ".ljust(width, "w"))
    left, at_once = size // len(token), _WRITE_BYTES // len(token)
    response = web.StreamResponse(headers=backend.SSE)
    with suppress(ConnectionError):
        await response.prepare(request)
        for sent in range(0, left, at_once):
            await response.write(token * min(at_once, left - sent))
        await response.write(backend.END)
    return response


async def tool(request: web.Request) -> web.Response:
    return web.Response(body=_rows(int(request.query["size"])), content_type="application/json")


if __name__ == "__main__":
    os.nice(10)  # on few cores, the router and the light caller go first
    backend.main(int(sys.argv[1]), chat, web.get(ROWS_PATH, tool))
