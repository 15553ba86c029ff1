"""JSON for values that come from callers, models and tools: fast, bounded in depth, and exact.

orjson holds the interpreter until it is done. A document with many items is therefore read and written in a
slower way that lets other threads run, so that a worker thread can do it without holding up the event loop.
"""

import codecs
import json
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from shunter.runtime import memory
from shunter.runtime.fairness import is_heavy, off_loop

MAX_DEPTH = 100
LARGE_BYTES = 64 * 1024  # below this, nothing about a document is worth counting
MANY_ITEMS = 20_000
SLICE_ITEMS = 1000

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_PIECE = 1024 * 1024


def loads(data: bytes) -> Any:
    """Raises ValueError with the cause."""
    data = unmarked(data)
    if len(data) > LARGE_BYTES and _count(data, b",") > MANY_ITEMS:
        return _loads_gently(data)
    value = orjson.loads(data)
    if _count(data, b"[") + _count(data, b"{") > MAX_DEPTH:
        _survey(value)
    return json.loads(data) if may_lose_digits(data) else value


def unmarked(data: bytes) -> bytes:
    """JSON forbids a byte order mark, and lets a reader pass over one."""
    return data.removeprefix(codecs.BOM_UTF8)


async def parsed(data: bytes) -> Any:
    """As `loads`, for a payload: its memory is charged first, and a large one is read off the event loop."""
    memory.charge(len(data) if len(data) <= LARGE_BYTES // 16 else await off_loop(size_when_parsed, data))
    return await off_loop(loads, data) if len(data) > LARGE_BYTES else loads(data)


async def parsed_own(data: bytes) -> Any:
    """As `parsed`, for what `dumps` wrote. Its values were bounded, and may lie a few levels deeper now."""
    memory.charge(len(data) if len(data) <= LARGE_BYTES // 16 else await off_loop(size_when_parsed, data))
    return await off_loop(lambda: json.loads(data, object_hook=lambda one: one))


def size_when_parsed(data: bytes) -> int:
    """An estimate, from CPython's sizes for a dict, a list, and any other value with its slot."""
    return len(data) + 184 * _count(data, b"{") + 64 * _count(data, b"[") + 40 * _count(data, b",")


def may_lose_digits(data: bytes) -> bool:
    """Whether it may hold an integer of more than 64 bits, which orjson would round."""
    pieces = (
        (data[at : at + _PIECE + 19] for at in range(0, len(data), _PIECE))
        if data[_PIECE : _PIECE + 1]
        else (data,)
    )
    return any(b"0" * 19 in piece.translate(_DIGITS_AS_ZERO) for piece in pieces)


def dumps(value: Any) -> bytes:
    return b"".join(_pieces(value, 6)) if is_heavy() else _dumps(value)


def _dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:
        return json.dumps(value).encode()


def _pieces(value: Any, depth: int) -> Iterator[bytes | memoryview]:
    """A long list or map goes in slices. One that is short may hold a long one, so it is looked into."""
    if not (depth and isinstance(value, dict | list) and value):
        yield _dumps(value)
        return
    is_map, mark = isinstance(value, dict), b""
    items = iter(value.items() if isinstance(value, dict) else value)
    yield b"{" if is_map else b"["
    while some := list(islice(items, SLICE_ITEMS if len(value) > 32 else 1)):
        yield mark
        mark = b","
        if len(value) > 32:
            yield _dumps(dict(some) if is_map else some)[1:-1]
        elif is_map:
            yield _dumps({some[0][0]: 0})[1:-1].rpartition(b":")[0] + b":"
            yield from _pieces(some[0][1], depth - 1)
        else:
            yield from _pieces(some[0], depth - 1)
    yield b"}" if is_map else b"]"


def _count(data: bytes, mark: bytes) -> int:
    if len(data) <= _PIECE:
        return data.count(mark)
    return sum(data.count(mark, at, at + _PIECE) for at in range(0, len(data), _PIECE))


def _loads_gently(data: bytes) -> Any:
    """Each call of a hook is a chance for another thread. It accepts just what orjson does."""

    def finite(text: str) -> float:
        if not math.isfinite(number := float(text)):
            raise ValueError(f"{text[:40]} is not a finite number")
        return number

    try:
        value = json.loads(
            data.decode(),
            object_hook=lambda one: one,
            parse_int=lambda text: int(text),
            parse_float=finite,
            parse_constant=finite,
        )
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    _survey(value, check_text=b"\\ud" in data or b"\\uD" in data)
    return value


def _survey(value: Any, *, check_text: bool = False, depth: int = 0) -> None:
    """Raises ValueError if it is too deep, or if its text has half of a surrogate pair."""
    if type(value) is str:
        value.encode()
    if type(value) not in (dict, list):
        return
    if depth == MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if len(value) > SLICE_ITEMS and (allowance := memory.current.get()):
        allowance.items += value.values() if type(value) is dict else value
    if check_text and type(value) is dict:
        "".join(value).encode()
    for item in value.values() if type(value) is dict else value:
        if check_text or type(item) is dict or type(item) is list:
            _survey(item, check_text=check_text, depth=depth + 1)
