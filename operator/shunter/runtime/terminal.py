"""Text and tables for a terminal. Everything is printed as text: neither markup nor escapes apply."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_QUIET = ("notDemanded", "skipped")


def new_console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 120)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def number(value: float | None, unit: str = "") -> str:
    """Three significant digits, never in exponent form."""
    if value is None:
        return "-"
    return f"{float(f'{value:.3g}'):.12f}".rstrip("0").rstrip(".") + unit


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        grid.add_column(heading, overflow="fold", no_wrap=heading not in ("why", ""))
    for row in rows:
        grid.add_row(*row, style="dim" if any(cell in _QUIET for cell in row) else None)
    return grid


def indented(console: Console, content: Table | str) -> None:
    console.print(Padding(content, (0, 0, 0, 2), expand=False))
    console.print()
