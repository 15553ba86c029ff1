"""What an unquoted scalar means to kubectl: YAML 1.1, without timestamps or base-60 numbers."""

import json
import math
import re
from decimal import Decimal, InvalidOperation

Scalar = str | int | float | bool | None


def _spellings(words: str, value: Scalar) -> dict[str, Scalar]:
    return {case(word): value for word in words.split() for case in (str.lower, str.title, str.upper)}


_WORDS = {
    "": None,
    **_spellings("~ null", None),
    **_spellings("y yes on true", True),
    **_spellings("n no off false", False),
    **_spellings(".inf +.inf", math.inf),
    **_spellings("-.inf", -math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
# The bounds keep `int` away from endless digits. What is longer than 64 bits is a float anyway.
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,64}|0[oO][0-7]{1,64}|0[bB][01]{1,64}|[1-9][0-9]{0,19})")
_OCTAL = re.compile(r"[-+]?0[0-7]{0,64}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def resolve(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl sends JSON, in which it writes 3.0 as 3.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def is_rounded(text: str, value: float, places: int | None = None) -> bool:
    """Whether `value` differs from `text` in a digit that is written. Those past `places` may go."""
    if not _FLOAT.fullmatch(digits := text.replace("_", "")) or _OCTAL.fullmatch(digits):
        return False
    try:
        written = Decimal(digits)
    except InvalidOperation:  # an exponent of twenty digits
        return True
    if written == Decimal(repr(value)):
        return False
    if not value or not math.isfinite(value):
        return True
    last = int(written.as_tuple().exponent)
    return 2 * abs(Decimal(value) - written) > Decimal(10) ** (last if places is None else max(last, -places))


def rounded_in(document: str) -> str | None:
    """The first number in this JSON that a parser would round."""
    found: list[str] = []
    json.loads(document, parse_float=found.append, parse_int=str)
    return next((text for text in found if is_rounded(text, float(text))), None)


def as_key(value: Scalar) -> str:
    """JSON has only text keys, so kubectl turns the others into text."""
    return str(value).lower() if isinstance(value, bool) else str(value)
