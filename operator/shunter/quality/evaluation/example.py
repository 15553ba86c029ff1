"""One example of a workflow, which `shunter eval` calls a case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shunter.quality.evaluation.checks import Check

ROLES = ("instruction", "source", "output")


@dataclass(frozen=True)
class Example:
    line: int
    inputs: Mapping[str, Any]  # with their defaults
    expected: Mapping[str, Any] = field(default_factory=dict)  # by output or step
    given: Mapping[str, Any] = field(default_factory=dict)  # outputs of steps that are not to be run
    language: str | None = None
    languages: Mapping[str, str] = field(default_factory=dict)  # by role, where it is not `language`
    task: str | None = None  # shared by the same work in other languages
    domain: str | None = None
    checks: Sequence[Check] = ()
    reference: Mapping[str, Any] = field(default_factory=dict)  # good answers that need not be matched
    prose: Sequence[str] | None = None  # the outputs that are to be in the output language; None means all
    wrong: Sequence[Mapping[str, Any]] = ()  # answers that the checks must turn down
    file: str = ""
    doubtful: Mapping[str, str] = field(
        default_factory=dict
    )  # cells of inputs that spell either of two numbers

    def language_of(self, role: str) -> str | None:
        return self.languages.get(role, self.language)

    def over(self, shared: "Example | None") -> "Example":
        """With what is in `shared`, except where it says otherwise."""
        if shared is None:
            return self
        return replace(
            self,
            inputs={**shared.inputs, **self.inputs},
            expected={**shared.expected, **self.expected},
            given={**shared.given, **self.given},
            reference={**shared.reference, **self.reference},
            languages={**shared.languages, **self.languages},
            checks=[*shared.checks, *self.checks],
            language=self.language or shared.language,
            task=self.task or shared.task,
            domain=self.domain or shared.domain,
            prose=shared.prose,
            wrong=shared.wrong,
        )
