"""Costs, for a terminal and for a spreadsheet."""

import csv
import io
import os
import re
from datetime import UTC, datetime
from urllib.parse import urlencode

from pydantic.alias_generators import to_camel

from shunter.models.http import new_session
from shunter.quality.router import Router
from shunter.runtime.printing import printable, say
from shunter.spec.formats.costs import AMOUNTS, COSTS_PATH, CostQuery, Costs, Totals

# A spreadsheet leaves such a name alone: it begins with a letter, and is no date, number or truth value.
_PLAIN = re.compile(r"\(?[^\W\d_].*", re.S)
_READ_AS_VALUE = re.compile(
    r"true|false|(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)[-/., ]*\d[-/., \d]*",
    re.I,
)


async def read_costs(server: str, asked: CostQuery, headers: dict[str, str]) -> Costs:
    query = urlencode(asked.model_dump(exclude_none=True) | {"by": ",".join(asked.by)})
    async with new_session() as session:
        session.headers.update(headers)
        router = Router(session, server, os.environ.get("SHUNTER_API_KEY"))
        return await router.read(Costs, "GET", f"{COSTS_PATH}?{query}")


def as_csv(costs: Costs) -> str:
    """With no row for the total, so that a column can be summed."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join([*costs.by, *map(to_camel, AMOUNTS)]) + "\n")
    for row in costs.rows:
        names = [as_text(getattr(row, name) or "") for name in costs.by]
        writer.writerow([*names, *(getattr(row, name) for name in AMOUNTS)])
    return text.getvalue()


def as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from taking it for a formula, a number or a date."""
    # Where the separator is a semicolon or a tab, a spreadsheet would begin a cell after one.
    name = re.sub(r";(?=[\s\"]*+[-=+@])", ";'", _one_line(name))
    return name if not name or (_PLAIN.fullmatch(name) and not _READ_AS_VALUE.fullmatch(name)) else f"'{name}"


def show_costs(costs: Costs) -> None:
    if costs.rows:
        labels = len(costs.by)
        lines = [[*map(str.upper, costs.by), "CALLS", "INPUT", "CACHED", "OUTPUT", "COST"]]
        lines += [
            [*(_one_line(getattr(row, name) or "-") for name in costs.by), *_figures(row)]
            for row in costs.rows
        ]
        lines.append(["total", *[""] * (labels - 1), *_figures(costs.total)])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            cells = enumerate(zip(line, widths, strict=True))
            say(
                "  ".join(cell.ljust(wide) if at < labels else cell.rjust(wide) for at, (cell, wide) in cells)
            )
        say()
    else:
        say("No call was counted.")
    first = costs.counted_since
    if (start := first if costs.since is None else costs.since) is not None:
        say(f"From {_hour(start)} until {'now' if costs.until is None else _hour(costs.until)}.")
    if first is not None and costs.since is not None and costs.since < first:
        say(f"The earliest sum is of {_hour(first)}.")
    if unknown := costs.total.calls_without_usage:
        say(f"Backends reported no tokens for {unknown:,} of these calls, as when a stream is cut.")


def _one_line(name: str) -> str:
    return printable(name).replace("\n", "\\n").replace("\t", "\\t")


def _figures(totals: Totals) -> list[str]:
    counts = totals.calls, totals.input_tokens, totals.cached_tokens, totals.output_tokens
    return [*(f"{count:,}" for count in counts), f"{totals.cost:,.6f}"]


def _hour(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"
