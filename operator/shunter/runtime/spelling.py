"""Hints for names that were mistyped."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST = 1000  # difflib takes 40 bytes for each character, and no name is near so long a word


def suggestion(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the nearest known one, if any is near."""
    names, word = list(known), word[:_LONGEST]
    in_full = sorted(name for name in names if name.endswith(f"/{word}"))  # as `OWNER/NAME`
    matches = in_full or get_close_matches(word, names, n=1)
    return f'; did you mean "{matches[0]}"?' if matches else ""
