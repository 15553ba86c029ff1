"""What every API shares. As it stands, it serves those that give no text: embeddings, scores and the like."""

from collections.abc import Callable, Mapping
from typing import Any

import orjson

from shunter.models.completion import Completion
from shunter.models.errors import fault, is_error
from shunter.models.sse import event
from shunter.spec.data import LARGE_BYTES, loads
from shunter.spec.errors import RunError
from shunter.spec.kinds.backend import Reasoning

_ODD_SHAPES = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


class ErrorInReply(Exception):
    """The document just read is a server's error."""

    def __init__(self, *, ends_reply: bool = False) -> None:
        self.ends_reply = ends_reply  # it is one of the API's own last events, which its clients understand


class Reader:
    """Reads one reply, event by event or whole, into `reply`.

    A fault that an application's own client would see for itself goes in `reply.fault`. Any other is raised.
    """

    kind = "an answer"
    last_event = b""  # that clients wait for, and that some servers leave out

    def __init__(self, server: str, request: Mapping[str, Any]) -> None:
        self.server, self.request = server, request
        self.reply = Completion()
        self.reasoning: Reasoning = "None"
        self.unopened = False  # this reply, or until it ends the last one, had reasoning with no opening tag
        self.on_text: Callable[[str], None] | None = None
        self.keeps_text = True
        self.relayed = False
        self.failure: RunError | None = None  # the server has given up; only its usage may follow
        self.kept = 0  # bytes of memory
        self.started = False  # the first text, reasoning or tool call has come
        self.done = False  # so has the last event

    def feed(self, data: bytes, *, whole: bool = False) -> None:
        if data == b"[DONE]":
            self.done = True
        elif whole or data.strip():
            try:
                document = loads(data) if len(data) > LARGE_BYTES else orjson.loads(data)
                if isinstance(document, dict) and (usage := document.get("usage")):
                    self._count(usage)
                if is_error(document):
                    raise ErrorInReply(ends_reply=not self.last_event and "type" in document)
                self._read(document, whole)
            except _ODD_SHAPES:
                if not (self.relayed and self.started):  # else it is the application's to pass over
                    self.reply.fault = self.reply.fault or self._fault(
                        f"sent something that is not {self.kind}"
                    )
            self.done |= whole

    def is_only_usage(self, data: bytes) -> bool:
        """Whether the event just read holds nothing but token counts."""
        return False

    def can_skip(self, events: bytes) -> bool:
        """Whether these events surely hold nothing but more of the answer."""
        return False

    def finish(self) -> Completion:
        if not self.done:
            raise self._fault("cut its answer short")
        return self.reply

    def _read(self, document: Any, whole: bool) -> None:
        self.started = True

    def _count(self, usage: Any) -> None:
        """A stream may give running totals, or some of the counts at a time. Odd ones spoil no answer."""
        reply = self.reply
        try:
            read = int(usage.get("prompt_tokens") or usage.get("input_tokens") or 0)
            written = int(usage.get("completion_tokens") or usage.get("output_tokens") or 0)
            total = int(usage.get("total_tokens") or 0)
            if not (read or written):  # a reranker gives only this
                read = total
            reply.input_tokens = max(reply.input_tokens, read)
            # Some servers count reasoning beside the output, and not within it.
            reply.output_tokens = max(reply.output_tokens, written, total - read if read else 0)
            if len(usage) > 3 or not total:
                details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
                cached = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
                reply.cached_tokens = min(max(reply.cached_tokens, cached), reply.input_tokens)
                thought = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
                if thought > written:
                    reply.output_tokens = max(reply.output_tokens, written + thought)
        except _ODD_SHAPES:
            return

    def _fault(self, what: str) -> RunError:
        return fault(self.server, what)


class Api:
    capability: str | None = None  # that a backend must have to serve it
    key_headers: tuple[str, ...] = ("Authorization",)
    passed_headers: tuple[str, ...] = ("traceparent", "tracestate", "X-Request-Id", "OpenAI-Beta")
    counts_on_request = False  # a stream has its usage only if `stream_options` asks for it

    def __init__(self, path: str, reader: type[Reader] = Reader) -> None:
        """`path` is below a backend's URL."""
        self.path, self.reader = path, reader

    def needs(self, body: Mapping[str, Any]) -> set[str]:
        """The capabilities that a backend must have to serve this request."""
        return {self.capability} if self.capability else set()

    def schema_of(self, body: Mapping[str, Any]) -> dict[str, Any] | None:
        """What the request says that its answer must meet."""
        return None

    def has_image(self, body: Mapping[str, Any]) -> bool:
        return False

    def key_as_headers(self, key: str, *, hosted: bool) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def failure(self, status: int, failure: dict[str, Any]) -> dict[str, Any]:
        """An error's body in this API's shape, from OpenAI's."""
        return failure

    def error_event(self, failure: dict[str, Any]) -> bytes:
        """Ends a stream so that the API's clients raise."""
        return event(failure)
