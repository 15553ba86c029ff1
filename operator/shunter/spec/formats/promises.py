"""Promises as a bundle states them, and what routers count towards them. It holds no content."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError

from shunter.spec.formats.base import Record
from shunter.spec.formats.bundle import Bundle, digest
from shunter.spec.kinds.audit import CallTotals, PromiseStatus
from shunter.spec.kinds.step import Promise

MAX_COUNTS = 10_000  # in one poll

_Count = Annotated[int, Field(ge=0, le=10**12)]
_Sum = Annotated[float, Field(ge=0, le=1e30)]


@dataclass(frozen=True)
class Promised:
    promise: Promise
    terms: str  # counts and a verdict belong to these, and lapse with them
    broken: bool


def promises_in(bundle: Bundle) -> dict[str, Promised]:
    """By step. Prices, prompts and other steps are no part of a promise's terms."""
    found = {}
    for step in bundle.workflow.steps:
        if step.llm and (promise := step.llm.promise):
            menus = (
                bundle.menus[places[step.name]]
                for places in bundle.step_menus.values()
                if step.name in places
            )
            measured = sorted({option.measurement for menu in menus for option in menu if option.measurement})
            terms = bundle.rolled_back.get(step.name) or digest([promise.to_json(), measured])
            found[step.name] = Promised(promise, terms, step.name in bundle.rolled_back)
    return found


def statuses_in(status: Mapping[str, Any]) -> Iterator[PromiseStatus]:
    """Those of a workflow's status, which a later release may have written."""
    known = {field.alias for field in PromiseStatus.model_fields.values()}
    for item in status.get("promises", ()):
        with suppress(ValidationError):
            yield PromiseStatus.model_validate({name: item[name] for name in known & item.keys()})


class CallSums(Record):
    calls: _Count = 0
    errors: _Count = 0
    cost: _Sum = 0
    seconds: _Sum = 0

    @property
    def totals(self) -> CallTotals:
        return CallTotals.model_construct(**self.model_dump())


class PromiseCounts(Record):
    """What one router has seen of one step since it last reported."""

    workflow: str
    step: str
    terms: str
    agreed: _Count = 0
    differed: _Count = 0
    skipped: _Count = 0
    canary: CallSums = CallSums()
    control: CallSums = CallSums()


class CallFigures(Record):
    calls: int
    errors: int
    cost_per_call: float | None
    latency_seconds: float | None  # the mean

    @classmethod
    def of(cls, totals: CallTotals) -> Self:
        calls = totals.calls
        return cls(
            calls=calls,
            errors=totals.errors,
            cost_per_call=totals.cost / calls if calls else None,
            latency_seconds=totals.seconds / calls if calls else None,
        )


class PromiseState(Record):
    """A promise as `shunter status` shows it."""

    namespace: str | None = None
    workflow: str
    step: str
    reference: str
    max_disagreement: float
    holds: bool
    audited: int
    differing: int
    skipped: int
    canary: CallFigures
    control: CallFigures

    @classmethod
    def of(cls, status: PromiseStatus, workflow: str, namespace: str | None = None) -> Self:
        return cls.model_validate(
            dict(status)
            | {"namespace": namespace, "workflow": workflow, "holds": not status.broken}
            | {"canary": CallFigures.of(status.canary), "control": CallFigures.of(status.control)}
        )
