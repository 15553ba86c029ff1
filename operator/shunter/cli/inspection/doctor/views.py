"""The doctor's findings for a terminal."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from rich.console import Console

from shunter.cli.inspection.doctor.checks import Check
from shunter.runtime.printing import printable

_STYLES = {"ok": "dim", "warning": "yellow", "failed": "red", "unknown": "cyan"}


def show_checks(console: Console, checks: Sequence[Check]) -> None:
    for subject, some in groupby(checks, key=lambda check: check.subject):
        console.print(subject, style="bold")
        for check in some:
            line = f"  {check.outcome:<8} {check.check}: {check.detail}"
            console.print(printable(line), style=_STYLES[check.outcome], soft_wrap=True)
            if check.remedy:
                console.print(printable(f"{'':11}To mend it: {check.remedy}"), soft_wrap=True)
    counts = Counter[str](check.outcome for check in checks)
    console.print("\n" + ", ".join(f"{counts[outcome]} {outcome}" for outcome in _STYLES if counts[outcome]))
