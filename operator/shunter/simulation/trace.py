"""Reads an arrival trace: CSV with a row for each request, as logs, scripts and spreadsheets save it.

No row is passed over in silence, except blank ones, and titles above the heading.
"""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from shunter.runtime.errors import FatalError
from shunter.runtime.text import decode
from shunter.simulation.timestamps import DAY, Unreadable, is_moment, looks_like_time, read_timestamps
from shunter.spec.manifests import tables
from shunter.spec.manifests.tables import DELIMITERS, HEADING_WITHIN

MAX_SECONDS = 8 * DAY
_SERIAL_DAYS = range(36526, 73051)  # the years 2000 to 2099
# Headings, most telling first, and the units that may follow them.
_TIMES = (
    *("arrival", "arrivaltime", "arrivedat", "timestamp", "datetime", "time", "ts", "t", "at"),
    *("start", "starttime", "startedat", "createdat", "offset", "elapsed", "unixtime", "epoch", "", "date"),
)
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
}
_WORKFLOWS = ("workflow", "workflowname", "agentworkflow")
_COUNTS = ("count", "requests", "arrivals", "rate", "rps", "qps")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A|#{3,20}")

_Line = tuple[int, list[str]]


@dataclass(frozen=True, slots=True)
class Row:
    at: float  # seconds from the start
    workflow: str | None
    line: int
    namespace: str | None = None


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    heading: _Line | None
    time: tuple[int, ...]  # one column, or a date's and a time's
    unit: float | None = None
    workflow: int | None = None
    namespace: int | None = None


def read_trace(path: str, note: Callable[[str], None] = lambda text: None) -> list[Row]:
    """Rows in order of time. Raises FatalError, naming the line and the cause."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise FatalError(f"{path}: {error.strerror}") from None
    text = _decoded(path, data)
    layout = _layout(path, text)
    after, names = layout.heading or (0, [])
    remarks: list[_Line] = []
    lines = [
        line
        for line in _lines(path, text, layout.delimiter, remarks.append)
        if line[0] > after and line[1] != names
    ]
    if not lines:
        raise FatalError(f"{path}:{after}: there are no arrivals under the heading")
    for number, cells in lines:
        _check_row(f"{path}:{number}", cells, layout)
    texts = [" ".join(cells[column] for column in layout.time) for _, cells in lines]
    try:
        timestamps = read_timestamps(texts, layout.unit)
    except Unreadable as error:
        raise FatalError(f'{path}:{lines[error.at][0]}: "{texts[error.at][:60]}" {error}') from None
    moment = None if timestamps.absolute else next(filter(is_moment, lines[0][1]), None)
    if moment and not _plain(names[layout.time[0]]).startswith("arriv"):  # the numbers may be latencies
        raise FatalError(
            f'{path}:{lines[0][0]}: "{texts[0]}" or "{moment}" may be the arrival; name its column "arrival"'
        )
    first = min(timestamps.seconds)
    origin = first if timestamps.absolute or first > 3600 else 0.0
    rows = [
        Row(
            round(seconds - origin, 6),
            None if layout.workflow is None else cells[layout.workflow],
            number,
            _namespace(cells, layout),
        )
        for seconds, (number, cells) in zip(timestamps.seconds, lines, strict=True)
    ]
    rows.sort(key=lambda row: row.at)
    _check_span(path, rows, int(origin), unit_is_assumed=not timestamps.absolute and layout.unit is None)
    comments = [number for number, cells in remarks if number > after and cells[0].startswith("#")]
    totals = [number for number, cells in lines[-HEADING_WITHIN:] if tables.is_total(cells)]
    for text in tables.row_notes(path, comments, totals, "an arrival"):
        note(text)
    return rows


def _namespace(cells: Sequence[str], layout: _Layout) -> str | None:
    at = layout.namespace
    return None if at is None else "".join(cells[at : at + 1]) or None


def _decoded(path: str, data: bytes) -> str:
    if kind := tables.binary_kind(data):
        raise FatalError(f"{path}: it is {kind}; save the trace as plain CSV")
    # Times and workflows' names are ASCII, so the code page of other text does not matter.
    return decode(data).text.rstrip("\x1a")


def _lines(
    path: str, text: str, delimiter: str, remark: Callable[[_Line], None] = lambda line: None
) -> Iterator[_Line]:
    for number, end, row in tables.rows(path, text, delimiter):
        if end > number and any(map(looks_like_time, _later_lines(row, delimiter))):
            raise FatalError(f"{path}:{number}: a quote is left open, and swallows the rows below it")
        cells = [unicodedata.normalize("NFKC", cell).strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and _is_remark(cells):
            remark((number, cells))
        elif cells:
            yield number, cells


def _is_remark(cells: Sequence[str]) -> bool:
    """A heading, an id and a spreadsheet's error may also begin with #."""
    if not cells[0].startswith(("#", "```")) or _SPREADSHEET_ERROR.fullmatch(cells[0]):
        return False
    return not _time_columns(cells) and not any(map(looks_like_time, cells))


