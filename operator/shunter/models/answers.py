"""What Shunter makes of a reply that it uses itself: a usable answer, its JSON, or a yes or no."""

import re
from functools import lru_cache
from typing import Any

from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.models.reasoning import answer_in
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.schemas import Schema

_FENCE = "```"
# The first word, or one that ends a clause. The "no" of "it has no errors" is no verdict.
_VERDICT = re.compile(r"\A\W*(yes\b|no(?= *(?:[^\w ]|$)))|\b(yes|no)(?= *(?:[^\w ]|$))", re.I)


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
    document = request.api.schema_of(request.body)
    return _compiled(data.dumps(document)) if document else None


@lru_cache(maxsize=128)
def _compiled(document: bytes) -> Schema | None:
    try:
        return Schema(data.loads(document))
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def verdict_in(said: str) -> bool | None:
    """A judge's yes or no: the one that it begins with, or else its last."""
    found = _VERDICT.findall(answer_in(said, "Tagged") or "")
    word = found and (found[0][0] or found[-1][1])
    return word.lower() == "yes" if word else None


def _invalid(message: str) -> RunError:
    return RunError(Code.INVALID_OUTPUT, message, transient=True)
