"""An application's request, made safe to put to another model."""

from collections.abc import Mapping
from typing import Any

from shunter.models.call import ModelRequest
from shunter.models.protocols.chat import CHAT
from shunter.models.protocols.conversation import ConversationApi, maps_in
from shunter.models.protocols.messages import MESSAGES
from shunter.models.protocols.responses import RESPONSES
from shunter.spec.formats.trajectory import Step

APIS = {api.name: api for api in (CHAT, RESPONSES, MESSAGES)}

_HELD_BY_A_SERVER = ("previous_response_id", "conversation", "container", "prompt")
_LEFT_OUT = (
    "model",
    "stream",
    "stream_options",
    "priority",
    "shunter",
    "n",
    "store",
    "background",
    "api_key",
)


class NotComparable(Exception):
    """The message says why."""


def repeatable(api: ConversationApi, given: Mapping[str, Any]) -> ModelRequest:
    """It can leave nothing at a server, and have no server run a tool. Raises NotComparable."""
    body = {name: value for name, value in given.items() if name not in _LEFT_OUT}
    if any(map(body.get, _HELD_BY_A_SERVER)):
        raise NotComparable("part of its conversation is held by a server")
    kinds = (tool.get("type") for tool in maps_in(body.get("tools")))
    if body.keys() & {"mcp_servers", "web_search_options"} or any(
        kind not in (None, "function", "custom") for kind in kinds
    ):
        raise NotComparable("it offers a tool that the server might run")
    if api is MESSAGES:
        return ModelRequest(body, api=api, headers={"anthropic-version": "2023-06-01"})
    return ModelRequest(body | ({"store": False} if api is RESPONSES else {}), api=api)


def request_of(step: Step) -> ModelRequest:
    """The call as it was made. It can leave nothing at a server, and have no server run a tool."""
    content = step.content
    if content is None or content.api not in APIS:
        raise NotComparable("its request was not recorded")
    api = APIS[content.api]
    needed = {"output", "prompt"} if api is CHAT else {"output"}
    if not isinstance(content.request, dict) or needed & {*content.cut}:
        raise NotComparable("what was recorded of it is cut")
    return repeatable(api, content.request | ({"messages": content.prompt} if api is CHAT else {}))
