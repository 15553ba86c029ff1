"""The steps of an AgentWorkflow."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, JsonValue

from shunter.spec.kinds.base import (
    ADDED,
    WHOLE,
    ApiModel,
    BackendName,
    Expression,
    Fraction,
    Identifier,
    JsonSchema,
    Language,
    ObjectName,
    Rule,
    Skill,
    Unique,
    Verifier,
)
from shunter.spec.kinds.duration import Duration
from shunter.spec.kinds.language import normalise
from shunter.spec.kinds.messages import Message, Prompt
from shunter.spec.kinds.tools import Approval, Effect, Http, Mcp


class Check(ApiModel):
    """A test of a model's answer, which templates here call `output`."""

    expression: Expression | None = Field(None, description="The answer passes if this is true.")
    http: Http | None = Field(
        None,
        description="A call with no side effect, such as a test run. The answer passes unless rejected.",
    )

    @property
    def effect(self) -> Effect:
        """A check is always safe to repeat, and is a read unless its call says otherwise."""
        return Effect.IDEMPOTENT_WRITE if self.http and self.http.declares_a_write else Effect.READ


Names = Annotated[list[Annotated[str, Field(min_length=1, max_length=256)]], Field(max_length=128), Unique()]


class Signs(ApiModel):
    """What a call may show. All that is set must hold."""

    model: str | None = Field(
        None, min_length=1, max_length=512, description="The model that the call names."
    )
    system: str | None = Field(
        None,
        min_length=1,
        max_length=16_384,
        description="Text that the system prompt has, whatever its white space. "
        "`{{ anything }}` stands for a part that varies, such as a date.",
    )
    user: str | None = Field(
        None,
        min_length=1,
        max_length=16_384,
        description="Text that the first user message has, written as for `system`.",
        json_schema_extra=ADDED,
    )
    tools: Names = Field(
        [], description="Tools that the call offers, perhaps among others.", json_schema_extra=ADDED
    )
    response_schema: str | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="The name or the title of the schema that it asks for.",
    )
    response_fields: Names = Field(
        [], description="Properties that this schema has.", json_schema_extra=ADDED
    )


MAX_UNLESS = 8


class Match(Signs):
    """How to know the step's calls when they carry no tag. All that is set must hold."""

    unless: list[Signs] = Field(
        [],
        max_length=MAX_UNLESS,
        description="Rules out a call for which any one of these holds, such as one that adds a sentence "
        "or a tool to this step's.",
        json_schema_extra=ADDED,
    )


class Promise(ApiModel):
    """A bound on how often the step's answers may differ from a reference backend's."""

    reference: BackendName = Field(description="The backend whose answers are the standard.")
    max_disagreement: float = Field(
        0.05, ge=0.001, le=1, description="The greatest share of calls whose answers may differ from its."
    )
    confidence: float = Field(
        0.95, ge=0.5, le=0.9999, description="With which a Profile must show that, and an audit refute it."
    )
    judge: BackendName | None = Field(
        None, description="The backend that compares prose. Absent: prose that is not equal differs."
    )


