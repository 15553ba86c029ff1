"""Faults in a spec, each tied to the field at fault so that a reader can point at its line."""

from collections.abc import Iterable
from dataclasses import dataclass

from shunter.runtime.spelling import suggestion as suggestion
from shunter.spec.kinds.status import Reason

FieldPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    """`path` starts at the object's root, as in `("spec", "steps", 2, "llm", "prompt")`."""

    path: FieldPath
    message: str


class SpecError(Exception):
    """The object cannot be served as written."""

    def __init__(self, reason: Reason, problems: Iterable[Problem]) -> None:
        self.reason = reason
        self.problems = tuple(problems)
        super().__init__(reason, self.problems)

    def __str__(self) -> str:
        return "; ".join(problem.message for problem in self.problems)
