"""What the user asked of `shunter optimize`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

VERIFIERS = ("check", "vote", "agree", "judge", "refine", "debate", "cascade")


@dataclass(frozen=True)
class Settings:
    out: Path
    max_disagreement: float = 0.05
    confidence: float = 0.95
    percent: float = 10
    max_cost: float | None = None
    samples: int = 600  # the most for a step
    backends: Collection[str] = ()  # if any are named, only these are tried
    judge: str | None = None  # else each step's reference
    verifiers: Collection[str] = VERIFIERS
    concurrency: int = 2
    name: str = "app"  # of the workflow that untagged calls become
    workflow: str | None = None
    since: float | None = None
    runs: int = 20_000
    resume: Path | None = None
