"""A model server that answers at once, and a collector that only counts. Run with a port."""

import asyncio
import sys
from collections import Counter
from functools import partial
from typing import Any

import orjson
import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler

from benchmarks.overhead.shape import ANSWER, CHAT_PATH, CHUNK_SECONDS, CHUNKS, MODEL, PACED
from shunter.models.completion import Completion
from shunter.models.protocols.conversation import ConversationApi
from shunter.models.protocols.messages import MESSAGES
from shunter.models.protocols.responses import RESPONSES
from shunter.spec.formats.batch import BATCHES_PATH

_USAGE = {"prompt_tokens": 20, "completion_tokens": 7, "total_tokens": 27}
SSE = {"Content-Type": "text/event-stream"}


def _document(kind: str, choices: list[dict[str, Any]], **more: Any) -> bytes:
    return orjson.dumps(
        {"id": "chatcmpl-1", "object": kind, "created": 1, "model": MODEL, "choices": choices, **more}
    )


def token_event(text: str, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": finish}
    return b"data: " + _document("chat.completion.chunk", [choice]) + b"\n\n"


_MESSAGE = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
WHOLE = _document("chat.completion", [_MESSAGE], usage=_USAGE)
_TOKENS = [token_event(f" w{at}") for at in range(CHUNKS - 1)]  # LiteLLM ends a stream that repeats itself
END = token_event(ANSWER, "stop") + b"data: %b\n\ndata: [DONE]\n\n" % _document(
    "chat.completion.chunk", [], usage=_USAGE
)

served = Counter[str]()


async def chat(request: web.Request) -> web.StreamResponse:
    body = orjson.loads(await request.read())
    served["calls"] += 1
    if not body.get("stream"):
        return web.Response(body=WHOLE, content_type="application/json")
    if body["messages"][-1]["content"] != PACED:
        return web.Response(body=END, headers=SSE)
    return await _paced([*_TOKENS, END], request)


async def _paced(chunks: list[bytes], request: web.Request) -> web.StreamResponse:
    await request.read()
    response = web.StreamResponse(headers=SSE)
    await response.prepare(request)
    for chunk in chunks[:-1]:
        await response.write(chunk)
        await asyncio.sleep(CHUNK_SECONDS)
    await response.write(chunks[-1])
    return response


def _chunks(api: ConversationApi) -> list[bytes]:
    writer, words = api.writer({"model": MODEL}, "1"), [f" w{at}" for at in range(CHUNKS - 1)]
    first = writer.opening() + writer.token(words[0])
    tokens = [writer.token(word) for word in words[1:]]
    return [first, *tokens, writer.token(ANSWER) + writer.closing(Completion("".join(words) + ANSWER, 20, 7))]


async def collect(request: web.Request) -> web.Response:
    served["trajectories"] += (await request.read()).count(b'"steps":[')
    return web.json_response({})


async def counts(request: web.Request) -> web.Response:
    return web.json_response(served)


def main(port: int, model: Handler = chat, *more: web.RouteDef) -> None:
    app = web.Application(client_max_size=64 << 20)
    app.add_routes([web.post(CHAT_PATH, model), web.post(BATCHES_PATH, collect), web.get("/health", counts)])
    app.add_routes(web.post(f"/v1{api.path}", partial(_paced, _chunks(api))) for api in (RESPONSES, MESSAGES))
    app.add_routes(more)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    main(int(sys.argv[1]))
