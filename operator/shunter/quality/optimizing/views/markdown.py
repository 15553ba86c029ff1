"""A report to paste in a pull request. It has no recorded content."""

import re
from collections.abc import Iterable

from shunter.quality.optimizing.report import Report
from shunter.quality.optimizing.views import words
from shunter.runtime.printing import printable

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#@!$]")


def as_markdown(report: Report) -> str:
    notes = [f"{words.title(step)}: {note}" for step in report.steps for note in words.step_notes(step)]
    parts = [
        f"### {words.headline(report)}",
        words.promise(report),
        "\n".join(map(_row, [words.HEADINGS, ["---"] * len(words.HEADINGS), *map(words.row, report.steps)])),
        words.KEY,
        *words.totals(report),
        "\n".join(f"- {_text(note)}" for note in (*notes, *report.notes)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
