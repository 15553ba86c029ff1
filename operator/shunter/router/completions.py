"""An answer of our own making, in the shape of a chat completion, whole or streamed."""

import time
from typing import Any

from aiohttp import web

from shunter.router.forwarding import AppCall
from shunter.router.replies import json_reply
from shunter.router.sink import DONE, event


class Completions:
    def __init__(self, call: AppCall, run: str) -> None:
        self._call = call
        self._envelope = {"id": f"chatcmpl-{run}", "created": int(time.time()), "model": call.body["model"]}
        self._begun = False

    async def token(self, text: str) -> None:
        delta = {"content": text} if self._begun else {"role": "assistant", "content": text}
        self._begun = True
        await self._call.sink.write(self._chunk([{"index": 0, "delta": delta, "finish_reason": None}]))

    async def finish(self, text: str, tokens: tuple[int, int], *, truncated: bool) -> web.StreamResponse:
        """`text` is the whole answer. It is not sent again if its tokens were."""
        call, reason = self._call, "length" if truncated else "stop"
        usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
        if not call.streams:
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": reason}
            body = self._envelope | {"object": "chat.completion", "choices": [choice], "usage": usage}
            return json_reply(body, headers=call.sink.headers)
        if not self._begun:
            await self.token(text)
        last = self._chunk([{"index": 0, "delta": {}, "finish_reason": reason}])
        options = call.body.get("stream_options")
        counted = (
            self._chunk([], usage=usage)
            if isinstance(options, dict) and options.get("include_usage")
            else b""
        )
        return await call.sink.end(last + counted + DONE)

    def _chunk(self, choices: list[Any], **more: Any) -> bytes:
        return event(self._envelope | {"object": "chat.completion.chunk", "choices": choices} | more)
