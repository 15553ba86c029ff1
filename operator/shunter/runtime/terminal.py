"""Text and tables for a terminal. Everything is printed as text: neither markup nor escapes apply."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from shunter.runtime.printing import printable

_QUIET = ("notDemanded", "skipped")


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        """Every string goes through here, a table's cells too."""
        return super().render_str(printable(text), **options)


def new_console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 120
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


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
