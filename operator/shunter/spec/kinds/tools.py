"""Calls to tools, as steps and as what a model may be given."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, JsonValue

from shunter.spec.kinds.backend import ServerUrl
from shunter.spec.kinds.base import (
    NO_NULLS,
    ApiModel,
    Expression,
    Identifier,
    JsonSchema,
    SecretKeyRef,
    Unique,
)
from shunter.spec.kinds.duration import Duration

ShortTemplate = Annotated[str, Field(max_length=8192)]


class SecretHeader(ApiModel):
    """A header whose value comes from a Secret."""

    name: str = Field(max_length=256, pattern=r"^[A-Za-z0-9_-]+$", description="Name of the header.")
    prefix: str = Field(
        "", max_length=64, pattern=r"^[ -~]*$", description='Text before the value, such as `"Bearer "`.'
    )
    secret_key_ref: SecretKeyRef = Field(description="Where the value is.")


class Http(ApiModel):
    """A call to a tool."""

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
    rejected_when: Expression | None = Field(
        None,
        description="Expression over `response`. If true, the tool rejected its arguments and did nothing, "
        "as with status 400 or 422.",
    )
    expected_latency: Duration | None = Field(None, description="Typical time of the call, for the planner.")

    @property
    def repeatable(self) -> bool:
        return self.method in ("GET", "HEAD") if self.idempotent is None else self.idempotent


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
    rejected_when: Expression | None = Field(
        None,
        description="Expression over `response`. If true, the tool rejected its arguments and did nothing.",
    )
    expected_latency: Duration | None = Field(None, description="Typical time of the call, for the planner.")

    @property
    def repeatable(self) -> bool:
        return self.idempotent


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

    @property
    def call(self) -> Http | Mcp:
        call = self.http or self.mcp
        assert call is not None
        return call
