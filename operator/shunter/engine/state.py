"""The state of one run, whether the router runs its steps or an application calls them.

It holds no reference to a process' own objects, and its times are on the wall clock or count from the run's
start. It can therefore be stored between calls, and taken up again with the bundle of its revision.
"""

from dataclasses import MISSING, dataclass, field, fields
from typing import Any, cast

import orjson

from shunter.engine.language import RequestLanguage
from shunter.engine.record import RunRecord, Spending, Status, StepRecord
from shunter.spec import data
from shunter.spec.errors import Code, RunError


@dataclass(slots=True)
class PlanProgress:
    """Where a PlanSelector had got to. Options go by their keys."""

    ticket: float
    severity: int
    plan: dict[str, str] | None  # None: the normal one
    chosen: dict[str, tuple[str, float, float]]  # with the loss and the cost that count for it
    ends: dict[str, float]
    tiers: dict[str, str]


@dataclass(slots=True)
class RunState:
    record: RunRecord
    started_at: float
    deadline: float | None = None
    mode: str = "planned"  # or, if an application calls its steps, shadow or bypass
    tenant: str | None = None
    spent: float = 0.0  # in shadow, at the prices of the backends that its plan would have used
    spend_limit: float | None = None
    plan: PlanProgress | None = None  # as of the last checkpoint
    audited: list[str] = field(default_factory=list)  # steps that have given the audit a sample
    # An application's run is recorded after every call, by each router that serves one.
    part: str | None = None
    sequence: int = 0
    waited: float = 0.0  # seconds in which no router worked on a durable run; its deadline leaves them out

    @property
    def has_spent_its_limit(self) -> bool:
        return self.spend_limit is not None and self.spent >= self.spend_limit * (1 - 1e-9)

    def lower_spend_limit(self, limit: float | None) -> None:
        if limit is not None and (self.spend_limit is None or limit < self.spend_limit):
            self.spend_limit = limit

    def dumps(self) -> bytes:
        """Prompts and tool calls, which are kept only to be recorded, are left out."""
        record = _changed(self.record, _OF_RECORD)
        record["steps"] = [_changed(step, _OF_STEP) for step in self.record.steps.values()]
        if error := self.record.error:
            record["error"] = error.code, str(error)
        record["outputs"] = data.dumps(self.record.outputs).decode() if self.record.outputs else None
        return orjson.dumps(_changed(self, _OF_STATE) | {"record": record})

    @classmethod
    def loads(cls, stored: bytes) -> "RunState":
        state = orjson.loads(stored)
        record = _typed(state["record"])
        record["steps"] = {step["name"]: StepRecord(**_typed(step)) for step in record["steps"]}
        record["outputs"] = data.loads((record["outputs"] or "{}").encode())
        state["record"] = RunRecord(**record)
        return cls(**_typed(state))


def step_fields(record: StepRecord) -> dict[str, Any]:
    """What a step has used and found so far, as JSON. How it stands is worked out again."""
    return cast("dict[str, Any]", orjson.loads(orjson.dumps(_changed(record, _OF_CHECKPOINT))))


def restore_step(record: StepRecord, stored: dict[str, Any]) -> None:
    for name, value in _typed(stored).items():
        setattr(record, name, value)


def _defaults(kind: type, *left_out: str) -> list[tuple[str, Any]]:
    return [
        (one.name, one.default if one.default_factory is MISSING else one.default_factory())
        for one in fields(kind)
        if one.name not in left_out
    ]


_OF_STATE = _defaults(RunState, "record")
_OF_RECORD = _defaults(RunRecord, "steps", "error", "outputs")
_OF_STEP = _defaults(StepRecord, "messages", "call", "loop")
_OF_CHECKPOINT = _defaults(StepRecord, "messages", "call", "loop", "name", "status", "error_code", "acting")
_TYPES: dict[str, Any] = {
    "status": Status,
    "error_code": Code,
    "would_stop": Code,
    "error": lambda error: RunError(Code(error[0]), error[1]),
    "fields": tuple,
    "spending": lambda spending: {backend: Spending(**spent) for backend, spent in spending.items()},
    "request_language": lambda language: RequestLanguage(**language),
    "plan": lambda plan: PlanProgress(**plan | {"chosen": {k: tuple(v) for k, v in plan["chosen"].items()}}),
}


def _changed(instance: object, defaults: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, default in defaults if (value := getattr(instance, name)) != default}


def _typed(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: _TYPES[name](value) if name in _TYPES else value for name, value in stored.items()}
