"""Text on its way out, with whatever could steer a terminal or reorder a line written as an escape."""

import re
import sys
from typing import TextIO

# Controls but for tab and newline; direction embeddings, overrides and isolates; halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(*parts: object, file: TextIO | None = None, end: str = "\n") -> None:
    """`print`, for people."""
    print(printable(" ".join(map(str, parts))), file=file or sys.stdout, end=end, flush=True)


def say_json(document: str) -> None:
    """With JSON's own escapes, so that a program still reads the same value."""
    print(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", document), flush=True)
