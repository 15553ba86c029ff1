"""What model calls have cost, summed by the hour.

    POST /v1/costs   CostReport -> {}; only the collector has it
    GET  /v1/costs   CostQuery as the query -> Costs

A router numbers its reports and sends them in order. The collector remembers each sender's latest number, and
so counts a report once, however often it comes.
"""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator

from shunter.spec.formats.base import Record
from shunter.spec.formats.trajectory import Name, Period, Time

COSTS_PATH = "/v1/costs"
# Chooses whose runs or costs the collector shows. Routers of every release leave it out of what they pass on,
# so their callers cannot borrow a router's rights in other namespaces.
NAMESPACE_HEADER = "Shunter-Namespace"
ALL_NAMESPACES = "*"

HOUR = 3600
MAX_SUMS = 2000  # in one report
MAX_ROWS = 50_000  # in one reply
MAX_AMOUNT = 1e15
MAX_LABEL = 512

AUDIT = "(audit)"  # the caller of the calls that check a promise
OTHER = "(other)"  # in place of every label, once a namespace has too many in an hour

Dimension = Literal["namespace", "workflow", "step", "backend", "caller"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)

Label = Annotated[str, Field(max_length=MAX_LABEL, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=0, le=MAX_AMOUNT)]


class Totals(Record):
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0  # of the input tokens
    output_tokens: int = 0
    cost: float = 0.0
    calls_without_usage: int = 0  # of the calls: a model began to answer, and no tokens were reported


AMOUNTS = tuple(Totals.model_fields)


class CostSum(Record):
    hour: Time  # its start
    namespace: Label = ""  # empty for the sender's own
    workflow: Label = ""  # empty for a call that only passed through
    step: Label = ""
    backend: Label
    caller: Label = ""  # empty for the sender's own pod
    calls: Count = 0
    input_tokens: Count = 0
    cached_tokens: Count = 0
    output_tokens: Count = 0
    cost: float = Field(0.0, ge=0, le=MAX_AMOUNT)
    calls_without_usage: Count = 0


class CostReport(Record):
    """The calls that have ended since the sender's last report."""

    format: Literal[1] = 1
    sender: Name  # new for each process
    number: int = Field(ge=1, le=2**62)
    sums: list[CostSum] = Field(max_length=MAX_SUMS)


class CostQuery(Period):
    by: list[Dimension] = Field([], description="Separated by commas. With none, there is only the total.")

    @field_validator("by", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        return list(dict.fromkeys(filter(None, given.split(",")))) if isinstance(given, str) else given


class CostRow(Totals):
    """It has the labels that were asked for."""

    namespace: str | None = None
    workflow: str | None = None
    step: str | None = None
    backend: str | None = None
    caller: str | None = None


class Costs(Record):
    by: list[Dimension]
    since: float | None = None  # as asked for, widened to whole hours
    until: float | None = None
    counted_since: float | None = None  # the earliest hour that has a sum, in any period
    rows: list[CostRow]  # dearest first
    total: Totals
