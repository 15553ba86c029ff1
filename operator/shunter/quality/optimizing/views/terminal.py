"""A report for a terminal or a job's log. It has no recorded content."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from shunter.quality.optimizing.report import Report
from shunter.quality.optimizing.views import words
from shunter.quality.optimizing.views.saving import REMARKS
from shunter.runtime.terminal import indented, table


def show_report(console: Console, report: Report) -> None:
    console.print(words.headline(report), style="bold")
    console.print(words.promise(report) + "\n")
    for grid in _tables(console, [words.HEADINGS, *map(words.row, report.steps)]):
        indented(console, grid)
    indented(console, words.KEY)
    for step in report.steps:
        if notes := list(words.step_notes(step)):
            console.print(words.title(step))
            indented(console, "\n".join(notes))
    for line in (*words.totals(report), *report.notes):
        console.print(line)


def _tables(console: Console, rows: Sequence[Sequence[str]]) -> Iterator[Table]:
    """One if it fits. Else the costs get one of their own, so that no name or figure is broken."""
    width = sum(2 + max(map(len, column)) for column in zip(*rows, strict=True))
    at = words.HEADINGS.index("cost now")
    parts: list[Sequence[Sequence[str]]] = [[row[:at] for row in rows], [[row[0], *row[at:]] for row in rows]]
    for part in [rows] if width <= console.width else parts:
        grid = table(part[0], part[1:])
        for column in grid.columns:
            column.no_wrap = column.header not in ("step", "from", "to")
        yield grid


def show_files(console: Console, report: Report) -> None:
    console.print("\nWritten", style="bold")
    width = max(map(len, report.files), default=0)
    for file in report.files:
        console.print(f"  {file:{width}}  {REMARKS.get(Path(file).suffix, '')}".rstrip(), soft_wrap=True)


def show_commands(console: Console, lines: Iterable[str]) -> None:
    """No line is folded, so each can be pasted into a shell."""
    console.print("\nNext", style="bold")
    for line in lines:
        console.print(f"  {line}", soft_wrap=True, style="dim" if line.startswith("#") else None)
