"""What the user asked of `shunter optimize`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from shunter.spec.kinds.step import Promise

VERIFIERS = ("check", "vote", "agree", "judge", "refine", "debate", "cascade")


@dataclass(frozen=True)
class Settings:
    out: Path
    # Where these two are not given, a step that has a promise keeps its own.
    max_disagreement: float | None = None
    confidence: float | None = None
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

    def promise(self, reference: str, earlier: Promise | None = None) -> Promise:
        given = {
            "max_disagreement": self.max_disagreement,
            "confidence": self.confidence,
            "judge": self.judge,
        }
        changes = {name: value for name, value in given.items() if value is not None}
        return (earlier or Promise.model_validate({"reference": reference})).model_copy(update=changes)
