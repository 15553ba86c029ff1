"""Whether an answer is the expected one. Spelling is forgiven, and meaning is never guessed at."""

import math
import unicodedata
from decimal import Decimal
from typing import Any

from shunter.comparison.numbers import ascii_digits, number_in, readings
from shunter.spec import data
from shunter.spec.graph.templates import as_text

_WRAPPERS = ("**", "**"), ("`", "`"), ('"', '"'), ("'", "'"), ("“", "”"), ("«", "»"), ("「", "」")
_STOPS = ".。।"
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"))
_TYPOGRAPHY = str.maketrans("‘’“”", "''\"\"")
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


def folded(text: str) -> str:
    """The text less its case, spacing, Unicode form, digits' script, enclosing quotes and final full stop."""
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    text = " ".join(ascii_digits(text).translate(_INVISIBLE).split())
    text = text.rstrip(_STOPS).rstrip() or text
    for opening, closing in _WRAPPERS:
        inner = text[len(opening) : -len(closing)]
        if text.startswith(opening) and text.endswith(closing) and inner and closing not in inner:
            text = inner.rstrip(_STOPS).strip() or inner
    return text.translate(_TYPOGRAPHY)


def matches(answer: Any, expected: Any, language: str | None = None) -> bool:
    """Either may be text that spells the other's type. Lists keep their order, and maps do not."""
    if isinstance(answer, dict | list) or isinstance(expected, dict | list):
        return _same_structure(parsed(answer), parsed(expected), language)
    ours, theirs = folded(as_text(answer)), folded(as_text(expected))
    if isinstance(answer, bool) or isinstance(expected, bool):
        return _TRUTH.get(ours) is _TRUTH.get(theirs)
    if ours == theirs:
        return True
    wanted = number_in(theirs, language) if isinstance(expected, str) else _number(expected)
    # Asked in German, a model may write numbers either way, so both of its readings count.
    given = (
        {number_in(ours, None), number_in(ours, language)} if isinstance(answer, str) else {_number(answer)}
    )
    if wanted is not None:
        inexact = isinstance(answer, float)  # such as the sum of 0.1 and 0.2
        return wanted in given or (inexact and math.isclose(answer, wanted, rel_tol=1e-12))
    left, right = parsed(answer), parsed(expected)
    return isinstance(left, dict | list) and _same_structure(left, right, language)


def is_ambiguous(text: str) -> bool:
    """Whether it is a number that reads differently from one country to the next."""
    return len(readings(text)) > 1


def _number(value: Any) -> Decimal | None:
    return None if value is None else Decimal(repr(value))


def _same_structure(answer: Any, expected: Any, language: str | None) -> bool:
    if isinstance(answer, dict) and isinstance(expected, dict):
        return answer.keys() == expected.keys() and all(
            matches(answer[key], expected[key], language) for key in answer
        )
    if isinstance(answer, list) and isinstance(expected, list) and len(answer) == len(expected):
        return all(matches(one, other, language) for one, other in zip(answer, expected, strict=True))
    return False


def parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return data.loads(value.strip().strip("`").removeprefix("json").encode())
    except ValueError:
        return value
