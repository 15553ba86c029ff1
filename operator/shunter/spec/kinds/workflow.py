"""The AgentWorkflow kind."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field, JsonValue

from shunter.spec.kinds.audit import MAX_LISTED_PROMISES, Audit, PromiseStatus
from shunter.spec.kinds.base import (
    ADDED,
    WHOLE,
    ApiModel,
    BackendName,
    Column,
    Fraction,
    Identifier,
    JsonSchema,
    ObjectName,
    Resource,
    Rule,
    Unique,
)
from shunter.spec.kinds.conversation import Conversation
from shunter.spec.kinds.duration import Duration
from shunter.spec.kinds.problems import FieldPath
from shunter.spec.kinds.status import READY_COLUMNS, Reason, Status
from shunter.spec.kinds.step import Step, StepTemplate
from shunter.spec.kinds.tools import Http, Mcp, Tool

KEPT_PLANS = 5
DEFAULT_PRIORITY = 10


class Objective(ApiModel):
    """What a plan optimises, and the limits that bind it."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "!has(self.whenUnverified) || self.whenUnverified == 'Serve' || has(self.minQuality)",
            lambda self: self.when_unverified == "Serve" or self.min_quality is not None,
            "whenUnverified: Refuse needs a minQuality",
        ),
    )

    optimize: Literal["Quality", "Cost", "Latency"] = Field(
        "Quality", description="What to optimise within the limits. Ties go to the cheaper plan."
    )
    deadline: Duration | None = Field(
        None, description="Limit on a plan's predicted latency. A run that passes it is cancelled."
    )
    max_cost: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description="Limit on a plan's expected cost per run. A run may spend more; see `spendLimit`.",
    )
    spend_limit: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description="Once a run has spent this much, no further call to a model starts.",
        json_schema_extra=ADDED,
    )
    min_quality: Fraction | None = Field(None, description="Floor under a plan's predicted quality.")
    max_quality_loss: Fraction | None = Field(
        None,
        description="How far below its best plan's quality it may be served on average, to save GPUs: "
        "0.02 is two points. Absent: its backends are scaled for its best plan.",
        json_schema_extra=ADDED,
    )
    when_unverified: Literal["Serve", "Refuse"] = Field(
        "Serve",
        description="What becomes of runs while a step has no current figures to hold `minQuality` against.",
        json_schema_extra=ADDED,
    )


class Rollout(ApiModel):
    """How far the plan applies to calls that the application makes itself."""

    mode: Literal["Planned", "Shadow", "Bypass"] = Field(
        "Planned",
        description="`Shadow` only notes what the plan would choose. `Bypass` does not even do that.",
    )
    percent: float = Field(
        100, ge=0, le=100, description="With `Planned`: the share of runs. The rest are in shadow."
    )


class Capture(ApiModel):
    """What is kept of a run's inputs, prompts, calls and outputs."""

    content: bool | None = Field(
        None, description="Whether they are kept. Absent: not in a cluster, but by `shunter serve`."
    )
    redact_patterns: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=1024)]], Field(max_length=64)
    ] = Field(
        [], description="RE2 expressions. The router replaces what they match before anything is stored."
    )
    redact_inputs: Annotated[list[Identifier], Field(max_length=256), Unique()] = Field(
        [], description="Inputs whose values are replaced, wherever they appear unchanged."
    )
    max_bytes: Annotated[int, Field(ge=64, le=1_048_576), WHOLE] = Field(
        65_536, description="A longer prompt, call or output is cut to this size."
    )
    retention: Duration | None = Field(
        None, description="Deletes this workflow's runs sooner than the collector's own retention would."
    )


class Input(ApiModel):
    """A value that callers supply."""

    name: Identifier = Field(description="An identifier, so that expressions can say `inputs.NAME`.")
    description: str | None = Field(None, max_length=1024, description="What it is, for readers.")
    json_schema: JsonSchema | None = Field(None, alias="schema", description="JSON Schema that it must meet.")
    default: JsonValue = Field(None, description="Used when the caller gives none.")


