"""OpenAI's Responses API."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from shunter.models.completion import Completion, ToolUse
from shunter.models.protocols.base import ErrorInReply, Reader
from shunter.models.protocols.conversation import ConversationApi, Json, Writer, image, maps_in, tool_call
from shunter.models.reasoning import answer_in
from shunter.models.sse import END, event

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_UNDER_WAY = ("queued", "in_progress")  # as a request with `background` is answered


class ResponsesReader(Reader):
    """Each item comes whole once its deltas have, so deltas are only a sign of life."""

    kind = "a response"

    def __init__(self, server: str, request: Mapping[str, Any]) -> None:
        super().__init__(server, request)
        self._items: list[Json] = []

    def can_skip(self, events: bytes) -> bool:
        return events.count(b".delta\n") == events.count(END)  # the end of an event's name

    def _read(self, document: Any, whole: bool) -> None:
        kind = document.get("type", "")
        if kind.endswith(".delta"):
            self.started |= bool(document.get("delta"))
        elif kind == "response.output_item.done":
            self.started = True
            if self.keeps_text:
                self._items.append(document["item"])
                self.kept += len(str(document["item"]))
        elif whole or kind in _ENDINGS:
            self._end(document if whole else document["response"], failed=kind == "response.failed")

    def _end(self, response: Json, *, failed: bool) -> None:
        reply, status = self.reply, response.get("status") or "completed"
        self._count(response.get("usage"))
        if failed or status == "failed":
            raise ErrorInReply(ends_reply=True)
        items = list(maps_in(response.get("output") if self._items or self.started else response["output"]))
        self.done, reply.reply_id = True, response.get("id")
        reply.finish = str((response.get("incomplete_details") or {}).get("reason") or status)
        reply.truncated = reply.finish in ("max_output_tokens", "max_tokens", "incomplete")
        limit = self.request.get("max_output_tokens")
        if "incomplete_details" not in response and isinstance(limit, int):  # llama.cpp never says so
            reply.truncated |= reply.output_tokens >= limit
        reply.declined = reply.finish == "content_filter"
        if not (reply.truncated or reply.declined or reply.finish in ("completed", *_UNDER_WAY)):
            reply.fault = self._fault(f"cut its answer short, with the status {reply.finish[:64]!r}")
        if self.keeps_text:
            self._take(items or self._items)

    def _take(self, items: list[Json]) -> None:
        reply = self.reply
        parts = [part for item in items if item.get("type") == "message" for part in maps_in(item["content"])]
        reply.declined |= any(part.get("type") == "refusal" for part in parts)
        reply.text = answer_in("".join(part.get("text") or "" for part in parts), self.reasoning) or ""
        reply.tool_uses = [
            ToolUse(
                str(item.get("call_id")),
                str(item.get("name") or item["type"]),
                str(item.get("arguments") or item.get("input") or ""),
            )
            for item in items
            if "call_id" in item
        ]
        reply.unanswered = not (reply.text or reply.tool_uses)


class _Writer(Writer):
    def __init__(self, request: Mapping[str, Any], run: str, reply_id: str | None = None) -> None:
        super().__init__(request, run, reply_id)
        self._numbers = count()
        self._place = {"item_id": f"msg_{run}", "output_index": 0, "content_index": 0}

    def whole(self, reply: Completion) -> Json:
        usage = {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        }
        status = "incomplete" if reply.truncated else "completed"
        details = {"reason": "max_output_tokens"} if reply.truncated else None
        output = [self._item(status, [_part(reply.text)])]
        return self._response(status) | {"output": output, "usage": usage, "incomplete_details": details}

    def opening(self) -> bytes:
        return (
            self._event("created", response=self._response("in_progress"))
            + self._event("in_progress", response=self._response("in_progress"))
            + self._event("output_item.added", output_index=0, item=self._item("in_progress", []))
            + self._event("content_part.added", **self._place, part=_part(""))
        )

    def token(self, text: str) -> bytes:
        return self._event("output_text.delta", **self._place, delta=text, logprobs=[])

    def closing(self, reply: Completion) -> bytes:
        response = self.whole(reply)
        return (
            self._event("output_text.done", **self._place, text=reply.text, logprobs=[])
            + self._event("content_part.done", **self._place, part=_part(reply.text))
            + self._event("output_item.done", output_index=0, item=response["output"][0])
            + self._event(response["status"], response=response)
        )

    def _response(self, status: str) -> Json:
        own = {"id": self.reply_id or f"resp_{self.run}", "object": "response", "created_at": self.created}
        unused = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "error": None}
        return own | {"model": self.request["model"], "status": status, "output": []} | unused

    def _item(self, status: str, content: list[Json]) -> Json:
        return {
            "id": f"msg_{self.run}",
            "type": "message",
            "role": "assistant",
            "status": status,
            "content": content,
        }

    def _event(self, kind: str, **fields: Any) -> bytes:
        name = f"response.{kind}"
        return event({"type": name, "sequence_number": next(self._numbers), **fields}, name)


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _content(content: Any) -> Any:
    def part(one: Json) -> Json:
        if one.get("type") in ("input_image", "computer_screenshot"):
            return image(one.get("image_url") or one.get("file_id"))
        return {"type": "text", "text": one["text"]} if "text" in one else one

    if isinstance(content, dict) and content.get("type") == "computer_screenshot":
        return [part(content)]
    return list(map(part, maps_in(content))) if isinstance(content, list) else content


class _Responses(ConversationApi):
    name = capability = "responses"
    writer = _Writer
    limit_field = "max_output_tokens"

    def messages(self, body: Mapping[str, Any]) -> list[Json]:
        found: list[Json] = (
            [{"role": "system", "content": text}] if (text := body.get("instructions")) else []
        )
        for item in maps_in(self._items(body)):
            kind = str(item.get("type", "message"))
            if kind == "message":
                found.append({"role": item.get("role"), "content": _content(item.get("content"))})
            elif kind.endswith("_output"):
                content = _content(item.get("output"))
                found.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": content})
            elif "call_id" in item:
                if not found or found[-1]["role"] != "assistant":
                    found.append({"role": "assistant", "content": None})
                call = tool_call(
                    item["call_id"], item.get("name") or kind, item.get("arguments") or item.get("input")
                )
                found[-1].setdefault("tool_calls", []).append(call)
        return found

    def format_of(self, body: Mapping[str, Any]) -> Any:
        return text.get("format") if isinstance(text := body.get("text"), dict) else None

    def unconstrained(self, body: Json) -> Json:
        return {name: value for name, value in body.items() if name != "text"}

    def followed_by(self, body: Json, turns: Sequence[Mapping[str, str]]) -> Json:
        return body | {"input": [*self._items(body), *turns]}

    def error_event(self, failure: Json) -> bytes:
        """The API's own event has its fields at the top. The SDKs raise only for one that has `error`."""
        error = failure["error"]
        fields = {"type": "error", "code": error.get("code"), "message": error["message"], "param": None}
        return event(fields | {"error": error}, "error")

    def _items(self, body: Mapping[str, Any]) -> list[Any]:
        if not isinstance(given := body.get("input") or [], str | list):
            raise ValueError('"input" must be text or a list')
        return [{"role": "user", "content": given}] if isinstance(given, str) else given


RESPONSES = _Responses("/responses", ResponsesReader)
