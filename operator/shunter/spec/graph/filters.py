"""The filters that Shunter adds to MiniJinja's. Patterns are RE2, so that no text can make one slow."""

import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from shunter.spec import data
from shunter.spec.graph.redaction import compiled
from shunter.spec.graph.values import Use, is_number, prepared

MAX_MATCHES = 100_000
MAX_REPLACED = 32 * 1024 * 1024  # characters
# One search is linear, but each may read far past its match, so all of a text's share a budget.
_SECONDS, _SECONDS_A_MATCH, _SECONDS_A_CHARACTER = 0.25, 50e-6, 1e-6
_GROUP = re.compile(r"\\(\d|\\)")


def from_json(text: Any) -> Any:
    given = _text(text, "fromjson").encode()
    try:
        value = data.loads(given)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"fromjson was given text that is not JSON: {error}") from None
    return prepared(value, Use(frozenset(), orders=False))


@lru_cache(maxsize=256)
def regex(source: str) -> Any:
    """Raises ValueError with the cause."""
    _refuse_escapes(source)
    try:
        return compiled(source)
    except ValueError as error:
        raise ValueError(f"the pattern {source[:80]!r} is not RE2: {error}") from None


def regex_match(text: Any, pattern: Any) -> bool:
    return regex(_text(pattern, "a pattern")).search(_text(text, "regex_match")) is not None


def regex_search(text: Any, pattern: Any) -> Any:
    match = regex(_text(pattern, "a pattern")).search(_text(text, "regex_search"))
    return None if match is None else _found(match)


def regex_findall(text: Any, pattern: Any) -> list[Any]:
    return [_found(match) for match in _matches(_text(text, "regex_findall"), pattern)]


def regex_split(text: Any, pattern: Any) -> list[str]:
    pieces, position = [], 0
    for match in _matches(_text(text, "regex_split"), pattern):
        pieces.append(text[position : match.start()])
        position = match.end()
    return [*pieces, text[position:]]


def regex_replace(text: Any, pattern: Any, replacement: Any) -> str:
    # Literal text stands at the even places, and what followed a backslash at the odd ones.
    written = _GROUP.split(_text(replacement, "a replacement"))
    _refuse_escapes(replacement)
    groups = regex(_text(pattern, "a pattern")).groups
    if missing := [mark for mark in written[1::2] if mark.isdigit() and int(mark) > groups]:
        raise ValueError(f"the replacement names group {missing[0]}, and the pattern has {groups}")
    pieces, position, size = [], 0, 0
    for match in _matches(_text(text, "regex_replace"), pattern):
        pieces.append(text[position : match.start()])
        position = match.end()
        for at, piece in enumerate(written):
            pieces.append((match.group(int(piece)) or "") if at % 2 and piece.isdigit() else piece)
            if (size := size + len(pieces[-1]) + 1) > MAX_REPLACED:
                raise ValueError(f"regex_replace would write more than {MAX_REPLACED:,} characters")
    return "".join([*pieces, text[position:]])


def strftime(moment: Any, form: Any) -> str:
    """`moment` is in seconds since 1970, or is ISO 8601 text. The result is in UTC."""
    try:
        when = datetime.fromtimestamp(moment, UTC) if is_number(moment) else datetime.fromisoformat(moment)
        when = when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        raise ValueError(
            "strftime needs seconds since 1970, or a time such as 2026-01-31T09:30:00Z"
        ) from None
    # The C library would work out %s in the machine's own time zone.
    own = {"%%": "%%", "%s": str(int(when.timestamp()))}
    return when.strftime(re.sub("%[%s]", lambda code: own[code[0]], _text(form, "a time's format")))


def _matches(text: str, pattern: Any) -> Iterator[Any]:
    limit = time.thread_time() + _SECONDS + _SECONDS_A_CHARACTER * len(text)
    for count, match in enumerate(regex(_text(pattern, "a pattern")).finditer(text), 1):
        if count > MAX_MATCHES:
            raise ValueError(f"the pattern matches more than {MAX_MATCHES:,} times")
        if time.thread_time() > limit + count * _SECONDS_A_MATCH:
            raise ValueError("the pattern takes too long: each search reads far past its match")
        yield match


def _refuse_escapes(text: str) -> None:
    """MiniJinja's strings have turned them into control characters, which would quietly match nothing."""
    if re.search("[\x01-\x08]", text):
        raise ValueError(r"write \b and \1 with two backslashes in a template's string")


def _found(match: Any) -> Any:
    """The match if the pattern has no group, the group if it has one, and else the list of them."""
    groups = list(match.groups())
    return groups if groups[1:] else groups[0] if groups else match.group(0)


def _text(value: Any, user: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{user} needs text")
    return value


FILTERS: dict[str, Callable[..., Any]] = {
    "fromjson": from_json,
    "regex_match": regex_match,
    "regex_search": regex_search,
    "regex_findall": regex_findall,
    "regex_split": regex_split,
    "regex_replace": regex_replace,
    "strftime": strftime,
}
