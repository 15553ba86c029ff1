"""JSON for values that come from callers, models and tools: fast, bounded in depth, and exact."""

import json
from typing import Any

import orjson

MAX_DEPTH = 100
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def loads(data: bytes) -> Any:
    """Raises ValueError with the cause."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    value = orjson.loads(data)
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH and _too_deep(value):
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return json.loads(data) if may_lose_digits(data) else value


def may_lose_digits(data: bytes) -> bool:
    """Whether it may hold an integer of more than 64 bits, which orjson would round."""
    return b"0" * 19 in data.translate(_DIGITS_AS_ZERO)


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:
        return json.dumps(value).encode()


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True
