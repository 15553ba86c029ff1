"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

from shunter.models.completion import Completion, ToolUse
from shunter.models.protocols.base import Api, Reader
from shunter.models.protocols.conversation import ConversationApi, Json, Writer, image, maps_in, tool_call
from shunter.models.reasoning import answer_in
from shunter.models.sse import END, event
from shunter.spec.data import dumps

_LIMITED = ("max_tokens", "model_context_window_exceeded")
_WHOLE = ("end_turn", "stop_sequence", "tool_use", "pause_turn", "compaction", "refusal", *_LIMITED)
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
# A server that knows no threads would answer a later turn without the earlier ones, and plans need them.
# This code makes the SDK's tool runner send the whole conversation from then on.
NO_THREADS = {
    "type": "error",
    "error": {
        "type": "invalid_request_error",
        "message": 'threads are not served here; send the whole conversation, with no "thread"',
        "details": {"error_code": "thread_unsupported_request"},
    },
}
_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens")


class MessagesReader(Reader):
    kind = "a message"

    def __init__(self, server: str, request: Mapping[str, Any]) -> None:
        super().__init__(server, request)
        self._text = bytearray()
        self._uses: dict[Any, tuple[Json, bytearray]] = {}  # by index: the block, and its input so far

    def can_skip(self, events: bytes) -> bool:
        return not self.keeps_text and events.count(b"content_block_delta\n") == events.count(END)

    def finish(self) -> Completion:
        reply = self.reply
        if not (self.done or reply.finish):
            raise self._fault("cut its answer short")
        reply.text = answer_in(self._text.decode(), self.reasoning) or ""
        reply.tool_uses = [
            ToolUse(
                str(use.get("id")), str(use.get("name")), (given or dumps(use.get("input") or {})).decode()
            )
            for use, given in self._uses.values()
        ]
        reply.unanswered = not (reply.text or reply.tool_uses)
        return reply

    def _read(self, document: Any, whole: bool) -> None:
        kind = document.get("type")
        if whole:
            for at, block in enumerate(document["content"]):
                self._open(at, block)
            self._stop(document.get("stop_reason"))
        elif kind == "content_block_delta":
            self._add(document.get("index"), document["delta"])
        elif kind == "content_block_start":
            self._open(document.get("index"), document["content_block"])
        elif kind == "message_start":
            self._count(document["message"].get("usage"))
        elif kind == "message_delta":
            self._stop(document["delta"].get("stop_reason"))
        elif kind == "message_stop":
            self.done = True

    def _open(self, index: Any, block: Json) -> None:
        if block["type"] == "tool_use":
            self._uses[index], self.started = (block, bytearray()), True
        elif block["type"] == "text":
            self._add(index, block)

    def _add(self, index: Any, delta: Json) -> None:
        self.started |= any(value for name, value in delta.items() if name != "type")
        if self.keeps_text and (piece := delta.get("text") or delta.get("partial_json")):
            if "text" in delta:
                self._text += piece.encode()
            elif index in self._uses:
                self._uses[index][1].extend(piece.encode())
            self.kept += len(piece)

    def _stop(self, reason: str | None) -> None:
        reply = self.reply
        if reason:
            reply.finish, reply.truncated, reply.declined = (
                "" + reason,
                reason in _LIMITED,
                reason == "refusal",
            )
            if reason not in _WHOLE:
                reply.fault = self._fault(f"cut its answer short, with the stop reason {reason[:64]!r}")

    def _count(self, usage: Any) -> None:
        """Here `input_tokens` leaves out those that were read from the cache, or written to it."""
        if isinstance(usage, dict):
            counts = [
                n if isinstance(n := usage.get(name), int) else 0 for name in ("input_tokens", *_CACHED)
            ]
            cached = {"input_tokens_details": {"cached_tokens": counts[1]}}
            super()._count(
                {"input_tokens": sum(counts), "output_tokens": usage.get("output_tokens")} | cached
            )


