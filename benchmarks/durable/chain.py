"""The chains in LangGraph, checkpointed before each next step. Run with a port, the backend and the database.

Its state is one string, and two of its chains call with bare aiohttp, so that little but LangGraph is timed.
"""

import sys
import uuid
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, TypedDict

import aiohttp
import orjson
import uvloop
from aiohttp import web
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from pydantic import SecretStr

from benchmarks.durable.shape import STEPS, WRITE_PATH, run_path
from benchmarks.overhead.shape import CHAT_PATH, MODEL


class State(TypedDict):
    said: str


async def application(backend: str, database: str) -> web.Application:
    stack = AsyncExitStack()
    http = await stack.enter_async_context(aiohttp.ClientSession(backend))
    saver = await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(database))
    await saver.setup()

    async def model(state: State) -> State:
        body = {"model": MODEL, "messages": [{"role": "user", "content": state["said"]}]}
        async with http.post(CHAT_PATH, data=orjson.dumps(body)) as reply:
            return {"said": orjson.loads(await reply.read())["choices"][0]["message"]["content"]}

    chat_model = ChatOpenAI(model=MODEL, base_url=f"{backend}/v1", api_key=SecretStr("none"))

    async def chat(state: State) -> State:
        return {"said": (await chat_model.ainvoke(state["said"])).text}

    async def write(state: State) -> State:
        async with http.post(WRITE_PATH, data=orjson.dumps(state)) as reply:
            return {"said": await reply.text()}

    async def run(graph: Any, request: web.Request) -> web.Response:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        state = await graph.ainvoke(orjson.loads(await request.read())["inputs"], config, durability="sync")
        return web.Response(body=orjson.dumps({"outputs": state}))

    async def health(request: web.Request) -> web.Response:
        return web.Response()

    app = web.Application()
    app.on_cleanup.append(lambda _: stack.aclose())
    app.router.add_get("/health", health)
    for node in (model, write, chat):
        builder = StateGraph(State).add_sequence([(f"s{at}", node) for at in range(STEPS)])
        graph = builder.add_edge(START, "s0").compile(checkpointer=saver)
        app.router.add_post(run_path(node.__name__), partial(run, graph))
    return app


if __name__ == "__main__":
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(application(*sys.argv[2:4]), host="127.0.0.1", port=port, access_log=None, loop=loop)
