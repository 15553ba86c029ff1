"""Model servers that give one scripted reply, whole or as a stream."""

import json
from dataclasses import dataclass, field

from aiohttp import web

USAGE = {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 150}


@dataclass(frozen=True)
class Says:
    """A reply of 200 in the API's shape. `pieces` are the deltas of its content."""

    pieces: tuple = ("yes",)
    finish: str = "stop"
    fields: dict = field(default_factory=dict)  # of the message, besides its content
    usage: dict = field(default_factory=lambda: USAGE)

    def reply(self, streamed):
        if not streamed:
            message = {"role": "assistant", "content": self._whole_content(), **self.fields}
            choice = {"index": 0, "message": message, "finish_reason": self.finish}
            return web.json_response({"choices": [choice], "usage": self.usage})
        deltas = [{"role": "assistant"}, self.fields, *({"content": piece} for piece in self.pieces)]
        frames = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        frames.append({"choices": [{"index": 0, "delta": {}, "finish_reason": self.finish}]})
        return _stream(*frames, {"choices": [], "usage": self.usage}, "[DONE]")

    def _whole_content(self):
        if any(isinstance(piece, list) for piece in self.pieces):
            return [part for piece in self.pieces for part in piece]
        return "".join(self.pieces) if self.pieces else None


@dataclass(frozen=True)
class Refuses:
    status: int
    error: object = field(default_factory=lambda: {"error": {"message": "not now"}})
    headers: dict = field(default_factory=dict)

    def reply(self, streamed):
        return web.json_response(self.error, status=self.status, headers=self.headers)


@dataclass(frozen=True)
class Inside200:
    """Something that is no answer, under status 200. In a stream it follows a chunk with no token."""

    document: object

    def reply(self, streamed):
        if streamed:
            return _stream({"choices": [{"index": 0, "delta": {"role": "assistant"}}]}, self.document)
        if isinstance(self.document, str):
            return web.Response(text=self.document, content_type="text/html")
        return web.json_response(self.document)


def _stream(*frames):
    lines = (frame if isinstance(frame, str) else json.dumps(frame) for frame in frames)
    return web.Response(text="".join(f"data: {line}\n\n" for line in lines), content_type="text/event-stream")


class Server:
    """Gives its replies in order, and then repeats the last."""

    def __init__(self, *script, streamed):
        self.script, self.streamed, self.requests = script, streamed, []

    def app(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._chat)
        return app

    async def _chat(self, request):
        self.requests.append(await request.json())
        return self.script[min(len(self.requests), len(self.script)) - 1].reply(self.streamed)
