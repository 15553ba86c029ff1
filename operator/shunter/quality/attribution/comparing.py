"""What to ask of an application's recorded call, whom, and whether two answers part. There is no I/O."""

from collections.abc import Mapping
from typing import Any

from shunter.models.call import ModelRequest
from shunter.models.protocols.chat import CHAT
from shunter.models.protocols.conversation import maps_in
from shunter.models.protocols.messages import MESSAGES
from shunter.models.protocols.responses import RESPONSES
from shunter.quality.evaluation.grading import matches, parsed
from shunter.spec.formats.bundle import Bundle
from shunter.spec.formats.trajectory import Parting, Step
from shunter.spec.graph.redaction import REDACTED
from shunter.spec.graph.templates import as_text
from shunter.spec.kinds.backend import Cost

SHORT_ANSWER = 40  # characters; a longer text can say the same in other words

_APIS = {api.name: api for api in (CHAT, RESPONSES, MESSAGES)}
_HELD_BY_A_SERVER = ("previous_response_id", "conversation", "container", "prompt")
_LEFT_OUT = ("n", "store", "background", "api_key")


class NotComparable(Exception):
    """The message says why."""


def request_of(step: Step) -> ModelRequest:
    """The call as it was made. It can leave nothing at a server, and have no server run a tool."""
    content = step.content
    if content is None or content.api not in _APIS:
        raise NotComparable("its request was not recorded")
    api = _APIS[content.api]
    needed = {"output", "prompt"} if api is CHAT else {"output"}
    if not isinstance(content.request, dict) or needed & {*content.cut}:
        raise NotComparable("what was recorded of it is cut")
    body: dict[str, Any] = {name: value for name, value in content.request.items() if name not in _LEFT_OUT}
    if any(map(body.get, _HELD_BY_A_SERVER)):
        raise NotComparable("part of its conversation is held by a server")
    kinds = (tool.get("type") for tool in maps_in(body.get("tools")))
    if body.keys() & {"mcp_servers", "web_search_options"} or any(
        kind not in (None, "function", "custom") for kind in kinds
    ):
        raise NotComparable("it offers a tool that the server might run")
    if api is MESSAGES:
        return ModelRequest(body, api=api, headers={"anthropic-version": "2023-06-01"})
    return ModelRequest(body | ({"messages": content.prompt} if api is CHAT else {"store": False}), api=api)


def by_price(costs: Mapping[str, Cost], own: str | None) -> list[str]:
    """The dearest first. Of equals, the call's own backend is last."""
    return sorted(costs, key=lambda name: (-costs[name].of(1, 1), name == own, name))


def by_strength(bundle: Bundle, step: Step, language: str | None) -> list[str]:
    """The backends that the step may use: by their Profiles where those compare any, and else by price."""
    llm = next((one.llm for one in bundle.workflow.steps if one.name == step.name), None)
    allowed = (llm and llm.backends) or bundle.workflow.backends
    ranked = by_price(
        {name: to.cost for name, to in bundle.backends.items() if name in allowed}, step.backend
    )
    accuracies = {
        option.backend: option.accuracy
        for option in bundle.menus_in(language).get(step.name, ())
        if option.verifier == "none" and option.accuracy is not None
    }
    return sorted(ranked, key=lambda name: -accuracies.get(name, -1)) if len(accuracies) > 1 else ranked


def parting(recorded: Any, answer: Any, language: str | None = None) -> Parting | None:
    """How two outputs differ. None if that cannot be told."""
    ours, theirs = _tool_calls(recorded), _tool_calls(answer)
    if [name for name, _ in ours] != [name for name, _ in theirs]:
        return "tools"
    if ours:  # what a model says beside its calls decides nothing
        recorded, answer = ([arguments for _, arguments in calls] for calls in (ours, theirs))
    if matches(answer, recorded, language):
        return "none"
    if REDACTED in as_text(recorded):
        return None
    if ours:
        return "tools"
    structured = all(isinstance(parsed(one), dict | list) for one in (recorded, answer))
    short = max(len(as_text(one).strip()) for one in (recorded, answer)) <= SHORT_ANSWER
    return "value" if structured or short else "wording"


def _tool_calls(output: Any) -> list[tuple[str, Any]]:
    """In one order, since calls that are made together have none."""
    calls = maps_in(output.get("toolCalls") if isinstance(output, dict) else None)
    found = [(str(call.get("name")), parsed(call.get("arguments") or "{}")) for call in calls]
    return sorted(found, key=lambda call: (call[0], _in_key_order(call[1])))


def _in_key_order(arguments: Any) -> str:
    return as_text(dict(sorted(arguments.items())) if isinstance(arguments, dict) else arguments)
