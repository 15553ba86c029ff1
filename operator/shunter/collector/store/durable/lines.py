"""A journal's entries as they are stored."""

from collections.abc import Sequence
from typing import NamedTuple

from shunter.collector.errors import RefusalError
from shunter.spec.errors import Code
from shunter.spec.formats.durable import Entry

ENTRY_BYTES = 128  # about what an entry takes besides its text


class Line(NamedTuple):
    number: int
    size: int
    event: bytes | None
    body: bytes | None

    @classmethod
    def of(cls, number: int, event: str | None, body: str | None) -> "Line":
        event_bytes, body_bytes = (None if text is None else text.encode() for text in (event, body))
        return cls(
            number, ENTRY_BYTES + len(event_bytes or b"") + len(body_bytes or b""), event_bytes, body_bytes
        )


def lines_of(given: Sequence[Entry], *, bodies: bool = True) -> list[Line]:
    if any(entry.number != given[0].number + at for at, entry in enumerate(given)):
        raise RefusalError(400, Code.INVALID_REQUEST, "entries: their numbers must follow one another")
    return [Line.of(entry.number, entry.event, entry.body if bodies else None) for entry in given]
