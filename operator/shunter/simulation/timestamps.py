"""Reads a column of arrival times. The column is judged whole, and a form with two readings is refused."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from dateutil.parser import parse

DAY = 86400.0
_EPOCH_FROM = 1e9  # September 2001; smaller numbers are offsets
_LONGEST_DATE = 80
# A date that lacks a part takes it from the default, and so comes out differently for each of these.
_DEFAULTS = datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC)
_DATE_WORD = re.compile(r"(\d+)|([a-z]{3})[a-z]*")
_NUMBER = re.compile(r"[+-]?(\d+([.,' ]\d+)*\.?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MOMENT = re.compile(
    r"(?:(?P<date>.*?[^\s,T:])(?:T|:|,? +))??"
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?(?: UTC)?",
    re.ASCII | re.IGNORECASE,
)
_FORMS = "write seconds, such as 12.5, or a date and time, such as 2024-03-01 14:05:09.250"


class Unreadable(Exception):
    """`at` is the place in the column of the value at fault."""

    def __init__(self, at: int, cause: str) -> None:
        super().__init__(cause)
        self.at = at


@dataclass(frozen=True)
class Instants:
    seconds: list[float]
    absolute: bool  # if not, they count from the start of the trace


def looks_like_time(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text) or _MOMENT.fullmatch(text))


def is_moment(text: str) -> bool:
    return bool(_MOMENT.fullmatch(text))


def read_timestamps(texts: Sequence[str], unit: float | None) -> Instants:
    """`unit` is the seconds in one unit of a plain number, if the heading says."""
    numeric = bool(_NUMBER.fullmatch(texts[0]))
    for at, text in enumerate(texts):
        if not (_NUMBER if numeric else _MOMENT).fullmatch(text):
            mixed = f"is not written like the first time, {texts[0]}"
            raise Unreadable(at, mixed if looks_like_time(text) else f"is not a time; {_FORMS}")
    return _numbers(texts, unit) if numeric else Instants(_moments(texts), absolute=True)


def _numbers(texts: Sequence[str], unit: float | None) -> Instants:
    point = _decimal_mark(texts)
    shape = re.compile(rf"\+?(\d*|[1-9]\d{{0,2}}([^\d{point}eE]\d{{3}})+)([{point}]\d*)?([eE][+-]?\d+)?")
    values = []
    for at, text in enumerate(texts):
        if not shape.fullmatch(text):
            raise Unreadable(at, "is negative" if text[0] == "-" else "is not written like the other numbers")
        values.append(float(re.sub(rf"[^-+\deE{point}]", "", text).replace(",", ".")))
        if not math.isfinite(values[-1]):
            raise Unreadable(at, "is too large to be a time")
        if values[-1] >= _EPOCH_FROM and 0 < text.lower().find("e") < 11:
            raise Unreadable(at, "has lost its last digits to a spreadsheet; save the column as text")
    least = min(values)
    if unit is None:  # Unix time, in seconds down to nanoseconds
        unit = next((scale for scale in (1e-9, 1e-6, 1e-3) if least * scale >= _EPOCH_FROM), 1.0)
    return Instants([value * unit for value in values], absolute=least * unit >= _EPOCH_FROM)


def _decimal_mark(texts: Sequence[str]) -> str:
    doubtful = None
    for at, text in enumerate(texts):
        marks = re.findall(r"[.,]", text)
        if _GROUPED.fullmatch(text):
            doubtful = at if doubtful is None and "," in text else doubtful
        elif marks:
            repeated = marks[1:] and len(set(marks)) == 1
            return "." if (marks[-1] == ".") != bool(repeated) else ","
    if doubtful is not None:
        raise Unreadable(doubtful, "may have a decimal comma or a thousands mark; use a point, or no mark")
    return "."


def _moments(texts: Sequence[str]) -> list[float]:
    found = [match for text in texts if (match := _MOMENT.fullmatch(text))]
    for at, match in enumerate(found):
        for part, name in (("date", "a date"), ("zone", "a time zone")):
            if bool(match[part]) != bool(found[0][part]):
                raise Unreadable(at, f"and the first time, {texts[0]}, must both have {name}, or neither")
        if match["second"] is None:
            raise Unreadable(at, "has no seconds, so bursts are lost; save times with their seconds")
    days = _days([match["date"] for match in found])
    seconds = [day + _time_of_day(at, match) for at, (day, match) in enumerate(zip(days, found, strict=True))]
    for at in range(1, len(seconds)) if not found[0]["date"] else ():
        if seconds[at - 1] - seconds[at] > DAY / 2:
            raise Unreadable(at, "seems to be on the next day; add the dates")
    return seconds


def _time_of_day(at: int, match: re.Match[str]) -> float:
    hour, minute, second = int(match["hour"]), int(match["minute"]), float(match["second"].replace(",", "."))
    if hour > (12 if match["half"] else 23) or minute > 59 or second >= 61:
        raise Unreadable(at, "is not a time of day")
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    zone, offset = (match["zone"] or "Z").replace(":", ""), 0
    if zone[0] in "+-":
        offset = int(zone[0] + "1") * (int(zone[1:3]) * 3600 + int(zone[3:] or 0) * 60)
    return hour * 3600 + minute * 60 + second - offset


def _days(dates: Sequence[str | None]) -> list[float]:
    """Day-first and month-first are both tried. They may differ only by a shift, which a trace ignores."""
    distinct = [date for date in dict.fromkeys(dates) if date]
    readings = [{date: _midnight(date, day_first) for date in distinct} for day_first in (True, False)]
    whole = [
        {date: day for date, day in reading.items() if day is not None}
        for reading in readings
        if None not in reading.values()
    ]
    if not whole:
        best = min(readings, key=lambda reading: list(reading.values()).count(None))
        date = next(date for date, day in best.items() if day is None)
        raise Unreadable(dates.index(date), "has no valid date; write it like 2024-03-01")
    for date in distinct:
        if len({reading[date] - reading[distinct[0]] for reading in whole}) > 1:
            raise Unreadable(
                dates.index(date), "may have the day or the month first; write it like 2024-03-01"
            )
    return [whole[0][date] if date else 0.0 for date in dates]


def _midnight(date: str, day_first: bool) -> float | None:
    # Its numbers and the starts of its words, so that 2024年3月1日 and "1 mars 2024" are dates too.
    words = [number or word for number, word in _DATE_WORD.findall(date.lower())]
    numbers = [word for word in words if word.isdigit()]
    if len(date) > _LONGEST_DATE or len(numbers) not in (2, 3):
        return None
    year_first = len(numbers[0]) == 4
    try:
        one, other = (
            parse(" ".join(words), default=default, dayfirst=day_first and not year_first, fuzzy=True)
            for default in _DEFAULTS
        )
    except (ValueError, OverflowError):
        return None
    # Where the order asked for gives no date, the parser swaps day and month. A column has one order.
    swapped = numbers[2:] and not year_first and int(numbers[0]) != (one.day if day_first else one.month)
    return one.timestamp() if one == other and not swapped else None
