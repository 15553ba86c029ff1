"""Delimited text to rows that know their lines. Nothing here knows what a column means."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from shunter.runtime.errors import FatalError

DELIMITERS = ",;\t|"
HEADING_WITHIN = 30  # rows; titles and notes may stand above it

_NOT_TEXT = {b"PK\x03\x04": "a workbook or a zip file", b"\x1f\x8b": "compressed", b"\xd0\xcf": "a workbook"}
_TOTAL = re.compile(
    r"(grand |sub-? ?)?totals?|sum|average|mean|summe|gesamt|totale|totaal|合計|合计|总计|итого", re.I
)
_SPACES = re.compile(" *")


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


def trimmed(cells: Sequence[str], source: str) -> Iterator[str]:
    """Without spaces at their ends, unless they are in quotes. `source` is the row as written."""
    at = 0
    for cell in cells:
        spaces = _SPACES.match(source, at)
        at = spaces.end() if spaces else at
        quoted = source.startswith('"', at)
        yield cell if quoted else cell.strip()
        at += len(cell) + 1 + (cell.count('"') + 2 if quoted else 0)


def is_total(cells: Sequence[str]) -> bool:
    """Whether the row begins as the sum under a spreadsheet's table does."""
    return bool(_TOTAL.fullmatch(next(filter(None, cells), "").strip(" :*")))


def row_notes(path: str, comments: Sequence[int], totals: Sequence[int], what: str) -> Iterator[str]:
    """On the lines under the heading that may have been meant another way. A row stands for `what`."""
    if comments:
        yield f"{_places(path, comments)}: passed over as a comment, since it begins with #."
    if totals:
        yield f"{_places(path, totals)}: read as {what}, though it looks like a total. If so, remove it."


def _places(path: str, lines: Sequence[int]) -> str:
    return f"{path}:{', '.join(map(str, lines[:5]))}" + (f" and {len(lines) - 5} more" if lines[5:] else "")
