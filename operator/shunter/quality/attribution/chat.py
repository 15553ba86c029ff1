"""A judge behind any OpenAI-compatible server: a router, a gateway, or a model server itself."""

import aiohttp

from shunter.client.connection import in_full
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.models.direct import DirectModel
from shunter.models.errors import ServerError, is_refusal
from shunter.models.http import server_of
from shunter.quality.attribution.judge import JudgeUnavailable, Refused, TooLong
from shunter.quality.attribution.prompts import REPLY_TOKENS, Question
from shunter.runtime.errors import FatalError
from shunter.spec.errors import Code, RunError

THINKING_TOKENS = 4096


def api_root(url: str) -> str:
    """People give a server with or without its scheme and its `/v1`."""
    try:
        url = in_full(url).removesuffix("/chat/completions")
    except ValueError as error:
        raise FatalError(str(error)) from None
    return url if url.count("/") > 2 else f"{url}/v1"


class HttpChat:
    def __init__(
        self, session: aiohttp.ClientSession, url: str, model: str | None, key: str | None = None
    ) -> None:
        """With no `model`, it is the only one that the server lists."""
        self._root, self.model = api_root(url), model
        self.server = DirectModel(session, self._root, key)
        self._constrained, self._has_answered = True, False
        self._reply_tokens = REPLY_TOKENS

    async def ask(self, question: Question) -> str:
        try:
            reply = await self._ask(question)
        except RunError as error:
            if error.code is Code.CONTEXT_LENGTH_EXCEEDED or getattr(error, "status", None) == 413:
                raise TooLong from None
            if not is_refusal(error.code, str(error)):
                raise JudgeUnavailable(str(error)) from None
            await self._require_answers()
            raise Refused(str(error)) from None
        self._has_answered = True
        if reply.truncated and not reply.text.strip():
            self._reply_tokens = THINKING_TOKENS  # it reasons first, and was stopped before it answered
        return reply.text

    async def _ask(self, question: Question) -> Completion:
        self.model = self.model or await self._sole_model()
        body = {"messages": question.messages, "max_tokens": self._reply_tokens}
        if self._constrained:
            schema = {"name": "verdict", "schema": question.schema}
            form = {"temperature": 0, "response_format": {"type": "json_schema", "json_schema": schema}}
            try:
                return await self.server.ask(self.model, ModelRequest(body | form, form.keys()))
            except ServerError as error:  # a server that cannot follow a schema seldom says just that
                if error.code is not Code.BACKEND_FAILED or error.status not in (400, 422, 501):
                    raise
        reply = await self.server.ask(self.model, ModelRequest(body))
        self._constrained = False  # only now is it known that the schema was at fault, and not the log
        return reply

    async def _require_answers(self) -> None:
        """A greeting tells a server that refuses one log from one that refuses everything."""
        if not self._has_answered:
            body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": self._reply_tokens}
            try:
                await self.server.ask(self.model or "", ModelRequest(body))
            except RunError as error:
                raise JudgeUnavailable(f"even a greeting is refused: {error}") from None
            self._has_answered = True

    async def _sole_model(self) -> str:
        if len(names := await self.server.models()) != 1:
            listed = ", ".join(names[:20]) or "no model"
            raise JudgeUnavailable(f"{server_of(self._root)} lists {listed}; name one with --judge")
        return names[0]