class Llm(ApiModel):
    """A call to a model."""

    skill: Skill = Field("general", description="The kind of work, which selects figures from Profiles.")
    language: Language | None = Field(
        None,
        description="The language that the step works in, whatever the request's. Absent: the request's.",
    )
    prompt: Prompt | None = Field(
        None,
        description="Template of the last user message. With neither this nor `messages`, "
        "the application makes this call itself.",
    )
    messages: Annotated[list[Message], Field(min_length=1, max_length=256)] | None = Field(
        None,
        description="The conversation, sent after `system` and before `prompt`.",
        json_schema_extra=ADDED,
    )
    match: Match | None = Field(
        None,
        description="Claims an application's calls that carry no tag. "
        "Only for a step with no `prompt` or `messages`.",
        json_schema_extra=ADDED,
    )
    system: Prompt | None = Field(None, description="Template of the system message.")
    backend: BackendName | None = Field(None, description="Pins the step to one of the workflow's backends.")
    backends: Annotated[list[BackendName], Field(max_length=64), Unique()] = Field(
        [], description="Limits the step to these of the workflow's backends. The first is its default."
    )
    tools: Annotated[list[Identifier], Field(max_length=128), Unique()] = Field(
        [], description="Tools from `spec.tools` that the model may call. Such a step has no verifier."
    )
    max_turns: Annotated[int, Field(ge=1, le=100), WHOLE] = Field(
        8, description="With tools: most replies of the model, counting its answer. Past it the step fails."
    )
    keep_fields: Annotated[list[Annotated[str, Field(max_length=256)]], Field(max_length=64), Unique()] = (
        Field(
            [],
            description="Fields of `outputSchema`, such as reasoning, to ask for even if unread.",
        )
    )
    max_tokens: Annotated[int, Field(ge=1, le=10_000_000), WHOLE] | None = Field(
        None, description="Most tokens to generate. Absent: the server decides."
    )
    temperature: float | None = Field(
        None, ge=0, le=2, description="Sampling temperature. Absent: the server decides."
    )
    top_p: float | None = Field(
        None, gt=0, le=1, description="Nucleus sampling. Absent: the server decides.", json_schema_extra=ADDED
    )
    stop: (
        Annotated[
            list[Annotated[str, Field(min_length=1, max_length=256)]], Field(min_length=1, max_length=16)
        ]
        | None
    ) = Field(None, description="Texts at which the model stops writing.", json_schema_extra=ADDED)
    seed: Annotated[int, Field(ge=0, le=2_000_000_000), WHOLE] | None = Field(
        None, description="Seed for sampling, on servers that take one.", json_schema_extra=ADDED
    )
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = Field(
        None,
        description="How long a reasoning model thinks. Absent: the server decides.",
        json_schema_extra=ADDED,
    )
    verifiers: Annotated[list[Verifier], Field(max_length=16), Unique()] = Field(
        [],
        description="The verifiers that the planner may choose from. Leave out `none` to insist on one. "
        "Absent: any that a Profile has figures for, except `language`.",
    )
    compare: Expression | None = Field(
        None,
        description="Expression over `output`: the part by which answers are compared. Absent: all of it.",
    )
    check: Check | None = Field(None, description="What the `check` verifier tests, besides `outputSchema`.")
    promise: Promise | None = Field(
        None,
        description="Limits the step to its reference, and options that a Profile shows to keep the bound.",
        json_schema_extra=ADDED,
    )

    @property
    def shows_images(self) -> bool:
        """Whether it is written to. A history may hold some too."""
        return any(message.images for message in self.messages or ())

    def language_for(self, requested: str | None) -> str | None:
        return normalise(self.language) if self.language else requested


class Retry(ApiModel):
    """What to do after a fault that may pass."""

    attempts: Annotated[int, Field(ge=1, le=10), WHOLE] = Field(
        2, description="Tries per step, counting the first."
    )
    repairs: Annotated[int, Field(ge=0, le=5), WHOLE] = Field(
        2, description="Times that the model steps behind a tool's arguments run again if it rejects them."
    )
    backoff: Duration = Field(
        "200ms", description="Wait before the second try. It doubles with each further one."
    )


class ForEach(ApiModel):
    """Runs the step for each item of a list, which its templates call `item` and `index`."""

    items: Expression = Field(description="Expression that gives the list.")
    concurrency: Annotated[int, Field(ge=1, le=256), WHOLE] = Field(4, description="Most items at once.")
    max_items: Annotated[int, Field(ge=1, le=10_000), WHOLE] = Field(
        100, description="A longer list fails the step before any call."
    )
    expected_items: float = Field(1, ge=0, le=10_000, description="Typical length, for the planner.")


class Repeat(ApiModel):
    """Runs the step until its output will do. Templates have `index` and `previous`, at first none."""

    until: Expression = Field(description="Expression over `output`. When it is true the step ends.")
    max_iterations: Annotated[int, Field(ge=1, le=1000), WHOLE] = Field(
        5, description="If `until` is still false after this many, the step fails."
    )
    expected_iterations: float = Field(1, ge=1, le=1000, description="Typical number, for the planner.")
    delay: Duration | None = Field(
        None, description="Wait between one iteration and the next. Absent: none.", json_schema_extra=ADDED
    )


class OnError(ApiModel):
    """What stands in for the step's output if it fails, once its retries and repairs are spent."""

    exactly_one_of: ClassVar[tuple[str, ...]] = ("value", "step")

    value: JsonValue = Field(
        None, description="Written as a step's `value` is. Its templates call the failure `error`."
    )
    step: Identifier | None = Field(None, description="A step that is demanded only then.")
    probability: Fraction = Field(
        0.05, description="Chance of a failure, which weights the fallback's cost.", json_schema_extra=ADDED
    )


