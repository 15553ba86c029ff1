"""The floors: a bare aiohttp proxy and a bare asyncio graph. Run with a port and the backend's address.

They check nothing, retry nothing and record nothing. The proxy parses a request only to see if it streams.
"""

import asyncio
import sys

import aiohttp
import orjson
import uvloop
from aiohttp import web

from benchmarks.overhead.shape import (
    CHAT_PATH,
    GRAPH,
    LAST,
    MESSAGES_PATH,
    MODEL,
    RESPONSES_PATH,
    RUN_PATH,
    prompt,
)

_JSON = {"Content-Type": "application/json"}


async def application(backend: str) -> web.Application:
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    url = backend + CHAT_PATH

    async def proxy(request: web.Request) -> web.StreamResponse:
        raw = await request.read()
        streams = orjson.loads(raw).get("stream")
        async with session.post(backend + request.path, data=raw, headers=_JSON) as reply:
            if not streams:
                return web.Response(body=await reply.read(), headers=_JSON)
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    async def step(name: str, question: str, parents: list[asyncio.Task[str]]) -> str:
        text = prompt(name, question, [await parent for parent in parents])
        body = orjson.dumps({"model": MODEL, "messages": [{"role": "user", "content": text}]})
        async with session.post(url, data=body, headers=_JSON) as reply:
            return str(orjson.loads(await reply.read())["choices"][0]["message"]["content"])

    async def graph(request: web.Request) -> web.Response:
        question = orjson.loads(await request.read())["inputs"]["question"]
        tasks: dict[str, asyncio.Task[str]] = {}
        for name, parents in GRAPH.items():
            tasks[name] = asyncio.create_task(step(name, question, [tasks[parent] for parent in parents]))
        return web.Response(body=orjson.dumps({"outputs": {LAST: await tasks[LAST]}}), headers=_JSON)

    app = web.Application()
    app.add_routes([web.post(path, proxy) for path in (CHAT_PATH, RESPONSES_PATH, MESSAGES_PATH)])
    app.add_routes([web.post(RUN_PATH, graph)])
    return app


if __name__ == "__main__":
    loop = uvloop.new_event_loop()
    web.run_app(application(sys.argv[2]), host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=loop)