class _Writer(Writer):
    def whole(self, reply: Completion) -> Json:
        return self._message([{"type": "text", "text": reply.text}], reply) | self._ending(reply)

    def opening(self) -> bytes:
        begun = _event("message_start", message=self._message([], Completion()))
        return begun + _event("content_block_start", index=0, content_block={"type": "text", "text": ""})

    def token(self, text: str) -> bytes:
        return _event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})

    def closing(self, reply: Completion) -> bytes:
        ended = _event("message_delta", delta=self._ending(reply), usage=self._message([], reply)["usage"])
        return _event("content_block_stop", index=0) + ended + _event("message_stop")

    def _message(self, content: list[Json], reply: Completion) -> Json:
        own = {
            "id": f"msg_{self.run}",
            "type": "message",
            "role": "assistant",
            "model": self.request["model"],
        }
        usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        return own | {"content": content, "stop_reason": None, "stop_sequence": None, "usage": usage}

    def _ending(self, reply: Completion) -> Json:
        return {"stop_reason": "max_tokens" if reply.truncated else "end_turn", "stop_sequence": None}


def _event(kind: str, **fields: Any) -> bytes:
    return event({"type": kind, **fields}, kind)


def _content(content: Any) -> Any:
    def part(block: Json) -> Json:
        match block:
            case {"type": "image", "source": {"media_type": str(media), "data": str(data)}}:
                return image(f"data:{media};base64,{data}")
            case {"type": "image", "source": dict(source)}:
                return image(source.get("url") or source.get("file_id"))
            case {"type": "text", "text": text}:
                return {"type": "text", "text": text}
        return block

    if not isinstance(content, list):
        return content
    apart = ("tool_use", "tool_result", "thinking", "redacted_thinking")
    return [part(block) for block in maps_in(content) if block.get("type") not in apart]


class _Anthropic(Api):
    capability = "messages"
    key_headers = ("x-api-key", "Authorization")
    passed_headers = (*Api.passed_headers, "anthropic-version", "anthropic-beta")

    def key_as_headers(self, key: str, *, hosted: bool) -> dict[str, str]:
        """vLLM reads only a bearer token, on this route too."""
        return {"x-api-key": key} | ({} if hosted else super().key_as_headers(key, hosted=hosted))

    def failure(self, status: int, failure: Json) -> Json:
        if failure.get("type") == "error":  # a server's own
            return failure
        error = failure["error"]
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        # Its clients know an overflow by these words.
        overflow = "prompt is too long: " * (error.get("code") == "context_length_exceeded")
        return failure | {
            "type": "error",
            "error": error | {"type": kind, "message": overflow + error["message"]},
        }

    def error_event(self, failure: Json) -> bytes:
        return event(failure, "error")


class _Messages(_Anthropic, ConversationApi):
    name = "messages"
    writer = _Writer

    def messages(self, body: Mapping[str, Any]) -> list[Json]:
        if not isinstance(body.get("messages"), list):
            raise ValueError('"messages" must be a list')
        found: list[Json] = (
            [{"role": "system", "content": _content(text)}] if (text := body.get("system")) else []
        )
        for message in maps_in(body["messages"]):
            blocks, content = list(maps_in(message.get("content"))), _content(message.get("content"))
            calls = [
                tool_call(b.get("id"), b.get("name"), dumps(b.get("input")).decode())
                for b in blocks
                if b.get("type") == "tool_use"
            ]
            found += [
                {
                    "role": "tool",
                    "tool_call_id": block.get("tool_use_id"),
                    "content": _content(block.get("content")),
                }
                for block in blocks
                if block.get("type") == "tool_result"
            ]
            if content or calls:
                found.append(
                    {"role": message.get("role"), "content": content}
                    | ({"tool_calls": calls} if calls else {})
                )
        return found

    def format_of(self, body: Mapping[str, Any]) -> Any:
        config = body.get("output_config")
        return (config.get("format") if isinstance(config, dict) else None) or body.get("output_format")

    def unconstrained(self, body: Json) -> Json:
        return {name: value for name, value in body.items() if name not in ("output_config", "output_format")}


MESSAGES = _Messages("/messages", MessagesReader)
COUNT_TOKENS = _Anthropic("/messages/count_tokens")