class Grow(ApiModel):
    """Takes the step's output as further steps to run. The result of those becomes its output."""

    templates: Annotated[list[Identifier], Field(min_length=1, max_length=64), Unique()] = Field(
        description="The templates from `spec.templates` that it may use."
    )
    max_steps: Annotated[int, Field(ge=1, le=1000), WHOLE] = Field(
        20, description="Most steps that it may add, counting those that they add in turn."
    )


class Cache(ApiModel):
    """Lets runs in one router reuse the answer to an identical call."""

    ttl: Duration = Field(description="How long an answer may be reused.")


class Subworkflow(ApiModel):
    """Another workflow in the namespace, whose steps are planned and run as part of this one."""

    name: ObjectName = Field(description="The AgentWorkflow.")
    inputs: dict[str, JsonValue] | None = Field(None, description="Its inputs. Every string is a template.")


class Step(ApiModel):
    """One unit of work."""

    exactly_one_of: ClassVar[tuple[str, ...]] = (
        "llm",
        "http",
        "mcp",
        "value",
        "workflow",
        "one_of",
        "approval",
    )
    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "!has(self.probability) || has(self.when)",
            lambda self: self.probability is None or self.when is not None,
            "probability is the chance that when holds, so it needs when",
        ),
    )

    name: Identifier = Field(description="An identifier, so that expressions can say `steps.NAME.output`.")
    agent: str | None = Field(
        None,
        min_length=1,
        max_length=63,
        description="The agent that answers for the step. Absent: its name.",
    )
    when: Expression | None = Field(None, description="Expression. If it is false, the step is skipped.")
    probability: Fraction | None = Field(
        None, description="Chance that `when` holds, which weights planned cost and quality. Absent: 1."
    )
    after: Annotated[list[Identifier], Field(max_length=256), Unique()] = Field(
        [], description="Steps that must end first although this one does not read them."
    )
    impact: Fraction | None = Field(
        None, description="Chance that an error here spoils an output. Absent: judged from the graph."
    )
    llm: Llm | None = Field(None, description="Calls a model. The output is its text.")
    http: Http | None = Field(None, description="Calls a tool. The output is its JSON reply, else its text.")
    mcp: Mcp | None = Field(
        None, description="Calls an MCP tool. The output is its structured content, else its text."
    )
    workflow: Subworkflow | None = Field(
        None,
        description="Runs another workflow. The output is a map of its outputs; only those read are made.",
    )
    one_of: Annotated[list[Identifier], Field(min_length=2, max_length=16), Unique()] | None = Field(
        None,
        description="Steps that each give this one's output. The planner picks one, and the rest do not run.",
    )
    approval: Approval | None = Field(
        None, description="Waits for a person's answer. It needs `spec.durable`.", json_schema_extra=ADDED
    )
    value: JsonValue = Field(
        None, description="Computes a value: an expression, a template, or a list or map of templates."
    )
    output_schema: JsonSchema | None = Field(
        None, description="JSON Schema that the output must meet. A model is asked for JSON, which is parsed."
    )
    for_each: ForEach | None = Field(
        None, description="Runs it for each item. The output is the list of results."
    )
    repeat: Repeat | None = Field(
        None, description="Runs it until a condition holds. The output is the last."
    )
    grow: Grow | None = Field(None, description="Takes its output as further steps to run.")
    cache: Cache | None = Field(None, description="Reuses the answer to an identical call.")
    timeout: Duration = Field("5m", description="Time allowed for each try.")
    retry: Retry = Field(Retry(), description="What to do after a fault that may pass.")
    on_error: OnError | None = Field(
        None, description="A fallback, with which the run goes on if the step fails.", json_schema_extra=ADDED
    )

    @property
    def is_applications(self) -> bool:
        """Whether the application makes this call itself."""
        return self.llm is not None and self.llm.prompt is None and self.llm.messages is None

    @property
    def call(self) -> Http | Mcp | None:
        return self.http or self.mcp


class StepTemplate(Step):
    """A step that others may add while running. Its templates call what they pass `arguments`."""

    description: str | None = Field(
        None, max_length=4096, description="What it does, for a model that may add it."
    )
    parameters: JsonSchema | None = Field(None, description="JSON Schema that the arguments must meet.")
