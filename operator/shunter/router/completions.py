"""An answer of our own making, in the shape of a chat completion, whole or streamed."""

import time
from typing import Any

from aiohttp import web

from shunter.models.protocols.chat import DONE
from shunter.models.sse import event
from shunter.router.replies import json_reply
from shunter.router.sink import HttpSink


class Completions:
    def __init__(self, body: dict[str, Any], sink: HttpSink, run: str) -> None:
        self._body, self._sink = body, sink
        self._envelope = {"id": f"chatcmpl-{run}", "created": int(time.time()), "model": body["model"]}
        self._begun = False

    async def token(self, text: str) -> None:
        delta = {"content": text} if self._begun else {"role": "assistant", "content": text}
        self._begun = True
        await self._sink.write(self._chunk([{"index": 0, "delta": delta, "finish_reason": None}]))

    async def finish(self, text: str, tokens: tuple[int, int], *, truncated: bool) -> web.StreamResponse:
        """`text` is the whole answer. It is not sent again if its tokens were."""
        reason = "length" if truncated else "stop"
        usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
        if self._body.get("stream") is not True:
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": reason}
            body = self._envelope | {"object": "chat.completion", "choices": [choice], "usage": usage}
            return json_reply(body, headers=self._sink.headers)
        if not self._begun:
            await self.token(text)
        last = self._chunk([{"index": 0, "delta": {}, "finish_reason": reason}])
        options = self._body.get("stream_options")
        counted = (
            self._chunk([], usage=usage)
            if isinstance(options, dict) and options.get("include_usage")
            else b""
        )
        return await self._sink.end(last + counted + DONE)

    def _chunk(self, choices: list[Any], **more: Any) -> bytes:
        return event(self._envelope | {"object": "chat.completion.chunk", "choices": choices} | more)