def _later_lines(row: Sequence[str], delimiter: str) -> Iterator[str]:
    for cell in row:
        for line in cell.splitlines()[1:]:
            yield from line.split(delimiter)


def _layout(path: str, text: str) -> _Layout:
    heads = {mark: list(islice(_lines(path, text, mark), HEADING_WITHIN)) for mark in DELIMITERS}
    if not heads[","]:
        raise FatalError(f"{path}: it is empty")
    headed = [layout for mark, lines in heads.items() if (layout := _headed(path, mark, lines))]
    if headed:  # with one column, the last mark leaves a decimal comma whole
        return max(reversed(headed), key=lambda layout: len(layout.heading[1]) if layout.heading else 0)
    number, cells = (heads["|"] or heads[","])[0]  # left whole, a row may pass for a comment
    if (
        heads["|"]
        and len(cells) == 1
        and looks_like_time(cells[0])
        and not re.fullmatch(r"[\d.]+(,[\d.]+)+", cells[0])
    ):
        return _Layout("|", None, (0,))
    raise FatalError(
        f'{path}:{number}: found no heading for arrival times in "{"|".join(cells)[:80]}"; '
        'name that column "timestamp" or "seconds", and that of workflows "workflow"'
    )


def _headed(path: str, delimiter: str, lines: Sequence[_Line]) -> _Layout | None:
    """The heading is the last row before the data that names a time; a title may name one too."""
    layout = None
    for number, cells in lines:
        columns = _time_columns(cells)
        if columns and not any(map(looks_like_time, cells)):
            names = [_plain(cell) for cell in cells]
            (rank, column, unit), *others = columns
            if others and others[0][0] == rank:
                raise FatalError(
                    f'{path}:{number}: "{cells[column]}" and "{cells[others[0][1]]}" both name times'
                )
            if count := next((name for name in names if name in _COUNTS), None):
                raise FatalError(f'{path}:{number}: it has a column "{count}"; give a row for each request')
            time = (names.index("date"), column) if names[column] == "time" and "date" in names else (column,)
            workflow = next((at for at, name in enumerate(names) if name in _WORKFLOWS), None)
            layout = _Layout(
                delimiter,
                (number, cells),
                time,
                unit,
                workflow,
                names.index("namespace") if "namespace" in names else None,
            )
        elif layout and any(map(looks_like_time, cells)):
            break
    return layout


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.lower())


def _time_columns(cells: Sequence[str]) -> list[tuple[int, int, float | None]]:
    """Each one's rank, place and unit, best first."""
    found = []
    for column, name in enumerate(_plain(cell).removesuffix("utc") for cell in cells):
        ranks = [
            (rank, column, _UNITS.get(rest))
            for rank, word in enumerate(_TIMES)
            if name and name.startswith(word) and ((rest := name[len(word) :]) in _UNITS or not rest)
        ]
        found += ranks[:1]
    return sorted(found, key=lambda entry: entry[:2])


def _check_row(where: str, cells: Sequence[str], layout: _Layout) -> None:
    width = len(layout.heading[1]) if layout.heading else 1
    if len(cells) > width:
        raise FatalError(f"{where}: the row has {len(cells)} fields and the heading has {width}")
    for column in (*layout.time, layout.workflow):
        if column is not None and not "".join(cells[column : column + 1]):
            lack = "workflow" if column == layout.workflow else "time"
            raise FatalError(f"{where}: the row has no {lack}: {layout.delimiter.join(cells)[:60]!r}")


def _check_span(path: str, rows: Sequence[Row], origin: int, *, unit_is_assumed: bool) -> None:
    first, middle, last = rows[0], rows[len(rows) // 2], rows[-1]
    if last.at > MAX_SECONDS:
        odd = first if middle.at - first.at > last.at - middle.at else last
        hint = '; if these are milliseconds, name the column "ms"' if unit_is_assumed else ""
        raise FatalError(
            f"{path}:{odd.line}: this row makes the trace {last.at / DAY:,.1f} days long, "
            f"and the limit is {MAX_SECONDS / DAY:g}{hint}"
        )
    if unit_is_assumed and origin in _SERIAL_DAYS and rows[1:] and last.at < MAX_SECONDS / DAY:
        raise FatalError(
            f"{path}:{first.line}: these look like a spreadsheet's day numbers; "
            'format them as dates and times, or else name the column "seconds"'
        )
