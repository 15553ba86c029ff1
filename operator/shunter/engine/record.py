"""What a run did, in the shape that the runs route returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from shunter.engine import turns
from shunter.engine.language import UNSTATED, RequestLanguage
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.plans import NORMAL
from shunter.spec.graph.bodies import planned_name

UNKNOWN_STEP = "(unknown)"  # in metrics and costs: one that an application names and the workflow lacks


def step_label(name: str) -> str:
    """For metrics and costs. Models name the steps that they add, so those go by the step that added them."""
    return name.partition(".")[0] + ".*" if "." in name else planned_name(name)


class Status(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    NOT_DEMANDED = "notDemanded"


@dataclass(slots=True)
class Spending:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0


@dataclass(slots=True)
class StepRecord:
    name: str
    status: Status = Status.NOT_DEMANDED
    backend: str | None = None
    verifier: str | None = None
    tier: str | None = None
    attempts: int = 0
    seconds: float = 0.0
    verdict: str | None = None
    answered_by: str | None = None
    spending: dict[str, Spending] = field(default_factory=dict)  # by backend
    truncated: bool = False  # the answer stopped at a token limit
    iterations: int = 0
    tool_calls: int = 0
    cache_hits: int = 0
    would_use: str | None = None  # in shadow: the option that the plan has for it
    tool: str | None = None  # if it stands for a tool that an application ran
    supplied: bool = False
    fallback: str | None = None  # the code of the error after which its `onError` gave its output
    failovers: dict[str, str] | None = None  # the backends that it left, each with the code of its error
    fields: tuple[str, ...] | None = None
    effects: int = 0  # calls that are not idempotent, were sent, and may have taken effect
    acting: int = 0  # those of them that are under way, and so must not be cancelled

    began: float | None = None  # in seconds from the run's start
    error_code: Code | None = None
    messages: Any = None  # the last that a model was asked
    call: Any = None  # the last ToolCall or McpCall
    loop: turns.Turns | None = None

    def note_messages(self, messages: Any) -> None:
        self.messages = messages
        turns.note("prompt", messages)

    def note_call(self, call: Any) -> None:
        self.call = call
        turns.note("call", call)

    @property
    def planned(self) -> str:
        """Its name in plans."""
        return planned_name(self.name)

    @property
    def acted(self) -> bool:
        return self.effects > 0

    @property
    def cost(self) -> float:
        return sum(spent.cost for spent in self.spending.values())

    @property
    def tokens(self) -> tuple[int, int]:
        spending = self.spending.values()
        return sum(spent.input_tokens for spent in spending), sum(spent.output_tokens for spent in spending)

    def spent_by_backend(self) -> dict[str, Spending]:
        """A copy of `spending` as it is now."""
        return {backend: replace(spent) for backend, spent in self.spending.items()}

    def charge(
        self, backend: str, input_tokens: int, output_tokens: int, cost: float, calls: int = 1
    ) -> None:
        if (spent := self.spending.get(backend)) is None:
            spent = self.spending[backend] = Spending()
        spent.calls += calls
        spent.input_tokens += input_tokens
        spent.output_tokens += output_tokens
        spent.cost += cost

    def to_json(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": self.name, "status": self.status}
        if self.backend:
            entry |= {"backend": self.backend, "verifier": self.verifier, "tier": self.tier}
            entry["inputTokens"], entry["outputTokens"] = self.tokens
            entry["cost"] = self.cost
        if self.verdict:
            entry |= {"verdict": self.verdict, "answeredBy": self.answered_by}
        if self.attempts:
            entry |= {"attempts": self.attempts, "seconds": round(self.seconds, 4)}
        extras = {
            "truncated": self.truncated,
            "iterations": self.iterations,
            "toolCalls": self.tool_calls,
            "cacheHits": self.cache_hits,
            "wouldUse": self.would_use,
            "given": self.supplied,
            "fallback": self.fallback,
            "fields": self.fields,
        }
        return entry | {name: value for name, value in extras.items() if value}


@dataclass(slots=True)
class RunRecord:
    id: str
    workflow: str
    revision: str
    language: str | None  # that of the plan used; None for the general plan
    steps: dict[str, StepRecord]
    tier: str = NORMAL  # the most pressed that any step was sent under
    tier_reason: str = ""
    status: Status = Status.CANCELLED
    outputs: dict[str, Any] = field(default_factory=dict)
    repairs: list[dict[str, Any]] = field(default_factory=list)
    avoided_steps: int = 0  # model and tool steps that made no call, as they were not needed or were known
    avoided_cost: float = 0.0
    error: RunError | None = None
    seconds: float = 0.0
    failed_checks: list[str] = field(default_factory=list)  # outputs
    would_stop: Code | None = None  # in shadow: why its plan would have ended it
    replay_of: str | None = None
    reused: Sequence[str] = ()  # of a replay: the steps that kept the original's outputs
    withheld: Sequence[str] = ()  # of a replay: those whose side effects were not sent
    request_language: RequestLanguage = UNSTATED

    @property
    def acted(self) -> bool:
        return any(step.acted for step in self.steps.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "status": self.status,
            "outputs": self.outputs,
            "tier": self.tier,
            "tierReason": self.tier_reason,
            "revision": self.revision,
            "planLanguage": self.language,
            **self.request_language.to_json(self.language),
            "seconds": round(self.seconds, 4),
            "cost": sum(step.cost for step in self.steps.values()),
            "avoided": {"steps": self.avoided_steps, "cost": self.avoided_cost},
            "repairs": self.repairs,
            "steps": [step.to_json() for step in self.steps.values()],
        } | ({"failedChecks": self.failed_checks} if self.failed_checks else {})