class Output(ApiModel):
    """A value that callers may ask for."""

    name: Identifier = Field(description="The name that requests use.")
    description: str | None = Field(None, max_length=1024, description="What it is, for readers.")
    value: JsonValue = Field(description="An expression, a template, or a list or map of templates.")
    check: str | None = Field(
        None,
        min_length=1,
        max_length=4096,
        description="An expression over `output`. If it does not hold, the run is recorded as failed; "
        "the caller still gets its outputs.",
    )


class AgentWorkflowSpec(ApiModel):
    """Steps, the outputs made from them, and what plans should aim for."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "(has(self.outputs) && size(self.outputs) > 0)"
            " || self.steps.exists(s, has(s.llm) && !has(s.llm.prompt) && !has(s.llm.messages))",
            lambda self: bool(self.outputs) or any(step.is_applications for step in self.steps),
            "outputs are required, unless the application makes some step's call itself",
        ),
    )

    backends: Annotated[list[BackendName], Field(max_length=64), Unique()] = Field(
        [],
        description="The ModelBackends that steps may use, a granted one as `NAMESPACE/NAME`. "
        "The first is the default.",
    )
    objective: Objective = Field(Objective(), description="What plans optimise, and their limits.")
    priority: Annotated[int, Field(ge=1, le=1000), WHOLE] = Field(
        DEFAULT_PRIORITY,
        description="Workflows share a busy backend in proportion to it, and a higher one is degraded later.",
    )
    rollout: Rollout = Field(
        Rollout(), description="How far the plan applies to the application's own calls."
    )
    audit: Audit = Field(
        Audit(), description="How steps' promises are checked on live calls.", json_schema_extra=ADDED
    )
    capture: Capture = Field(Capture(), description="What is kept of the content of its runs.")
    durable: bool = Field(
        False,
        description="Stores each run as it goes, with its content, so that it outlives its router, "
        "can run in the background and can wait for approval. It needs a collector.",
        json_schema_extra=ADDED,
    )
    conversation: Conversation | None = Field(
        None, description="Values that carry over between runs.", json_schema_extra=ADDED
    )
    suspend: bool = Field(
        False, description="Stops the controller from planning it. The last plan serves on, and edits wait."
    )
    pinned_revision: str | None = Field(
        None,
        max_length=16,
        pattern=r"^[0-9a-f]{16}$",
        description="Serves this plan, from `status.plan` or `status.history`. Edits wait while it is set.",
        json_schema_extra=ADDED,
    )
    inputs: Annotated[list[Input], Field(max_length=256), Unique("name")] = Field(
        [], description="If any are declared, templates and callers may use only these."
    )
    detect_language_from: Annotated[list[Identifier], Field(max_length=16), Unique()] = Field(
        [],
        description="Inputs whose text gives the language of a request that declares none. "
        "The detector adds about 100 MB to each router.",
    )
    steps: Annotated[list[Step], Field(min_length=1, max_length=5000), Unique("name")] = Field(
        description="The steps, in any order. What each reads decides when it runs."
    )
    tools: Annotated[list[Tool], Field(max_length=256), Unique("name")] = Field(
        [], description="Tools that model steps may be given."
    )
    templates: Annotated[list[StepTemplate], Field(max_length=256), Unique("name")] = Field(
        [], description="The only kinds of step that a step with `grow` may add."
    )
    outputs: Annotated[list[Output], Field(max_length=256), Unique("name")] = Field(
        [], description="What callers may ask for. Only the steps behind the outputs asked for run."
    )

    def calls(self) -> Iterator[tuple[FieldPath, Http | Mcp]]:
        """Every call to a tool that it can make, with its place in the spec."""
        for field in ("steps", "templates", "tools"):
            for at, item in enumerate(getattr(self, field)):
                if item.approval and item.approval.notify:
                    yield (field, at, "approval", "notify"), item.approval.notify
                if call := item.call:
                    yield (field, at, "http" if item.http else "mcp"), call
                elif item.llm and item.llm.check and item.llm.check.http:
                    yield (field, at, "llm", "check", "http"), item.llm.check.http

    @property
    def needs_detector(self) -> bool:
        steps = (*self.steps, *self.templates)
        return bool(self.detect_language_from) or any(s.llm and "language" in s.llm.verifiers for s in steps)

    @property
    def carried(self) -> list[str]:
        """The outputs that become the next run's inputs."""
        return self.conversation.values if self.conversation else []

    @property
    def called(self) -> list[str]:
        """The workflows that its steps name."""
        return list(dict.fromkeys(step.workflow.name for step in self.steps if step.workflow))


