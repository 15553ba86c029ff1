"""Chat completions from an OpenAI-compatible server. A reply that was cut off is an error."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson

from shunter.engine.ports import Completion, ToolUse
from shunter.models import http
from shunter.models.secrets import Secrets, redact
from shunter.models.sse import SseParser
from shunter.spec.data import dumps
from shunter.spec.errors import MID_ANSWER, Code, RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.graph.templates import as_text
from shunter.spec.kinds.duration import seconds

_FAILED = Code.BACKEND_FAILED
_STREAMING = {"stream": True, "stream_options": {"include_usage": True}}
_OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum model length|max_model_len", re.I)
# A server with no reasoning parser leaves the reasoning at the start of the content.
# Some chat templates write the opening tag themselves.
_THINKING = re.compile(r"\A(\s*<think>.*?(</think>\s*|\Z)|.*?</think>\n\s*)", re.S)


class ModelClient:
    def __init__(self, session: aiohttp.ClientSession, secrets: Secrets) -> None:
        self._session = session
        self._secrets = secrets

    async def complete(
        self, endpoint: Endpoint, request: Mapping[str, Any], started: Callable[[], None]
    ) -> Completion:
        return await self.stream(endpoint, request, started, None)

    async def stream(
        self,
        endpoint: Endpoint,
        request: Mapping[str, Any],
        started: Callable[[], None],
        text: Callable[[str], None] | None,
    ) -> Completion:
        keys = [self._secrets(endpoint.api_key_secret_ref)] if endpoint.api_key_secret_ref else []
        headers = {"Content-Type": "application/json"}
        if keys:
            headers["Authorization"] = f"Bearer {keys[0]}"
        server = http.server_of(endpoint.url)
        reply, timeouts = _Reply(server, keys, text), endpoint.timeouts
        try:
            async with (
                asyncio.timeout(seconds(timeouts.first_token)) as silence,
                self._session.post(
                    endpoint.url.rstrip("/") + "/chat/completions",
                    data=dumps({"model": endpoint.model, **request, **_STREAMING}),
                    headers=headers,
                    allow_redirects=False,
                ) as response,
            ):
                if response.status != 200:
                    raise refusal(server, response, redact(await http.read_body(response, _FAILED), keys))
                if response.content_type == "text/event-stream":
                    await _read_stream(response, reply, started, silence, seconds(timeouts.idle))
                else:
                    reply.add(await http.read_body(response, _FAILED))
                    reply.done = True
        except (aiohttp.ClientError, ValueError) as error:
            raise http.transport_error(_FAILED, server, error) from None
        except TimeoutError:
            lapse = (
                f"fell silent for {timeouts.idle}"
                if reply.answered
                else f"sent no token in {timeouts.first_token}"
            )
            raise RunError(_FAILED, f"{server} {lapse}", transient=True, silent=True) from None
        return reply.completion()


@dataclass
class _Reply:
    """Gathers a stream's chunks, or one whole reply from a server that does not stream."""

    server: str
    keys: list[str]
    on_text: Callable[[str], None] | None
    parts: list[str] = field(default_factory=list)
    uses: dict[int, ToolUse] = field(default_factory=dict)
    finish: str | None = None
    tokens: tuple[int, int] = (0, 0)
    answered: bool = False
    declined: bool = False
    done: bool = False

    def add(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.done = True
            return
        try:
            chunk = orjson.loads(data)
            if is_error(chunk):
                raise mid_answer(self.server, redact(data, self.keys))
            for choice in (chunk.get("choices") or ())[:1]:
                self.answered = True
                said = choice.get("delta") or choice.get("message") or {}
                self.parts.append("" + (said.get("content") or ""))
                if self.on_text:
                    self.on_text(self.parts[-1])
                self.declined |= bool(said.get("refusal"))
                for at, call in enumerate(said.get("tool_calls") or ()):
                    self._add_call(call.get("index", at), call.get("id"), call.get("function") or {})
                self.finish = choice.get("finish_reason") or self.finish
            if usage := chunk.get("usage"):
                self.tokens = (
                    abs(int(usage.get("prompt_tokens") or 0)),
                    abs(int(usage.get("completion_tokens") or 0)),
                )
        except (ValueError, TypeError, AttributeError, KeyError):
            raise self.fault("sent something that is not a chat completion") from None

    def _add_call(self, index: int, call_id: str | None, function: dict[str, Any]) -> None:
        so_far = self.uses.get(index, ToolUse(f"call_{index}", "", ""))
        self.uses[index] = ToolUse(
            "" + (call_id or so_far.id),
            so_far.name or "" + (function.get("name") or ""),
            so_far.arguments + as_text(function.get("arguments") or ""),
        )

    def completion(self) -> Completion:
        if self.finish in ("abort", "error"):
            raise self.fault("gave up while answering")
        if not (self.finish or self.done):
            raise self.fault("cut its answer short")
        if self.declined or self.finish == "content_filter":
            raise RunError(Code.INVALID_OUTPUT, f"the model at {self.server} declined to answer")
        if not self.answered:
            raise self.fault("sent no answer")
        text = "".join(self.parts)
        text = _THINKING.sub("", text) if "think>" in text else text
        return Completion(text, *self.tokens, self.finish == "length", tuple(self.uses.values()))

    def fault(self, what: str) -> RunError:
        return RunError(_FAILED, f"{self.server} {what}", transient=True)


async def _read_stream(
    response: aiohttp.ClientResponse,
    reply: _Reply,
    started: Callable[[], None],
    silence: asyncio.Timeout,
    idle: float,
) -> None:
    parser, size, clock = SseParser(), 0, asyncio.get_running_loop().time
    renewed: float | None = None
    async for chunk in response.content.iter_any():
        size += len(chunk)
        if size > http.MAX_REPLY_BYTES:
            raise http.too_large(_FAILED)
        events = parser.feed(chunk)
        for event in events:
            reply.add(event)
        if events and renewed is None:
            started()
        if reply.done:
            renewed = renewed or clock()
        elif events and (
            renewed is None or clock() - renewed > idle / 20
        ):  # a timer for each token is costly
            renewed = clock()
            silence.reschedule(renewed + idle * 1.05)


def refusal(server: str, response: aiohttp.ClientResponse, body: bytes) -> RunError:
    detail = _message(body)
    if response.status in (400, 413, 422) and (overflow := _overflow(detail)):
        return overflow
    if response.status == 404 and "model" not in detail.lower():
        detail += " (does the backend's url end in /v1?)"
    return http.status_error(_FAILED, server, response, detail)


def is_error(chunk: dict[str, Any]) -> bool:
    return bool(chunk.get("error")) or chunk.get("object") == "error"


def mid_answer(server: str, frame: bytes) -> RunError:
    """What an error inside a reply of 200 means."""
    detail = _message(frame)[: http.EXCERPT]
    return _overflow(detail) or RunError(_FAILED, f"{server} {MID_ANSWER}: {detail}", transient=True)


def _overflow(detail: str) -> RunError | None:
    if not _OVERFLOW.search(detail):
        return None
    # Some clients recognise an overflow only by this word in the message.
    return RunError(Code.CONTEXT_LENGTH_EXCEEDED, f"context_length_exceeded: {detail[: http.EXCERPT]}")


def _message(body: bytes) -> str:
    """An error is `{"error": {"message"}}`, `{"error": "text"}` or `{"message"}`, by server and version."""
    try:
        parsed = orjson.loads(body)
        error = parsed.get("error") or parsed
        return error if isinstance(error, str) else str(error["message"])
    except (ValueError, TypeError, AttributeError, KeyError):
        return body[: http.EXCERPT].decode(errors="replace")
