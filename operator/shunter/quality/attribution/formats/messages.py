"""OpenAI message lists. A step is a message, and its name is its place in the list, from 0."""

from typing import Any

from shunter.quality.attribution.log import Entry, Log
from shunter.spec.graph.templates import as_text

_CONTEXT_ROLES = ("system", "developer", "user", "human")


def holds(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) and "role" in item for item in value)


def read_exchange(name: str, item: dict[str, Any]) -> Log:
    """A request's body, perhaps with its reply, and with the right answer as `expected`."""
    listed = item["messages"] if "messages" in item else item["request"]["messages"]
    if not isinstance(listed, list):
        raise ValueError('"messages" must be a list')
    match item.get("response", item):
        case {"choices": [{"message": dict() as answer}, *_]}:
            listed = [*listed, answer]
    expected = item.get("expected")
    return read(name, listed, "" if expected is None else f"The right answer was {as_text(expected)}")


def read(name: str, listed: list[Any], outcome: str = "") -> Log:
    entries, task = [], ""
    tools: dict[str, str] = {}  # by the id of the call
    for at, message in enumerate(listed):
        if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
            raise ValueError(f'message {at} must be an object with a "role"')
        role, text = role.strip().lower(), text_of(message)
        tools |= {str(call.get("id")): str(_function(call).get("name")) for call in _calls(message)}
        agent = agent_name(message.get("name") or tools.get(str(message.get("tool_call_id")))) or role
        # In a group chat, other agents speak as named users. The first user sets the task.
        speaks = role not in _CONTEXT_ROLES or (role == "user" and bool(task and message.get("name")))
        if role in ("user", "human") and not task:
            task, text = text, "(sets the task)"
        entries.append(Entry(str(at), agent or "unknown", text, speaks))
    return Log(name, task, tuple(entries), outcome)


def agent_name(value: Any) -> str:
    return "" if value is None else " ".join(str(value).replace("\0", "").split())[:253]


def text_of(message: Any) -> str:
    """Of OpenAI's messages and of OpenTelemetry's, which have `parts`. Pictures and sound are only named."""
    if not isinstance(message, dict):
        return as_text(message)
    content = message.get("content", message.get("parts"))
    said = [_part(part) for part in (content if isinstance(content, list) else [content]) if part is not None]
    said += [as_text(message["refusal"])] if message.get("refusal") else []
    said += [_call(_function(call)) for call in _calls(message)]
    return "\n".join(filter(None, said))


def _part(part: Any) -> str:
    match part:
        case {"type": "tool_call" | "tool_use"}:
            return _call(part)
        case {"type": "image_url" | "image" | "input_audio" | "file" | "blob" as kind}:
            return f"({kind})"
        case {"text": str() as text} | {"type": "text", "content": str() as text}:
            return text
    return as_text(part)


def _calls(message: dict[str, Any]) -> list[dict[str, Any]]:
    calls = message.get("tool_calls") or [message.get("function_call")]
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def _function(call: dict[str, Any]) -> dict[str, Any]:
    inner = call.get("function")
    return inner if isinstance(inner, dict) else call


def _call(function: dict[str, Any]) -> str:
    arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), "")
    return f"calls {function.get('name')}({as_text(arguments)})"
