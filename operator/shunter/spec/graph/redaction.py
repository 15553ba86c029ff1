"""Replaces text that must not be stored. Patterns are RE2, so that no input can make one slow."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

REDACTED = "[redacted]"


def compiled(source: str) -> Any:
    """Raises ValueError with the cause."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(source, options)
    except re2.error as error:
        cause = error.args[0]
        raise ValueError(cause.decode(errors="replace") if isinstance(cause, bytes) else cause) from None


@lru_cache(maxsize=1024)
def pattern(source: str) -> Any:
    """Raises ValueError with the cause."""
    if (found := compiled(source)).search(""):
        raise ValueError("it matches empty text")
    return found


def rewritten(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with `change` applied to each text, key and number. A number that it changes becomes text."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(str(key)): rewritten(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rewritten(item, change) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value if (changed := change(str(value))) == str(value) else changed
    return value


def leaves(value: Any) -> Iterator[str]:
    """Each text and number in a value, as text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
