"""What the APIs in which a model converses have in common.

A request is never translated from one into another. `messages` only lets Shunter read them all in one way.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shunter.models.completion import Completion
from shunter.models.protocols.base import Api

Json = dict[str, Any]


class Writer:
    """Puts an answer of Shunter's own making into an API's shape."""

    def __init__(self, request: Mapping[str, Any], run: str, reply_id: str | None = None) -> None:
        self.request, self.run, self.reply_id, self.created = request, run, reply_id, int(time.time())

    def whole(self, reply: Completion) -> Json:
        raise NotImplementedError

    def opening(self) -> bytes:
        """A stream is this, each `token`, and then the `closing`."""
        return b""

    def token(self, text: str) -> bytes:
        raise NotImplementedError

    def closing(self, reply: Completion) -> bytes:
        raise NotImplementedError


class ConversationApi(Api):
    name: str
    writer: type[Writer]
    limit_field = "max_tokens"
    has_seed = False

    def messages(self, body: Mapping[str, Any]) -> list[Json]:
        """The conversation, as chat messages. Raises ValueError, with the cause, if the request has none."""
        raise NotImplementedError

    def format_of(self, body: Mapping[str, Any]) -> Any:
        """What it asks of the answer's form: a `type`, and perhaps a `name` and a `schema`."""
        raise NotImplementedError

    def unconstrained(self, body: Json) -> Json:
        """The request, asking for free text."""
        raise NotImplementedError

    def followed_by(self, body: Json, turns: Sequence[Mapping[str, str]]) -> Json:
        return body | {"messages": [*body["messages"], *turns]}

    def tool_names(self, body: Mapping[str, Any]) -> set[str]:
        tools = maps_in(body.get("tools"))
        named = (one["function"] if isinstance(one.get("function"), dict) else one for one in tools)
        return {str(one.get("name") or one.get("type")) for one in named}

    def schema_of(self, body: Mapping[str, Any]) -> Json | None:
        match self.format_of(body):
            case {"type": "json_schema", "schema": dict(schema)}:
                return schema or {"$comment": "any JSON"}
            case {"type": "json_object"}:
                return {"type": "object"}
        return None

    def needs(self, body: Mapping[str, Any]) -> set[str]:
        wanted = {
            "tools": body.get("tools"),
            "structured_output": self.schema_of(body),
            "vision": self.has_image(body),
        }
        return {capability for capability, asked in wanted.items() if asked} | super().needs(body)

    def has_image(self, body: Mapping[str, Any]) -> bool:
        try:
            contents = [message.get("content") for message in self.messages(body)]
        except ValueError:
            return False
        return any(part.get("type") == "image_url" for content in contents for part in maps_in(content))


def maps_in(items: Any) -> Iterator[Json]:
    """Callers' requests are not to be trusted to have the API's shape."""
    return (item for item in items if isinstance(item, dict)) if isinstance(items, list) else iter(())


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in maps_in(content) if isinstance(part.get("text"), str))


def tool_call(own_id: Any, name: Any, arguments: Any) -> Json:
    return {"id": own_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def image(url: Any) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}
