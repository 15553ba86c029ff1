"""Faults in a spec, each tied to the field at fault so that a reader can point at its line."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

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


def suggestion(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the nearest known one, if any is near."""
    matches = get_close_matches(word, list(known), n=1)
    return f'; did you mean "{matches[0]}"?' if matches else ""
