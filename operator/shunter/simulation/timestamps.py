"""Reads a column of arrival times. The column is judged whole, and a form with two readings is refused."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

DAY = 86400.0
_EPOCH_FROM = 1e9  # September 2001; smaller numbers are offsets
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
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
    numbers = re.findall(r"\d+", date)
    named = [_MONTHS.index(w[:3]) + 1 for w in re.findall(r"[a-z]+", date.lower()) if w[:3] in _MONTHS]
    if len(numbers) + len(named) != 3 or named[1:]:
        return None
    year = int(numbers.pop(0 if len(numbers[0]) == 4 else -1))
    rest = [int(number) for number in numbers]
    if named:
        month, day = named[0], rest[0]
    else:
        month, day = reversed(rest) if day_first and not date[:4].isdigit() else rest
    try:
        return datetime(year + 2000 * (year < 100), month, day, tzinfo=UTC).timestamp()
    except (ValueError, OverflowError):
        return None
