"""A model and a tool that answer at once. Run with a port."""

import sys

from aiohttp import web

from benchmarks.durable.shape import WRITE_PATH
from benchmarks.overhead import backend
from benchmarks.overhead.shape import ANSWER


async def write(request: web.Request) -> web.Response:
    await request.read()
    return web.Response(text=ANSWER)


if __name__ == "__main__":
    backend.main(int(sys.argv[1]), backend.chat, web.post(WRITE_PATH, write))