class PlannedStep(ApiModel):
    """The choice for one model step."""

    name: Identifier = Field(description="The step.")
    backend: BackendName = Field(description="The backend that it runs on.")
    verifier: str = Field(max_length=63, description="How its answer is checked.")


class PlanStatus(ApiModel):
    """The published plan for all outputs together, with no load."""

    revision: str = Field(max_length=64, description="Hash of the published bundle. Runs report the same.")
    config_map: ObjectName = Field(description="The ConfigMap that holds the bundle.")
    generation: int = Field(ge=0, description="The generation of the spec that it was made from.")
    source_digest: str = Field(
        max_length=64,
        description="Hash of the spec, backends and Profiles. While it holds, nothing is solved.",
    )
    quality: Fraction | None = Field(None, description="Predicted quality. Absent if a step is unprofiled.")
    latency_seconds: float = Field(ge=0, description="Predicted latency of the slowest branch.")
    cost: float = Field(ge=0, description="Expected cost of a run.")
    steps: Annotated[list[PlannedStep], Field(max_length=100), Unique("name")] = Field(
        [], description="The choices for the first 100 model steps."
    )


class PastPlan(ApiModel):
    """A plan that was served before, and can be pinned."""

    revision: str = Field(max_length=64, description="Hash of its bundle.")
    generation: int = Field(ge=0, description="The generation of the spec that it was made from.")
    replaced_at: str = Field(
        max_length=64, description="When it was last served.", json_schema_extra={"format": "date-time"}
    )


class AgentWorkflowStatus(Status):
    """What the controller last observed."""

    plan: PlanStatus | None = Field(None, description="The plan being served. It outlives a bad edit.")
    history: list[PastPlan] = Field(
        [],
        max_length=KEPT_PLANS,
        description="The plans before it, latest first. `shunter history` shows how they differ.",
        json_schema_extra=ADDED,
    )
    tier: str | None = Field(
        None,
        max_length=32768,
        description="The most pressed tier that any router is in, rewritten at most every 10 s. "
        "`normal` if none reports pressure.",
    )
    promises: Annotated[list[PromiseStatus], Field(max_length=MAX_LISTED_PROMISES), Unique("step")] = Field(
        [],
        description="Each step's promise. Counts are rewritten at most every 60 s, and a verdict at once.",
        json_schema_extra=ADDED,
    )


class AgentWorkflow(Resource):
    """A graph of model calls, tool calls and values, of which a request runs only what it needs."""

    kind = "AgentWorkflow"
    plural = "agentworkflows"
    short_names = ("awf",)
    columns = (
        Column("Quality", "number", ".status.plan.quality"),
        Column("Latency", "number", ".status.plan.latencySeconds"),
        Column("Cost", "number", ".status.plan.cost"),
        Column("Tier", "string", ".status.tier"),
        Column("Revision", "string", ".status.plan.revision", wide=True),
        *READY_COLUMNS,
    )
    status_model = AgentWorkflowStatus
    reasons = (
        Reason.PLANNED,
        Reason.INVALID_SPEC,
        Reason.SUSPENDED,
        Reason.HOST_NOT_ALLOWED,
        Reason.INFEASIBLE,
        Reason.PLAN_TOO_LARGE,
        Reason.BACKEND_NOT_FOUND,
        Reason.WORKFLOW_NOT_FOUND,
        Reason.CONFIG_MAP_CONFLICT,
        Reason.RECONCILE_FAILED,
        Reason.RUNS_FAILING,
        Reason.DISAGREEMENT_OVER_LIMIT,
        *(Reason.GATEWAY_REQUIRED, Reason.URL_RESERVED, Reason.BACKEND_WITHDRAWN),
        *(Reason.PINNED, Reason.REVISION_NOT_FOUND, Reason.QUALITY_UNVERIFIED),
        *(Reason.QUALITY_LOSS_EXCEEDED, Reason.QUALITY_LOSS_UNUSED),
    )

    spec: AgentWorkflowSpec
