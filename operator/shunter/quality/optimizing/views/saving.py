"""Puts the page and the Markdown beside the manifests, and over no file but an earlier report."""

import os
from itertools import count
from pathlib import Path

from shunter.quality.jobs import save
from shunter.quality.optimizing.report import Report
from shunter.quality.optimizing.views.markdown import as_markdown
from shunter.quality.optimizing.views.page import as_html

MARK = "<!-- Written by shunter optimize. -->\n"
REMARKS = {
    ".html": "quotes recorded calls: keep it out of the pull request",
    ".md": "has no recorded content: paste it in one",
}


def with_reports(report: Report, out: Path) -> Report:
    """Saves both, and returns the report with them among its files."""
    page, text = _place(out, ".html"), _place(out, ".md")
    save(page, as_html(report) + MARK, private=True)
    save(text, f"{as_markdown(report)}\n{MARK}")
    return report.model_copy(update={"files": [*report.files, str(page), str(text)]})


def manifests_of(report: Report) -> list[str]:
    return [file for file in report.files if Path(file).suffix not in REMARKS]


def _place(out: Path, suffix: str) -> Path:
    paths = (out / f"report{'' if number == 1 else f'-{number}'}{suffix}" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path) or _is_report(path))


def _is_report(path: Path) -> bool:
    try:
        return path.is_file() and not path.is_symlink() and MARK.strip().encode() in path.read_bytes()
    except OSError:
        return False
