"""Each error code that a router or a collector can answer with, and its HTTP status."""

import re
from functools import cache

from shunter.router.replies import STATUSES
from testbed import REPOSITORY


@cache
def statuses() -> dict[str, int]:
    """A run's failures have a table. Refusals of a request are written in place, as a status and a code."""
    package = REPOSITORY / "operator" / "shunter"
    files = [path for process in ("router", "collector") for path in (package / process).rglob("*.py")]
    refusals = re.findall(r'\b([45]\d\d)[,:]\s+"([a-z_]+)"', "\n".join(path.read_text() for path in files))
    return {code: int(status) for status, code in refusals} | {
        code.value: status for code, status in STATUSES.items()
    }


def row_start(code: str) -> str:
    return f"| {statuses()[code]} | `{code}` |"
