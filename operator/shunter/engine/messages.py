"""A step's `llm.messages`, as chat messages.

Each message is built afresh from a role and its content. Inserted text is only ever content, and a history
can hold only what a user and an assistant said, so no input can speak as the system or as a tool.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shunter.models.protocols.conversation import Json, image
from shunter.spec.graph.templates import Scope, TemplateError
from shunter.spec.kinds.messages import Message

MAX_MESSAGES = 10_000

_IMAGE_URLS = ("data:image/", "https://", "http://")  # a server might read a `file:` from its own disk
_DETAILS = ("auto", "low", "high")


def conversation(written: Sequence[Message], parts: Sequence[Mapping[str, Any]], scope: Scope) -> list[Json]:
    """`parts` has the templates of each entry. Raises TemplateError."""
    messages: list[Json] = []
    for at, (entry, own) in enumerate(zip(written, parts, strict=True)):
        if entry.history:
            given, place = own["history"].value(scope), f"messages[{at}].history"
            messages += _history(given, place, omit=entry.other_roles == "Omit")
        elif entry.assistant:
            messages.append({"role": "assistant", "content": own["assistant"].text(scope)})
        else:
            text, urls = own["user"].text(scope), own["images"].value(scope) if entry.images else None
            listed = [] if urls is None else urls if isinstance(urls, list) else [urls]
            images = [_image(url, f"messages[{at}].images") for url in listed]
            content = [{"type": "text", "text": text}, *images] if images else text
            messages.append({"role": "user", "content": content})
    return messages


def _history(given: Any, place: str, *, omit: bool) -> Iterator[Json]:
    """One that is none, as from a skipped step, is empty."""
    if not isinstance(given, list | None):
        raise TemplateError(f"has a {place} that does not give a list of messages")
    if len(given := given or []) > MAX_MESSAGES:
        raise TemplateError(f"has {len(given):,} messages in {place}, and at most {MAX_MESSAGES:,} are sent")
    for at, message in enumerate(given):
        where = f"message {at} of {place}"
        if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
            raise TemplateError(f'cannot send {where}: it is not an object with "role" and "content"')
        calls = message.get("tool_calls") or message.get("function_call")
        if role in ("user", "assistant") and not calls:
            yield {"role": role, "content": _content(message.get("content"), role, where)}
        elif not omit:
            what = "calls a tool" if calls else f"has the role {role[:40]!r}"
            raise TemplateError(
                f"cannot send {where}: it {what}, and a history holds only what a user and an assistant "
                "said; set otherRoles: Omit to leave such messages out"
            )


def _content(content: Any, role: str, where: str) -> str | list[Json]:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise TemplateError(f"cannot send {where}: its content is neither text nor a list of parts")
    parts = [_part(part, role, where) for part in content]
    # Every server takes text, and not every one a list.
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


def _part(part: Any, role: str, where: str) -> Json:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": given} if role == "user":
            return _image(given, where)
    kind = str(part.get("type"))[:40] if isinstance(part, dict) else type(part).__name__
    raise TemplateError(
        f"cannot send {where}: it has a part of type {kind!r}, and only text and a user's images are sent"
    )


def _image(given: Any, where: str) -> Json:
    url, detail = (given.get("url"), given.get("detail")) if isinstance(given, dict) else (given, None)
    if not isinstance(url, str) or not url.startswith(_IMAGE_URLS):
        raise TemplateError(f"cannot send {where}: an image's URL must begin with {' or '.join(_IMAGE_URLS)}")
    part = image(url)
    if detail in _DETAILS:
        part["image_url"]["detail"] = detail
    return part
