"""What is wrong with a set of manifests, and where."""

from collections.abc import Iterable
from dataclasses import dataclass

from shunter.runtime.errors import FatalError

MAX_FINDINGS = 100


@dataclass(frozen=True)
class Finding:
    """`line` counts from 1, and is None for a fault of the whole file."""

    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        # Names and keys come from files, and must not break the line or steer a terminal.
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{place}: {self.message}")


class ManifestError(FatalError):
    """Holds the first `MAX_FINDINGS` distinct findings, and prints one a line."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        distinct = list(dict.fromkeys(findings))
        self.findings = distinct[:MAX_FINDINGS]
        lines = [str(finding) for finding in self.findings]
        if len(distinct) > MAX_FINDINGS:
            lines.append(f"stopped after {MAX_FINDINGS} faults; there are more")
        super().__init__("\n".join(lines))
