"""Model servers that give one scripted reply, whole or as a stream."""

import json
from dataclasses import dataclass, field

from aiohttp import web

USAGE = {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 150}
OPENINGS = {  # what a stream sends before its first token, by the last word of the API's path
    "completions": {"choices": [{"index": 0, "delta": {"role": "assistant"}}]},
    "responses": {"type": "response.created", "response": {"status": "in_progress", "output": []}},
    "messages": {"type": "message_start", "message": {"content": []}},
}


@dataclass(frozen=True)
class Says:
    """A reply of 200 in the API's shape. `pieces` are the deltas of its content."""

    pieces: tuple = ("yes",)
    finish: str = "stop"
    fields: dict = field(default_factory=dict)  # of the message, besides its content
    usage: dict = field(default_factory=lambda: USAGE)

    def reply(self, streamed, api):
        return getattr(self, f"_as_{api}")(streamed)

    def _as_responses(self, streamed):
        text, usage = "".join(self.pieces), self.usage
        items = [{"type": "message", "content": [{"type": "output_text", "text": text}]}] if text else []
        reason = {"stop": None, "tool_calls": None, "length": "max_output_tokens"}.get(
            self.finish, self.finish
        )
        response = {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": items,
            "usage": {
                name.replace("prompt", "input").replace("completion", "output"): usage[name] for name in usage
            },
        }
        deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in self.pieces]
        last = {"type": f"response.{response['status']}", "response": response}
        return _stream(OPENINGS["responses"], *deltas, last) if streamed else web.json_response(response)

    def _as_messages(self, streamed):
        cached = self.usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
        usage = {"input_tokens": 100 - cached, "cache_read_input_tokens": cached, "output_tokens": 50}
        reasons = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
        ending = {"stop_reason": reasons.get(self.finish, self.finish)}
        if not streamed:
            content = [{"type": "text", "text": piece} for piece in self.pieces]
            return web.json_response({"type": "message", "content": content, "usage": usage, **ending})
        deltas = [{"type": "text_delta", "text": piece} for piece in self.pieces]
        return _stream(
            {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 50}},
            {"type": "message_stop"},
        )

    def _as_completions(self, streamed):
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

    def reply(self, streamed, api):
        return web.json_response(self.error, status=self.status, headers=self.headers)


@dataclass(frozen=True)
class Inside200:
    """Something that is no answer, under status 200. In a stream it follows a chunk with no token."""

    document: object

    def reply(self, streamed, api):
        if streamed:
            return _stream(OPENINGS[api], self.document)
        if isinstance(self.document, str):
            return web.Response(text=self.document, content_type="text/html")
        return web.json_response(self.document)


def _stream(*frames):
    return web.Response(text="".join(map(_event, frames)), content_type="text/event-stream")


def _event(frame):
    if isinstance(frame, str):
        return f"data: {frame}\n\n"
    return (f"event: {frame['type']}\n" if "type" in frame else "") + f"data: {json.dumps(frame)}\n\n"


class Server:
    """Gives its replies in order, and then repeats the last."""

    def __init__(self, *script, streamed):
        self.script, self.streamed, self.requests = script, streamed, []

    def app(self):
        app = web.Application()
        for path in ("chat/completions", "responses", "messages"):
            app.router.add_post(f"/v1/{path}", self._answer)
        return app

    async def _answer(self, request):
        self.requests.append(await request.json())
        said = self.script[min(len(self.requests), len(self.script)) - 1]
        return said.reply(self.streamed, request.path.rpartition("/")[2])
