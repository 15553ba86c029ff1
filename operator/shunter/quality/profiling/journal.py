"""The resume file: every reply that was paid for, by a hash of its request.

It is JSON lines. The first gives the format; each other is appended as its reply comes, so a process that
is killed loses at most the calls in flight.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from shunter.runtime.errors import FatalError
from shunter.spec import data

FORMAT = 1
_KIND = "shunter profile replies"


class Journal:
    """With no stream, it remembers only for as long as it lives."""

    def __init__(self, entries: dict[str, Any] | None = None, stream: IO[bytes] | None = None) -> None:
        self.entries = entries or {}
        self._stream = stream

    def add(self, key: str, value: Any) -> None:
        self.entries[key] = value
        if self._stream:
            try:
                self._stream.write(data.dumps({"key": key, "value": value}) + b"\n")
            except OSError as error:
                raise FatalError(f"{self._stream.name}: {error.strerror}") from None


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Answers may quote the examples, so only their owner may read them.
        stream = open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    except OSError as error:
        raise FatalError(f"{path}: {error.strerror}; name another file with --resume") from None
    with stream:
        stream.seek(0)
        content = stream.read()
        entries = _entries(path, content) if content else {}
        if not content:
            stream.write(data.dumps({"kind": _KIND, "format": FORMAT}) + b"\n")
        elif not content.endswith(b"\n"):
            stream.write(b"\n")
        yield Journal(entries, stream)


def _entries(path: Path, content: bytes) -> dict[str, Any]:
    head, *lines = map(_parsed, content.split(b"\n"))
    if head.get("kind") != _KIND:
        raise FatalError(f"{path}: it is not a resume file; name another with --resume")
    if head.get("format") != FORMAT:
        raise FatalError(f"{path}: it has format {head.get('format')} and this release reads {FORMAT}")
    return {line["key"]: line["value"] for line in lines if "key" in line and "value" in line}


def _parsed(line: bytes) -> dict[str, Any]:
    """Empty for a line that was cut short, whose call is then made again."""
    try:
        value = data.loads(line)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
