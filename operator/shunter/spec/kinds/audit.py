"""How an AgentWorkflow's promises are checked on live calls, and what has been found."""

from typing import Annotated

from pydantic import Field

from shunter.spec.kinds.base import WHOLE, ApiModel, BackendName, Fraction

MAX_LISTED_PROMISES = 256

_Count = Annotated[int, Field(ge=0), WHOLE]


class Audit(ApiModel):
    """How many calls of steps with a `promise` are also put to its reference, after they are answered."""

    percent: float = Field(
        5, ge=0, le=100, description="The share of planned calls. At most one of a run is taken for a step."
    )
    max_cost_per_hour: float | None = Field(
        None, ge=0, le=1e9, description="What each router may spend on this workflow's audits."
    )


class CallTotals(ApiModel):
    """Sums over a step's calls."""

    calls: _Count = Field(0, description="Calls that succeeded or failed.")
    errors: _Count = Field(0, description="Those that failed.")
    cost: float = Field(0, ge=0, description="What they cost together, audits aside.")
    seconds: float = Field(0, ge=0, description="The time that they took together.")

    def plus(self, other: "CallTotals") -> "CallTotals":
        return self.model_copy(update={name: value + getattr(other, name) for name, value in self})


class PromiseStatus(ApiModel):
    """One step's promise, since it or the step's options last changed. Counts stop once it is broken."""

    step: str = Field(max_length=1024, description="The step.")
    terms: str = Field(max_length=64, description="Hash of the promise and of the options' Profile rows.")
    reference: BackendName = Field(description="The promise's reference.")
    max_disagreement: Fraction = Field(description="Its limit.")
    confidence: Fraction = Field(description="Its confidence.")
    broken: bool = Field(False, description="The audit has refuted it, so the step is on its reference.")
    audited: _Count = Field(0, description="Calls whose answers were compared with the reference's.")
    differing: _Count = Field(0, description="Those whose answers differed.")
    skipped: _Count = Field(0, description="Calls that were sampled, and could not be compared.")
    canary: CallTotals = Field(CallTotals(), description="Calls of planned runs.")
    control: CallTotals = Field(CallTotals(), description="Calls of runs in shadow.")
    tested: _Count = Field(0, description="The audited calls that `stakes` rest on.")
    stakes: Annotated[list[Annotated[float, Field(ge=0)]], Field(max_length=16)] = Field(
        [], description="The state of the statistical test, from which a restarted controller goes on."
    )
