"""The simulated server's three APIs. As in vLLM, a request in any of them is answered as a chat request."""

from collections.abc import Mapping
from itertools import count
from typing import Any, ClassVar

import orjson

from shunter.models.completion import Completion
from shunter.models.protocols.chat import CHAT
from shunter.models.protocols.conversation import ConversationApi, maps_in
from shunter.models.protocols.messages import MESSAGES
from shunter.models.protocols.responses import RESPONSES
from shunter.models.sse import event
from shunter.simulation.mock import wire
from shunter.simulation.mock.wire import Json, Refusal, Reply


def as_chat(api: ConversationApi, body: Json, earlier: list[Json]) -> Json:
    """`earlier` is the conversation that the request goes on from."""
    if api is CHAT:
        return body
    try:
        messages = api.messages(body)
    except ValueError as error:
        raise Refusal(400, str(error)) from None
    chat = {"model": body.get("model"), "stream": body.get("stream"), "max_tokens": body.get(api.limit_field)}
    system = [message for message in messages[:1] if message["role"] == "system"]
    chat["messages"] = system + earlier + messages[len(system) :]
    if schema := api.schema_of(body):
        chat["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    if tools := list(maps_in(body.get("tools"))):
        chat["tools"] = [
            _function(
                tool.get("name") or tool.get("type"), tool.get("parameters") or tool.get("input_schema")
            )
            for tool in tools
        ]
    match body.get("tool_choice"):
        case {"name": name}:
            chat["tool_choice"] = _function(name, None)
        case {"type": choice} | choice if choice:
            chat["tool_choice"] = "required" if choice == "any" else choice
    return chat


def _function(name: Any, parameters: Any) -> Json:
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


class ChatFrames:
    """One reply, whole or as a stream: the `opening`, each `token`, and the `closing`."""

    def __init__(self, include_usage: bool) -> None:
        self._include_usage = include_usage

    def whole(self, reply: Reply) -> Json:
        return wire.completion(reply)

    def opening(self, reply: Reply) -> bytes:
        return wire.opening_frames(reply)

    def token(self, reply: Reply, token: str) -> bytes:
        return wire.token_frame(reply, token)

    def closing(self, reply: Reply) -> bytes:
        return wire.closing_frames(reply, self._include_usage)


class _WrittenFrames:
    """The router's writers know only text, so tool calls and aborted replies are added here."""

    api: ClassVar[ConversationApi]

    def __init__(self, reply: Reply) -> None:
        self._writer = self.api.writer({"model": reply.model}, reply.id)


class ResponsesFrames(_WrittenFrames):
    api = RESPONSES

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._numbers = count()

    def whole(self, reply: Reply) -> Json:
        response = self._writer.whole(_completion(reply))
        if reply.tool:
            response["output"] = [self._call(reply, "".join(reply.tokens), response["status"])]
        if reply.finish_reason == "abort":
            response |= {"status": "failed", "error": {"code": "server_error", "message": "Simulated fault."}}
        return response

    def opening(self, reply: Reply) -> bytes:
        if not reply.tool:
            return self._writer.opening()
        begun: Json = self.whole(reply) | {
            "status": "in_progress",
            "output": [],
            "usage": None,
            "error": None,
        }
        added = {"output_index": 0, "item": self._call(reply, "", "in_progress")}
        return self._event("created", {"response": begun}) + self._event("output_item.added", added)

    def token(self, reply: Reply, token: str) -> bytes:
        if not reply.tool:
            return self._writer.token(token)
        delta = {"item_id": f"fc_{reply.id}", "output_index": 0, "delta": token}
        return self._event("function_call_arguments.delta", delta)

    def closing(self, reply: Reply) -> bytes:
        response = self.whole(reply)
        if response["status"] == "failed":
            return self._event("failed", {"response": response})
        if not reply.tool:
            return self._writer.closing(_completion(reply))
        call = response["output"][0]
        arguments = {"item_id": call["id"], "output_index": 0, "arguments": call["arguments"]}
        return (
            self._event("function_call_arguments.done", arguments | {"name": reply.tool})
            + self._event("output_item.done", {"output_index": 0, "item": call})
            + self._event(response["status"], {"response": response})
        )

    def _call(self, reply: Reply, arguments: str, status: str) -> Json:
        own = {"type": "function_call", "id": f"fc_{reply.id}", "call_id": reply.call_id}
        return own | {"name": reply.tool, "arguments": arguments, "status": status}

    def _event(self, kind: str, fields: Mapping[str, Any]) -> bytes:
        return _event(f"response.{kind}", sequence_number=next(self._numbers), **fields)


class MessagesFrames(_WrittenFrames):
    api = MESSAGES

    def whole(self, reply: Reply) -> Json:
        message = self._writer.whole(_completion(reply))
        if reply.finish_reason == "abort":
            message["stop_reason"] = "abort"
        elif reply.tool and reply.finish_reason != "length":
            message["stop_reason"] = "tool_use"
        if reply.tool:
            try:
                given = orjson.loads("".join(reply.tokens))
            except orjson.JSONDecodeError:  # they were cut, and this API has no place for half of them
                given = {}
            message["content"] = [
                {"type": "tool_use", "id": reply.call_id, "name": reply.tool, "input": given}
            ]
        return message

    def opening(self, reply: Reply) -> bytes:
        message = self.whole(reply)
        empty: Json = {"input": {}} if reply.tool else {"text": ""}
        block = message["content"][0] | empty
        message |= {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
        return _event("message_start", message=message) + _event(
            "content_block_start", index=0, content_block=block
        )

    def token(self, reply: Reply, token: str) -> bytes:
        if not reply.tool:
            return self._writer.token(token)
        return _event(
            "content_block_delta", index=0, delta={"type": "input_json_delta", "partial_json": token}
        )

    def closing(self, reply: Reply) -> bytes:
        message = self.whole(reply)
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        return (
            _event("content_block_stop", index=0)
            + _event("message_delta", delta=ending, usage=message["usage"])
            + _event("message_stop")
        )


Frames = ChatFrames | ResponsesFrames | MessagesFrames


def frames_of(api: ConversationApi, reply: Reply, include_usage: bool) -> Frames:
    if api is CHAT:
        return ChatFrames(include_usage)
    return ResponsesFrames(reply) if api is RESPONSES else MessagesFrames(reply)


def _completion(reply: Reply) -> Completion:
    cut = reply.finish_reason == "length"
    return Completion("".join(reply.tokens), reply.prompt_tokens, len(reply.tokens), cut)


def _event(kind: str, **fields: Any) -> bytes:
    return event({"type": kind, **fields}, kind)
