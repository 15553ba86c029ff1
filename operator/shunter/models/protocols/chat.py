"""OpenAI's chat completions, and the older text completions, whose replies have the same frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from shunter.models.completion import Completion, ToolUse
from shunter.models.protocols.base import Api, Reader
from shunter.models.protocols.conversation import ConversationApi, Json, Writer, maps_in
from shunter.models.reasoning import AnswerStream, answer_in, is_unopened
from shunter.models.sse import END, event
from shunter.spec.graph.templates import as_text

DONE = b"data: [DONE]" + END

_CALLS = {"tool_calls", "function_call", "tool_use"}
_LIMITED = {"length", "max_tokens", "model_length"}
_WHOLE = {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "content_filter"}
_WHOLE |= _CALLS | _LIMITED
_OVERHEAD = 64  # bytes, of a piece that is kept in a list
_PLAIN_FIELDS = frozenset({"role", "content"})
_ECHOED = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content")


@dataclass(slots=True)
class _Call:
    id: str
    index: Any
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


class ChatReader(Reader):
    """It keeps the text of the first choice, and sees that every choice ends."""

    kind = "a chat completion"
    last_event = DONE

    def __init__(self, server: str, request: Mapping[str, Any]) -> None:
        super().__init__(server, request)
        self._text: bytearray | None = None  # a list of tokens would take ten times as much
        self._calls: list[_Call] = []
        self._latest: dict[Any, _Call] = {}  # by id and by index
        self._beside: dict[str, list[Any]] = {}  # the pieces of each field that goes back with tool calls
        self._ended: set[Any] = set()
        self._has_choices = self._choiceless = False
        self._stream: AnswerStream | None = None

    def can_skip(self, events: bytes) -> bool:
        """Quotes inside text are escaped, so no answer can look like these."""
        return (
            not self.keeps_text
            and events.count(b'"finish_reason":null') == events.count(END)
            and b'"usage":{' not in events
            and b'"error"' not in events
        )

    def is_only_usage(self, data: bytes) -> bool:
        return self._choiceless and b'"usage"' in data and self._has_choices

    def finish(self) -> Completion:
        reply = self.reply
        if not self.done and len(self._ended) < self._choices_wanted():
            raise self._fault("cut its answer short")
        if not self._has_choices:
            reply.fault = reply.fault or self._fault("sent no answer")
        finish = (reply.finish or "").lower()
        reply.truncated = finish in _LIMITED
        reply.declined |= finish == "content_filter"
        if not self.keeps_text:
            return reply
        said = self._text.decode() if self._text else ""
        answer: str | None = said
        # A server that is held to a schema writes no closing tag.
        if "think>" in said or (self.reasoning == "Open" and not self._is_constrained(said)):
            answer = answer_in(said, self.reasoning)
        self.unopened = self.reasoning == "Tagged" and is_unopened(said)
        reply.text = answer or ""
        if self._calls:
            reply.tool_uses = [ToolUse(c.id, c.name, "".join(c.arguments), c.extra) for c in self._calls]
            # Some servers say `tool_calls`, or nothing, even where the token limit has cut a call.
            limit = self.request.get("max_completion_tokens") or self.request.get("max_tokens")
            if not finish or (isinstance(limit, int) and reply.output_tokens >= limit):
                reply.truncated |= not _is_complete(self._calls[-1])
            echo = {name: _joined(pieces) for name, pieces in self._beside.items()}
            parts = echo.get("content")
            reply.echo = echo | {
                "content": parts + [{"type": "text", "text": said}] * bool(said) if parts else said
            }
        elif not reply.text or reply.text.isspace():
            reply.unanswered = answer != said or self._text is None or bool(self._beside) or finish in _CALLS
        if self._stream and not reply.fault:
            self._stream.end(reply.text)
        return reply

    def _read(self, document: Any, whole: bool) -> None:
        self._choiceless = True
        for choice in document.get("choices") or ():
            self._choiceless = False
            self._has_choices = True
            index = choice.get("index") or 0
            if said := choice.get("delta") or choice.get("message"):
                if index == 0 and self.keeps_text:
                    self._add(said, whole)
                elif not self.started:
                    self.started = any(value for name, value in said.items() if name != "role")
            elif choice.get("text"):
                self.started = True
            if finish := choice.get("finish_reason"):
                self._end(index, "" + finish)
                if usage := choice.get("usage") or (document.get("x_groq") or {}).get("usage"):
                    self._count(usage)

    def _end(self, index: Any, finish: str) -> None:
        self._ended.add(index)
        if index == 0:
            self.reply.finish = finish
        if finish in ("abort", "error"):
            self.failure = self._fault("gave up while answering")
        elif finish.lower() not in _WHOLE:
            self.reply.fault = self._fault(f"cut its answer short, with the finish reason {finish[:64]!r}")

    def _add(self, said: dict[str, Any], whole: bool) -> None:
        if not said.keys() <= _PLAIN_FIELDS:
            for name in _ECHOED:
                if said.get(name):
                    self._note_reasoning(name, said[name])
            for call in said.get("tool_calls") or ():
                self._add_call(call, whole)
            self.reply.declined |= bool(said.get("refusal"))
        if isinstance(content := said.get("content"), list):
            for part in content:
                if isinstance(part, str) or part.get("type", "text") in ("text", "output_text"):
                    self._add_text(part if isinstance(part, str) else part["text"])
                elif part["type"] == "refusal":
                    self.reply.declined = True
                else:
                    self._note_reasoning("content", [part])
        elif content is not None:
            self._add_text(content)

    def _add_text(self, text: str) -> None:
        if self._text is None:
            self._text = bytearray()
        self._text += text.encode()
        self.kept += len(text)
        if text:
            self.started = True
            if self.on_text:
                self._stream = self._stream or AnswerStream(self.on_text, self.reasoning, wary=self.unopened)
                self._stream.feed(text)

    def _note_reasoning(self, name: str, piece: Any) -> None:
        self._beside.setdefault(name, []).append(piece)
        self.kept += _OVERHEAD + len(piece if isinstance(piece, str) else str(piece))
        self.started = True
        if self.reasoning == "Open" and name != "extra_content":  # the server has parted it already
            self.reasoning = "Tagged"

    def _add_call(self, delta: dict[str, Any], whole: bool) -> None:
        """Servers omit or repeat an index, and some repeat an id."""
        function, own_id, index = delta.get("function") or {}, delta.get("id"), delta.get("index")
        name = "" + (function.get("name") or "")
        call = None if whole else self._latest.get(own_id or index)
        if call and name and call.name:  # another call, or a server that repeats the name in every delta
            moved = index != call.index if own_id else index is None
            if moved or (function.get("arguments") and _is_complete(call)):
                call = None
        if call is None:
            taken = not own_id or own_id in self._latest
            call = _Call(f"call_{len(self._calls)}" if taken else str(own_id), index)
            self._calls.append(call)
        elif own_id and index is not None and index != call.index:
            call = self._latest.get(index, call)
        self._latest |= dict.fromkeys((own_id or None, index, None), call)
        call.name = call.name or name
        call.arguments.append(as_text(function.get("arguments") or ""))
        self.kept += _OVERHEAD + len(call.arguments[-1])
        call.extra |= {k: v for k, v in delta.items() if v and k not in ("index", "id", "type", "function")}
        self.started = True

    def _is_constrained(self, said: str) -> bool:
        return "response_format" in self.request and said.lstrip().startswith(("{", "["))

    def _choices_wanted(self) -> int:
        n, prompt = self.request.get("n"), self.request.get("prompt")
        # A list of numbers is one prompt, as tokens.
        prompts = sum(not isinstance(one, int) for one in prompt) if isinstance(prompt, list) else 1
        return max(1, prompts) * (n if isinstance(n, int) else 1)


def _is_complete(call: _Call) -> bool:
    """Whether its arguments are a whole object. Few pieces end as one does, so few are parsed."""
    if not next((piece for piece in reversed(call.arguments) if piece), "").rstrip().endswith("}"):
        return False
    try:
        orjson.loads("".join(call.arguments))
    except ValueError:
        return False
    return True


def _joined(pieces: list[Any]) -> Any:
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    if all(isinstance(piece, list) for piece in pieces):
        return [item for piece in pieces for item in piece]
    return pieces[-1]


class _Writer(Writer):
    _begun = False

    def whole(self, reply: Completion) -> Json:
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": reply.text},
            "finish_reason": _reason(reply),
        }
        return self._document("chat.completion", [choice], usage=_usage(reply))

    def token(self, text: str) -> bytes:
        delta = {"content": text} if self._begun else {"role": "assistant", "content": text}
        self._begun = True
        return self._chunk([{"index": 0, "delta": delta, "finish_reason": None}])

    def closing(self, reply: Completion) -> bytes:
        last = self._chunk([{"index": 0, "delta": {}, "finish_reason": _reason(reply)}])
        return last + (self._chunk([], usage=_usage(reply)) if asks_for_usage(self.request) else b"") + DONE

    def _chunk(self, choices: list[Any], **more: Any) -> bytes:
        return event(self._document("chat.completion.chunk", choices, **more))

    def _document(self, kind: str, choices: list[Any], **more: Any) -> Json:
        own = {"id": f"chatcmpl-{self.run}", "object": kind, "created": self.created}
        return own | {"model": self.request["model"], "choices": choices} | more


def asks_for_usage(body: Mapping[str, Any]) -> bool:
    return isinstance(options := body.get("stream_options"), dict) and bool(options.get("include_usage"))


def _reason(reply: Completion) -> str:
    return "length" if reply.truncated else "stop"


def _usage(reply: Completion) -> Json:
    read, written = reply.input_tokens, reply.output_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


class _Completions(Api):
    counts_on_request = True


class _Chat(_Completions, ConversationApi):
    name = "chat"
    writer = _Writer
    has_seed = True

    def messages(self, body: Mapping[str, Any]) -> list[Json]:
        if not isinstance(body.get("messages"), list):
            raise ValueError('"messages" must be a list')
        return list(maps_in(body["messages"]))

    def format_of(self, body: Mapping[str, Any]) -> Any:
        match asked := body.get("response_format"):
            case {"type": "json_schema", "json_schema": dict(described)}:
                return described | {"type": "json_schema"}
        return asked

    def unconstrained(self, body: Json) -> Json:
        return {name: value for name, value in body.items() if name != "response_format"}


CHAT = _Chat("/chat/completions", ChatReader)
COMPLETIONS = _Completions("/completions", ChatReader)
