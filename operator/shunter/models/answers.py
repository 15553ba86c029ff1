"""What Shunter makes of a reply that it uses itself: a usable answer, its JSON, or a yes or no."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.models.reasoning import answer_in
from shunter.runtime.fairness import in_thread
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.schemas import Schema

_FENCE = "```"
_JOIN = r"[-\u2010\u2011'\u2019]"  # inside a word
_YES, _NO = (rf"\b(?<!\w{_JOIN}){word}\b(?!{_JOIN}\w)" for word in ("yes", "no"))
_OR = r"[ *`\"'\u2018-\u201d]{0,5}(?:\bor\b|[/|])[ *`\"'\u2018-\u201d]{0,5}"
_ECHO = re.compile(rf"\b(?:yes{_OR}no|no{_OR}yes)\b", re.I)
_CLAUSE_END = r"(?= *+(?:[^\w ]|$))"
# The "no" of "no errors" is no verdict, and that of "no it does not" is.
_OPENING = rf"({_YES}|{_NO}(?:{_CLAUSE_END}|(?= ++(?:it|they|this|that|there|the|because|since)\b)))"
_VERDICTS = [  # the surest first
    re.compile(pattern, re.I)
    for pattern in (
        rf"\A\W*+{_OPENING}",
        rf"\bverdict\W{{0,4}}:\W{{0,8}}{_OPENING}",
        rf"[:?]\W{{0,8}}{_OPENING}|({_YES}|{_NO}){_CLAUSE_END}",
    )
]


def usable(reply: Completion) -> Completion:
    """Raises RunError unless it holds an answer, or tool calls that are whole."""
    if reply.declined:
        raise RunError(Code.INVALID_OUTPUT, "the model declined to answer")
    if reply.truncated and reply.tool_uses:
        raise RunError(
            Code.INVALID_OUTPUT, "the model reached its token limit inside a tool call; raise maxTokens"
        )
    if reply.truncated and not reply.text.strip():
        raise _invalid("the model gave no answer before its token limit; raise maxTokens")
    if reply.unanswered:
        raise _invalid("the model gave no answer")
    return reply


def json_text(text: str) -> str:
    """The text itself, or what it has in a code fence."""
    if (text := text.strip()).startswith(("{", "[", '"')) or text.count(_FENCE) < 2:
        return text
    fenced = text[text.index(_FENCE) + len(_FENCE) : text.rindex(_FENCE)]
    return (fenced[4:] if fenced[:4].lower() == "json" else fenced).strip()


def conforming(text: str, schema: Schema, demanded_by: str, *, truncated: bool = False) -> Any:
    """Some servers ignore `response_format` and still answer 200, so a reply is always checked."""
    try:
        value = data.loads(text.encode())
    except ValueError:
        if truncated:
            raise _invalid("the model's answer was cut off at its token limit; raise maxTokens") from None
        raise _invalid(f"the model's answer breaks {demanded_by}: it is not JSON") from None
    if violation := schema.violation(value):
        raise _invalid(f"the model's answer breaks {demanded_by}: {violation}")
    return value


def schema_asked_by(request: ModelRequest) -> Schema | None:
    """That of an application's request. One that is no schema is the server's to refuse."""
    asked = _asked_by(request)
    return asked.compile() if asked else None


async def compile_schema(request: ModelRequest) -> None:
    """Readies `schema_asked_by` in a thread, since even a light request's schema may be slow to check."""
    if (asked := _asked_by(request)) and not asked.compiled:
        await in_thread(asked.compile)


@dataclass
class _Asked:
    document: bytes
    compiled: bool = False
    schema: Schema | None = None

    def compile(self) -> Schema | None:
        if not self.compiled:
            with suppress(ValueError, TypeError, LookupError, AttributeError):
                self.schema = Schema(data.loads(self.document))
            self.compiled = True
        return self.schema


_small, _large = lru_cache(maxsize=128)(_Asked), lru_cache(maxsize=4)(_Asked)


def _asked_by(request: ModelRequest) -> _Asked | None:
    if not (document := request.api.schema_of(request.body)):
        return None
    text = data.dumps(document)
    return _small(text) if len(text) <= data.LARGE_BYTES else _large(text)


def verdict_in(said: str) -> bool | None:
    """A judge's yes or no: the one that it begins with, or calls its verdict, or else its last."""
    text = _ECHO.sub("which", answer_in(said, "Tagged") or "")
    for pattern in _VERDICTS:
        if found := pattern.findall(text):
            return "".join(found[-1]).lower() == "yes"
    return None


def _invalid(message: str) -> RunError:
    return RunError(Code.INVALID_OUTPUT, message, transient=True)
