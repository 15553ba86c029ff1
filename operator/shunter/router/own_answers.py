"""Sends an answer of our own making, in the shape of the API that it was asked in, whole or streamed."""

from aiohttp import web

from shunter.models.completion import Completion
from shunter.router.app_call import AppCall
from shunter.router.replies import json_reply


class OwnAnswer:
    def __init__(self, call: AppCall, run: str, reply_id: str | None = None) -> None:
        self._call, self._writer = call, call.api.writer(call.request.body, run, reply_id)
        self._begun = self._has_answer = False

    async def token(self, text: str) -> None:
        opening, self._begun = b"" if self._begun else self._writer.opening(), True
        self._has_answer = True
        await self._call.sink.write(opening + self._writer.token(text))

    async def begin_again(self) -> None:
        """None of the APIs can take text back, so the answer follows as another paragraph."""
        await self.token("\n\n")
        self._has_answer = False

    async def finish(self, reply: Completion) -> web.StreamResponse:
        """Its text is not sent again if its tokens were."""
        if not self._call.request.streams:
            return json_reply(self._writer.whole(reply), headers=self._call.sink.headers)
        if not self._has_answer:
            await self.token(reply.text)
        return await self._call.sink.end(self._writer.closing(reply))
