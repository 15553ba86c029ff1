"""Reports to files. A slip of the hand overwrites nothing but an earlier report."""

import json
from collections.abc import Callable
from pathlib import Path

from shunter.quality.evaluation.junit import as_junit
from shunter.quality.evaluation.page import as_html
from shunter.quality.evaluation.results import Report
from shunter.quality.jobs import save
from shunter.runtime.errors import FatalError

FORMS: dict[str, Callable[[Report], str]] = {
    ".json": lambda report: json.dumps(report.model_dump(mode="json"), indent=1, ensure_ascii=False) + "\n",
    ".xml": as_junit,
    ".html": as_html,
}
HINT = "its name must end in .json, .xml or .html"


def check_writable(path: Path) -> None:
    """Before any call is paid for."""
    try:
        if not path.parent.is_dir():
            raise FatalError(f"{path}: there is no folder {path.parent}")
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as stream:
                if b"shunter eval" not in stream.read(400):
                    raise FatalError(f"{path}: it is not a report, and would be overwritten; name another")
    except OSError as error:
        raise FatalError(f"{path}: {error.strerror}") from None


def save_report(report: Report, path: Path) -> None:
    save(path, FORMS[path.suffix.lower()](report))
