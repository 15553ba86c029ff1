"""The report of `shunter eval`, as it is saved and read back as a baseline."""

from typing import Literal

from pydantic import Field, JsonValue

from shunter.spec.formats.base import Record

FORMAT = 1
ALL = "all"
ENGLISH = "en"
UNSTATED = "-"  # in place of a language or a domain
ELSEWHERE = "(outputs)"  # in place of a step, for a loss that no step's check explains


class CheckResult(Record):
    of: str
    kind: str
    layer: str
    weight: float
    score: float
    counted: bool  # towards the case's score
    why: str = ""
    ambiguous: list[str] = Field([])


class StepResult(Record):
    name: str
    score: float | None = None  # None: it was not checked, or not reached
    backend: str | None = None


class LanguageResult(Record):
    output: str
    wanted: str
    right: bool | None = None  # None: too short or too mixed to tell
    found: str | None = None


class Judgement(Record):
    of: str
    passed: bool | None = None  # None: the judge said neither
    said: str = ""
    refused: bool = False  # by the judge's server; `said` is then the cause


class CaseResult(Record):
    id: str
    item: str
    workflow: str
    domain: str | None = None
    language: str | None = None
    languages: dict[str, str] = Field({})  # by role, where it is not `language`
    file: str = ""
    line: int = 0
    run: str | None = None
    plan_language: str | None = None
    score: float | None = None  # None: nothing was asked of it
    error_code: str | None = None
    error: str | None = None
    outputs: dict[str, JsonValue] = Field({})
    checks: list[CheckResult] = Field([])
    unseen: list[str] = Field([])  # checks of steps whose values the run did not show
    steps: list[StepResult] = Field([])
    consistency: list[LanguageResult] = Field([])
    judgements: list[Judgement] = Field([])
    cost: float = 0.0

    @property
    def failed(self) -> bool:
        return self.score is not None and self.score < 1

    @property
    def strays(self) -> bool:
        """Whether an output is in the wrong language."""
        return any(entry.right is False for entry in self.consistency)

    @property
    def faults(self) -> list[str]:
        lines = [f"{self.error_code}: {self.error}"] if self.error_code else []
        lines += [f"{check.of}: {check.why}" for check in self.checks if check.score < 1]
        return lines + [
            f"{entry.output}: it is in {entry.found or 'another language'}, not {entry.wanted}"
            for entry in self.consistency
            if entry.right is False
        ]


class Estimate(Record):
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float
    samples: int


class Consistency(Record):
    right: int = 0
    wrong: int = 0
    unknown: int = 0
    rate: Estimate | None = None  # of those that could be told


class Agreement(Record):
    """The judge beside the deterministic layers, on the cases that both decided."""

    passed: Estimate | None = None
    undecided: int = 0
    agreement: Estimate | None = None
    kappa: float | None = None


class Group(Record):
    cases: int
    passed: int
    score: Estimate | None = None
    layers: dict[str, Estimate] = Field({})
    consistency: Consistency = Consistency()
    judge: Agreement | None = None


class Loss(Record):
    """English's score less this language's."""

    total: Estimate
    paired: bool  # on the same tasks; only then is it shared among steps
    steps: dict[str, float] = Field({})


class Gate(Record):
    name: str
    passed: bool
    message: str


class Report(Record):
    kind: Literal["shunter eval report"] = "shunter eval report"
    format: Literal[1] = 1
    passed: bool = True
    revisions: dict[str, str] = Field({})  # by workflow
    overall: Group
    languages: dict[str, Group] = Field({})
    domains: dict[str, Group] = Field({})
    # The next two are by language, and then by domain or by step.
    domain_scores: dict[str, dict[str, Estimate]] = Field({})
    step_scores: dict[str, dict[str, Estimate]] = Field({})
    steps: dict[str, Estimate] = Field({})
    losses: dict[str, Loss] = Field({})
    changes: dict[str, Estimate] = Field({})  # since the baseline, by language and for "all"
    gates: list[Gate] = Field([])
    notes: list[str] = Field([])
    cases: list[CaseResult]
