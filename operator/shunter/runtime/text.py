"""The one place where bytes from outside become text, and where text is made fit to encode again."""

import re
from contextlib import suppress
from typing import NamedTuple

WINDOWS = "cp1252"
# Among more code pages than one, a short file's accents are a matter of chance.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", WINDOWS)
# Files that were joined have a byte order mark at the start of each part: after a line, or after JSON.
_MARKS = re.compile(r"\ufeff(?<![^\r\n}\]]\ufeff)\ufeff*")


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(content: bytes, charset: str | None = None) -> Decoded:
    """`charset` is what the sender declared. Bytes that spell nothing become U+FFFD; marks are dropped."""
    encoding = charset if charset and _is_charset(charset) else None
    if encoding is None:
        import chardet  # its tables take tens of megabytes

        whole = content + content[:4]  # or an accent in the last byte passes for UTF-8 that was cut short
        found = chardet.detect(
            whole, max_bytes=len(whole) + 1, include_encodings=_ENCODINGS, compat_names=False
        )
        encoding = found["encoding"] or "utf-8"
    return Decoded(_MARKS.sub("", content.decode(encoding, "replace")), encoding)


def _is_charset(name: str) -> bool:
    with suppress(LookupError, ValueError):
        return isinstance(b" ".decode(name, "replace"), str)
    return False


def well_formed(text: str) -> str:
    """With `?` for each half of a surrogate pair, which JSON's escapes and a command line can hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
