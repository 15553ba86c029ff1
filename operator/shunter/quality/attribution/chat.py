"""A judge behind any OpenAI-compatible server: a router, a gateway, or a model server itself."""

import asyncio
import re
from typing import Any

import aiohttp
import orjson

from shunter.models.http import EXCERPT, TRANSIENT_STATUSES, read_body, server_of, transport_error
from shunter.quality.attribution.judge import JudgeUnavailable, TooLong
from shunter.quality.attribution.prompts import REPLY_TOKENS, Question
from shunter.runtime.errors import FatalError
from shunter.spec.errors import Code, RunError

CALL_SECONDS = 300
RETRY_SECONDS = 0.5
THINKING_TOKENS = 4096

_TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length|too (long|many tokens)", re.I)


def in_full(given: str) -> str:
    url = given.strip() if "://" in given else f"http://{given.strip()}"
    if not re.fullmatch(r"https?://[^/?#@\s]+(/[^?#\s]*)?", url, re.I):
        raise FatalError("a server's URL must look like http://HOST:PORT, with no password or query")
    return url.rstrip("/")


def api_root(url: str) -> str:
    """People give a server with or without its scheme and its `/v1`."""
    url = in_full(url).removesuffix("/chat/completions")
    return url if url.count("/") > 2 else f"{url}/v1"


class HttpChat:
    def __init__(
        self, session: aiohttp.ClientSession, url: str, model: str | None, key: str | None = None
    ) -> None:
        """With no `model`, it is the only one that the server lists."""
        self._session, self._root, self.model = session, api_root(url), model
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._constrained = True
        self._reply_tokens = REPLY_TOKENS
        self.input_tokens = self.output_tokens = 0

    async def ask(self, question: Question) -> str:
        self.model = self.model or await self._sole_model()
        body = {"model": self.model, "messages": question.messages, "max_tokens": self._reply_tokens}
        if self._constrained:
            schema = {"name": "verdict", "schema": question.schema}
            form = {"temperature": 0, "response_format": {"type": "json_schema", "json_schema": schema}}
            status, raw = await self._send("/chat/completions", body | form)
            self._constrained = status not in (400, 422, 501) or _is_too_long(status, raw)
        if not self._constrained:
            status, raw = await self._send("/chat/completions", body)
        if _is_too_long(status, raw):
            raise TooLong
        if status != 200:
            raise self._refusal(status, raw)
        return self._text_of(raw)

    def _text_of(self, raw: bytes) -> str:
        try:
            reply = orjson.loads(raw)
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            self.input_tokens += int(usage.get("prompt_tokens") or 0)
            self.output_tokens += int(usage.get("completion_tokens") or 0)
            text = str(choice["message"].get("content") or "")
        except (ValueError, LookupError, TypeError, AttributeError):
            return ""
        thinking = not text.strip() or ("<think>" in text and "</think>" not in text)
        if thinking and choice.get("finish_reason") == "length":
            self._reply_tokens = THINKING_TOKENS  # it reasons first, and was stopped before it answered
            return ""
        return text

    async def _sole_model(self) -> str:
        status, raw = await self._send("/models")
        if status != 200:
            raise self._refusal(status, raw)
        try:
            names = [str(item["id"]) for item in orjson.loads(raw)["data"]]
        except (ValueError, LookupError, TypeError):
            names = []
        if len(names) != 1:
            listed = ", ".join(names[:20]) or "no model"
            raise JudgeUnavailable(f"{server_of(self._root)} lists {listed}; name one with --judge")
        return names[0]

    async def _send(self, path: str, body: dict[str, Any] | None = None) -> tuple[int, bytes]:
        status, raw = await self._send_once(path, body)
        if status in TRANSIENT_STATUSES:
            await asyncio.sleep(RETRY_SECONDS)
            return await self._send_once(path, body)
        return status, raw

    async def _send_once(self, path: str, body: dict[str, Any] | None) -> tuple[int, bytes]:
        try:
            async with (
                asyncio.timeout(CALL_SECONDS),
                self._session.request(
                    "POST" if body else "GET",
                    self._root + path,
                    json=body,
                    headers=self._headers,
                    allow_redirects=False,
                ) as reply,
            ):
                return reply.status, await read_body(reply, Code.BACKEND_FAILED)
        except (aiohttp.ClientError, ValueError) as error:
            cause = transport_error(Code.BACKEND_FAILED, server_of(self._root), error)
            raise JudgeUnavailable(str(cause)) from None
        except (TimeoutError, RunError) as error:
            raise JudgeUnavailable(str(error) or f"no answer within {CALL_SECONDS} s") from None

    def _refusal(self, status: int, raw: bytes) -> JudgeUnavailable:
        try:
            detail = str(orjson.loads(raw)["error"]["message"])
        except (ValueError, LookupError, TypeError):
            detail = raw[:EXCERPT].decode(errors="replace")
        return JudgeUnavailable(
            f"{server_of(self._root)} answered {status}: {' '.join(detail.split())[:EXCERPT]}"
        )


def _is_too_long(status: int, raw: bytes) -> bool:
    return status == 413 or (status in (400, 422) and bool(_TOO_LONG.search(raw.decode(errors="replace"))))
