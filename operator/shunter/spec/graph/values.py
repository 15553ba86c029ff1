"""Values on their way into and out of MiniJinja, which must neither change them nor find more in them."""

import json
from contextlib import suppress
from functools import cache, total_ordering
from typing import Any, NamedTuple

import orjson

LEAST, MOST = -(2**127), 2**128 - 1  # MiniJinja rounds the whole numbers beyond these
_SLICE = 1000  # items written at once; the interpreter is held meanwhile
_FEW = 16  # fields; a map with no more may be the wrapping of something large


class TemplateError(Exception):
    """The message completes a sentence that begins with the template's owner."""


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return _json(value, depth=4)
    except (TypeError, AttributeError):  # it holds something of MiniJinja's, or of `prepared`
        return _json(as_data(value), depth=4)


def as_data(value: Any) -> Any:
    """`value` as plain JSON data."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, _Huge):
        return int(value)
    if isinstance(value, dict):
        return {as_text(key): as_data(item) for key, item in dict.items(value)}
    if callable(value):  # a method that was named and not called
        raise TemplateError(f'reads "{getattr(value, "__name__", value)}", which is not there')
    return [as_data(item) for item in value]


def to_json(value: Any, spaces: int | bool | None = None, *, indent: int | bool | None = None) -> str:
    """The filter. MiniJinja's own escapes for HTML."""
    width = indent if spaces is None else spaces
    text = _dumps(value) if isinstance(value, str) else as_text(value)
    if width is None and "NaN" not in text and "Infinity" not in text:
        return text
    finite = json.loads(text, parse_constant=lambda _: None)
    return json.dumps(
        finite, ensure_ascii=False, indent={True: 2}.get(width) if isinstance(width, bool) else width
    )


class Use(NamedTuple):
    """What a template does that its values must be made ready for."""

    fields: frozenset[str]  # which it reads, and which Python's maps have as methods
    orders: bool


def prepared(value: Any, use: Use) -> Any:
    """`value` itself, or a copy whose maps lack those methods and whose huge numbers cannot be rounded."""
    if not use.fields and isinstance(value, dict | list):
        with suppress(TypeError):
            _refuse_wide_numbers(value, depth=4)
            return value
    return _copied(value, map_without(use.fields), use.orders)


def is_integer(value: Any) -> bool:
    return isinstance(value, int | _Huge) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    return is_integer(value) or isinstance(value, float)


_dumps = json.JSONEncoder(ensure_ascii=False).encode


def _json(value: Any, depth: int) -> str:
    if type(value) is list and len(value) > _SLICE:
        slices = (_dumps(value[at : at + _SLICE])[1:-1] for at in range(0, len(value), _SLICE))
        return f"[{', '.join(slices)}]"
    if type(value) is dict and depth and all(type(key) is str for key in value):
        pairs = (f"{_dumps(key)}: {_json(item, depth - 1)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return _dumps(value)


def _refuse_wide_numbers(value: Any, depth: int) -> None:
    """Raises TypeError for one of more than 64 bits. Writing JSON is the quickest search."""
    if type(value) is dict and depth and len(value) <= _FEW:
        for item in value.values():
            if not isinstance(item, str):
                _refuse_wide_numbers(item, depth - 1)
    elif type(value) in (list, dict) and len(value) > _SLICE:
        items = value if type(value) is list else list(value.values())
        for at in range(0, len(items), _SLICE):
            orjson.dumps(items[at : at + _SLICE])
    else:
        orjson.dumps(value)


@total_ordering
class _Huge:
    """A number that MiniJinja can pass on and write, and cannot calculate with."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __int__(self) -> int:
        return self._number

    def __repr__(self) -> str:
        return str(self._number)

    def __hash__(self) -> int:
        return hash(self._number)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Huge) and self._number == other._number

    def __lt__(self, other: Any) -> bool:
        return bool(self._number < as_data(other))


@cache
def map_without(methods: frozenset[str]) -> type[dict[str, Any]]:
    """MiniJinja answers a missing key with Python's method of that name, so `x.items` would always exist."""

    def missing(self: object) -> None:
        raise AttributeError

    hidden = dict.fromkeys(methods, property(missing))
    return type("Map", (dict,), {"__slots__": (), **hidden}) if methods else dict


def _copied(value: Any, map_type: type[dict[str, Any]], ordered: bool) -> Any:
    if isinstance(value, dict):
        return map_type([(key, _copied(item, map_type, ordered)) for key, item in value.items()])
    if isinstance(value, list):
        return [_copied(item, map_type, ordered) for item in value]
    if not isinstance(value, int) or LEAST <= value <= MOST:
        return value
    if ordered and value < 0:  # MiniJinja would put it after every other number
        raise TemplateError("compares values among which is a negative number of more than 38 digits")
    return _Huge(value)
