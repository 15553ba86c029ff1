"""A report for a terminal or a job's log. It has no recorded content."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from shunter.quality.optimizing.report import Report
from shunter.quality.optimizing.views import words
from shunter.quality.optimizing.views.saving import REMARKS
from shunter.runtime.terminal import indented, table


def show_report(console: Console, report: Report) -> None:
    console.print(words.headline(report), style="bold")
    console.print(words.promise(report) + "\n")
    grid = table(words.HEADINGS, map(words.row, report.steps))
    for column in grid.columns:  # on a narrow terminal, words fold and figures stay whole
        column.no_wrap = column.header not in ("step", "from", "to", "cost now")
    indented(console, grid)
    indented(console, words.KEY)
    for step in report.steps:
        if notes := list(words.step_notes(step)):
            console.print(words.title(step))
            indented(console, "\n".join(notes))
    for line in (*words.totals(report), *report.notes):
        console.print(line)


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
