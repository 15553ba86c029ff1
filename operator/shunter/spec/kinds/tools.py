"""Calls to tools, as steps and as what a model may be given."""

from enum import Enum, auto
from typing import Annotated, ClassVar, Literal

from pydantic import Field, JsonValue

from shunter.spec.kinds.backend import ServerUrl
from shunter.spec.kinds.base import (
    ADDED,
    NO_NULLS,
    ApiModel,
    Expression,
    Identifier,
    JsonSchema,
    Rule,
    SecretHeader,
    Unique,
)
from shunter.spec.kinds.duration import Duration

ShortTemplate = Annotated[str, Field(max_length=8192)]


class Effect(Enum):
    """What a call to a tool does. Only a read is sent by a replay or by the profiler."""

    READ = auto()
    IDEMPOTENT_WRITE = auto()  # safe to retry at once; sent later, or with other values, it is a new write
    WRITE = auto()  # never retried or abandoned once it may have been sent


class Http(ApiModel):
    """A call to a tool."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] "
            "&& (!has(self.idempotent) || self.idempotent))",
            lambda self: not (self.read_only and self.declares_a_write),
            "readOnly does not go with PUT, PATCH, DELETE or idempotent: false",
        ),
    )

    url: str = Field(
        max_length=8192,
        pattern=r"^https?://[^/?#@{}\s]+([/?].*)?$",
        description="Template of the URL. Scheme and host are literal; inserted values are percent-encoded.",
    )
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = Field(
        "GET", description="HTTP method."
    )
    headers: Annotated[dict[str, ShortTemplate], Field(max_length=64), NO_NULLS] = Field(
        {}, description="Templates of request headers."
    )
    secret_headers: Annotated[list[SecretHeader], Field(max_length=16), Unique("name")] = Field(
        [], description="Headers whose values come from Secrets."
    )
    body: JsonValue = Field(None, description="The body, sent as JSON. Every string in it is a template.")
    idempotent: bool | None = Field(
        None,
        description="Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.",
    )
    read_only: bool = Field(
        False,
        description="Whether a POST changes nothing, so that retries, replays and the profiler may send it.",
        json_schema_extra=ADDED,
    )
    rejected_when: Expression | None = Field(
        None,
        description="Expression over `response`. If true, the tool rejected its arguments and did nothing, "
        "as with status 400 or 422.",
    )
    expected_latency: Duration | None = Field(None, description="Typical time of the call, for the planner.")

    @property
    def declares_a_write(self) -> bool:
        return self.method in ("PUT", "PATCH", "DELETE") or self.idempotent is False

    @property
    def effect(self) -> Effect:
        if not self.declares_a_write and (self.read_only or self.method != "POST"):
            return Effect.READ
        return Effect.IDEMPOTENT_WRITE if self.idempotent else Effect.WRITE


class Mcp(ApiModel):
    """A call to a tool of an MCP server, over streamable HTTP."""

    url: ServerUrl = Field(description="The server's endpoint, usually ending in `/mcp`.")
    tool: str = Field(min_length=1, max_length=256, description="The tool's name on that server.")
    arguments: dict[str, JsonValue] | None = Field(
        None,
        description="Every string in it is a template. For a model's tool, absent means the model's own.",
    )
    secret_headers: Annotated[list[SecretHeader], Field(max_length=16), Unique("name")] = Field(
        [], description="Headers whose values come from Secrets."
    )
    idempotent: bool = Field(False, description="Whether the call is safe to repeat or abandon.")
    read_only: bool = Field(
        False,
        description="Whether the tool changes nothing, so that retries, "
        "replays and the profiler may send it.",
        json_schema_extra=ADDED,
    )
    rejected_when: Expression | None = Field(
        None,
        description="Expression over `response`. If true, the tool rejected its arguments and did nothing.",
    )
    expected_latency: Duration | None = Field(None, description="Typical time of the call, for the planner.")

    @property
    def effect(self) -> Effect:
        if self.read_only:
            return Effect.READ
        return Effect.IDEMPOTENT_WRITE if self.idempotent else Effect.WRITE


class Asking(ApiModel):
    """A question for a person. The run waits for the answer, and no process is held."""

    prompt: str = Field(min_length=1, max_length=16_384, description="Template of the question.")
    timeout: Duration = Field("24h", description="With no answer by then, it is not approved.")
    notify: Http | None = Field(
        None,
        description="A call that is made once the question is open. "
        "Its templates have `approval`, with `run`, `step`, `prompt` and `value`.",
    )


class Approval(Asking):
    """Asks a person. The output has `approved`, `value`, `by` and `timedOut`."""

    value: JsonValue = Field(
        None,
        description="What is proposed, written as a step's `value`. An answer may put another in its place.",
    )
    value_schema: JsonSchema | None = Field(None, description="JSON Schema that such a value must meet.")


class ToolApproval(Asking):
    """Asks a person before each call. An answer may edit the arguments, and the model is told of a no."""

    when: Expression | None = Field(
        None, description="Expression over `arguments`. If it is false, nobody is asked."
    )


class Tool(ApiModel):
    """A tool that model steps may be given. Its templates call the model's arguments `arguments`."""

    exactly_one_of: ClassVar[tuple[str, ...]] = ("http", "mcp")

    name: Identifier = Field(description="The name that steps list and the model sees.")
    description: str | None = Field(
        None, max_length=4096, description="What it does, for the model. Absent: an MCP server's own words."
    )
    parameters: JsonSchema | None = Field(
        None, description="JSON Schema of the arguments. Absent: an MCP server's own, else no arguments."
    )
    http: Http | None = Field(None, description="The call to make.")
    mcp: Mcp | None = Field(None, description="The call to make.")
    approval: ToolApproval | None = Field(
        None, description="Holds each call for a person. It needs `spec.durable`.", json_schema_extra=ADDED
    )

    @property
    def call(self) -> Http | Mcp:
        call = self.http or self.mcp
        assert call is not None
        return call
