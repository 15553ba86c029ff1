"""Delimited text to rows that know their lines. Nothing here knows what a column means."""

import csv
import io
from collections.abc import Iterator

from shunter.runtime.errors import FatalError

DELIMITERS = ",;\t|"
HEADING_WITHIN = 30  # rows; titles and notes may stand above it

_NOT_TEXT = {b"PK\x03\x04": "a workbook or a zip file", b"\x1f\x8b": "compressed", b"\xd0\xcf": "a workbook"}


def binary_kind(data: bytes) -> str | None:
    """What the file is, if it is one of those that people mistake for CSV."""
    return next((kind for mark, kind in _NOT_TEXT.items() if data.startswith(mark)), None)


def rows(
    path: str, text: str, delimiter: str, *, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """Each row's first line, last line and cells. With `strict`, a stray quote is an error."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)
    end = 0
    try:
        for row in reader:
            first, end = end + 1, reader.line_num
            yield first, end, row
    except csv.Error as error:
        advice = '; close the quote, and write one inside quoted text as ""' if strict else ""
        raise FatalError(f"{path}:{end + 1}: it is not CSV ({error}){advice}") from None
