"""What `shunter optimize` found, as `-o json` prints it. Costs are those of the recorded traffic."""

from pydantic import Field

from shunter.spec.formats.base import Record


class JudgeTest(Record):
    backend: str
    pairs: int  # of each sort
    missed: int  # pairs that differ, and that it called the same
    imagined: int  # the other way round
    passed: bool


class Disagreement(Record):
    # These two are None if the step stays on a cheaper option that was not tested this time.
    estimate: float | None
    upper: float | None
    itself: float | None = Field(None, alias="self")  # of the reference, asked twice; None if it was not


class OptionReport(Record):
    description: str
    cost: float  # as a share of the reference's
    estimate: float
    upper: float
    chosen: bool = False


class Example(Record):
    """A call on which an option and the reference differ. Long texts are shortened."""

    run: str
    question: str
    reference: str
    backend: str
    answer: str


class StepReport(Record):
    workflow: str
    name: str
    calls: int
    samples: int  # each from another run
    tested_on: int = 0  # those of them that played no part in choosing
    skipped: dict[str, int] = Field({})  # calls that could not be made again, by cause
    reference: str
    before: str = Field(alias="from")  # an option's key, as in plans
    to: str
    description: str  # of `to`, in words
    disagreement: Disagreement
    max_disagreement: float | None = None  # the limit that it was held to
    cost_now: float
    cost_then: float
    audit_cost: float = 0.0  # of watching the promise, on top of `cost_then`
    saving: float  # as a share of `cost_now`
    more_runs: int | None = None  # needed before anything, or anything cheaper, could be promised
    judge: JudgeTest | None = None
    options: list[OptionReport] = Field([])  # each backend alone, and the frontier as far as it was tested
    examples: list[Example] = Field([])
    notes: list[str] = Field([])


class Report(Record):
    steps: list[StepReport]
    saving: float  # as a share of `cost_now`
    spent: float  # by this command, on measuring
    cost_now: float
    cost_then: float
    audit_cost: float
    max_disagreement: float
    confidence: float
    percent: float
    runs: int
    seconds: float  # that the recorded traffic spans
    calls: int  # made in measuring
    resumed_calls: int
    complete: bool  # if not, --max-cost cut the measuring short
    pays_back_after_runs: int | None = None  # once fully rolled out; None if nothing is saved
    pays_back_after_seconds: float | None = None  # at the recorded rate
    files: list[str] = Field([])
    notes: list[str] = Field([])
