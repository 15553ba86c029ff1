"""The runs route, for its OpenAPI document. The router builds these by hand for speed; a test compares."""

from typing import Literal

from pydantic import ConfigDict, Field, JsonValue

from shunter.spec.formats.base import Record
from shunter.spec.formats.durable import Approval, DurableStatus
from shunter.spec.formats.trajectory import Avoided, Repair, RunStatus, StepStatus, Trajectory

START_PATH = "/v1/workflows/{name}/runs"
EVENTS_PATH = "/v1/runs/{id}/events"
IDEMPOTENCY_HEADER = "Idempotency-Key"


class RunRequest(Record):
    model_config = ConfigDict(extra="forbid")

    inputs: dict[str, JsonValue] | None = None
    outputs: list[str] | None = Field(None, description="Absent or empty: all.")
    language: str | None = Field(None, description="A language tag, such as ja or pt-BR.")
    given: dict[str, JsonValue] | None = Field(None, description="Outputs of steps, which then do not run.")
    tenant: str | None = Field(None, description="Keeps cached answers and conversations apart.")
    conversation: str | None = Field(
        None, min_length=1, max_length=255, description="Carries values over from its earlier runs."
    )
    spend_limit: float | None = Field(None, ge=0, description="Lowers the workflow's `objective.spendLimit`.")
    dry_run: bool | None = Field(None, description="Only say what would run.")
    stream: bool | None = Field(None, description="Answer with server-sent events.")
    background: bool | None = Field(None, description="For a durable workflow: answer 202 at once.")


class RunStep(Record):
    name: str
    status: StepStatus
    backend: str | None = None
    verifier: str | None = None
    tier: str | None = None
    verdict: str | None = None
    answered_by: str | None = None
    would_use: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    attempts: int = 0
    seconds: float = 0.0
    truncated: bool = False
    iterations: int = 0
    tool_calls: int = 0
    cache_hits: int = 0
    given: bool = False
    fields: list[str] | None = None


class _Planned(Record):
    revision: str
    plan_language: str | None
    language: str | None = None
    language_reason: str | None = None


class Run(_Planned):
    id: str
    status: RunStatus
    outputs: dict[str, JsonValue]
    failed_checks: list[str] = Field([])
    tier: str
    tier_reason: str
    seconds: float
    cost: float
    avoided: Avoided
    repairs: list[Repair]
    steps: list[RunStep]


class LiveStep(RunStep):
    status: StepStatus | Literal["running", "waiting"]  # type: ignore[assignment]


class LiveRun(Record):
    """A durable run that has no trajectory yet. Only `id` and `status` are always there."""

    id: str
    status: DurableStatus
    workflow: str | None = None
    revision: str | None = None
    started_at: float | None = None
    seconds: float | None = None
    cost: float | None = Field(None, description="Of the steps that have ended.")
    steps: list[LiveStep] = Field([], description="Those that have begun.")
    approvals: list[Approval] = Field([], description="Those that are open.")
    cancelling: bool = False
    outputs: dict[str, JsonValue] | None = Field(None, description="Once it has ended.")
    error: dict[str, JsonValue] | None = None


class EndedRun(Trajectory):
    """A trajectory. For a day, that of a durable run has what its caller was told beside it."""

    outputs: dict[str, JsonValue] | None = None
    error: dict[str, JsonValue] | None = None


class Forecast(Record):
    name: str
    forecast: Literal["willRun", "mightRun", "notDemanded", "skipped", "given"]
    backend: str | None = None
    verifier: str | None = None
    expected_cost: float | None = None
    fields: list[str] | None = None


class DryRun(_Planned):
    dry_run: Literal[True]
    expected_cost: float
    latency_seconds: float
    quality: float | None
    missing_inputs: list[str]
    steps: list[Forecast]


class Error(Record):
    model_config = ConfigDict(extra="allow")

    message: str
    type: str
    code: str | int | None = Field(
        description="Shunter's are text. A model server's own error passes as it is."
    )


class Failure(Record):
    """If a run began, the fields of a Run stand beside `error`."""

    model_config = ConfigDict(extra="allow")

    error: Error
    id: str | None = None
