"""What the page's overview shows. None of it is content.

    GET  /v1/overview    Period as the query -> Digest
    POST /v1/heartbeats  Heartbeat -> Assigned; only the collector has it
    PUT  /v1/proposals   Proposals -> {}; each replaces the earlier one for its workflow

Only routers know the live tier, the use of quotas and the counts of promises, so each tells the collector.
"""

from typing import Literal, Self

from pydantic import Field, model_validator

from shunter.spec.formats.base import Record
from shunter.spec.formats.costs import MAX_AMOUNT
from shunter.spec.formats.promises import PromiseState
from shunter.spec.formats.quotas import QuotaState
from shunter.spec.formats.tasks import Task
from shunter.spec.formats.trajectory import Name, Share, StepName

OVERVIEW_PATH = "/v1/overview"
HEARTBEATS_PATH = "/v1/heartbeats"
PROPOSALS_PATH = "/v1/proposals"

HEARTBEAT_SECONDS = 10.0


class Rollout(PromiseState):
    confidence: float
    reference_cost: float | None = None  # of one call, as the plan predicts it

    @model_validator(mode="after")
    def _check_sums(self) -> Self:
        """One team's absurd figures must not spoil the overview of all."""
        amounts = [self.reference_cost]
        amounts += [
            amount for side in (self.canary, self.control) for amount in (side.calls, side.cost_per_call)
        ]
        if not all(0 <= (amount or 0) <= MAX_AMOUNT for amount in amounts):
            raise ValueError(f"calls and costs must be from 0 to {MAX_AMOUNT:g}")
        return self


class Standing(Record):
    """How things stand at one router."""

    tiers: dict[Name, str] = Field({}, max_length=10_000)  # of each workflow that it serves
    revisions: dict[Name, str] = Field({}, max_length=10_000)
    quotas: list[QuotaState] = Field([])
    rollouts: list[Rollout] = Field([])


class Heartbeat(Record):
    format: Literal[1] = 1
    sender: Name  # new for each process
    standing: Standing
    takes_tasks: bool = False


class Assigned(Record):
    task: Task | None = None


class ProposedStep(Record):
    name: StepName
    before: str = Field(alias="from")  # an option's key, as in plans
    to: str
    saving: float  # as a share of the step's cost
    disagreement: Share | None = None
    upper: Share | None = None  # the bound on it
    more_runs: int | None = None


class Proposal(Record):
    """What `shunter optimize` last found for one workflow."""

    format: Literal[1] = 1
    workflow: Name
    saving: float  # as a share of its steps' cost
    confidence: Share
    steps: list[ProposedStep]


class Proposals(Record):
    proposals: list[Proposal] = Field(max_length=1000)


class DatedProposal(Proposal):
    namespace: str
    made_at: float


class Figures(Record):
    """Of runs that have ended, replays aside."""

    runs: int = 0
    failed: int = 0  # for any of the three reasons
    pressed: int = 0  # ran in a tier other than the normal one
    cost: float = 0.0
    # Of the runs that ended without an error, estimated from a histogram.
    median_seconds: float | None = None
    p95_seconds: float | None = None


class Point(Figures):
    start: float


class Group(Figures):
    name: str  # a workflow; across namespaces, a namespace
    tiers: list[str] = Field([])  # that its routers are in now; none if no router serves it
    revisions: list[str] = Field([])  # of a workflow: those that its routers serve now


class Saving(Record):
    """A promise, over the routers that are running now."""

    namespace: str
    workflow: str
    step: str
    reference: str
    max_disagreement: float
    confidence: float
    holds: bool
    audited: int
    differing: int
    calls: int  # of planned runs
    # What the reference would have cost for those calls, less what they cost. Audits come on top.
    saved: float | None = None
    share: float | None = None
    basis: Literal["control", "plan"] | None = None  # where the reference's cost comes from


class Digest(Record):
    since: float  # as asked for, widened to whole points
    until: float
    point_seconds: int
    total: Figures
    points: list[Point]
    groups: list[Group]  # most runs first
    quotas: list[QuotaState]
    savings: list[Saving]
    proposals: list[DatedProposal]
