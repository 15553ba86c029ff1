"""What the engine needs from the outside. Every call either returns or raises RunError."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from shunter.engine.spans import Spans
from shunter.load.traffic import Traffic
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.base import SecretHeader
from shunter.spec.kinds.tools import Effect


@dataclass(frozen=True)
class ToolUse:
    """A call that a model asks for."""

    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


@dataclass(slots=True)
class Completion:
    text: str  # without any reasoning
    input_tokens: int = 0
    output_tokens: int = 0
    truncated: bool = False  # it stopped at a token limit
    tool_uses: Sequence[ToolUse] = ()
    writing_seconds: float | None = None  # from the first token on, if it was streamed with no queue


@dataclass(frozen=True)
class ToolCall:
    method: str
    url: str  # already encoded
    headers: Mapping[str, str]
    secret_headers: Sequence[SecretHeader]
    body: bytes | None
    effect: Effect


@dataclass(frozen=True)
class McpCall:
    url: str
    tool: str
    arguments: Mapping[str, Any]
    secret_headers: Sequence[SecretHeader]
    fields: Sequence[str] | None  # the only fields of the result that are wanted
    effect: Effect


@dataclass(frozen=True)
class ToolDescription:
    description: str | None
    parameters: dict[str, Any]


class Models(Protocol):
    async def complete(
        self, endpoint: Endpoint, request: Mapping[str, Any], started: Callable[[], None]
    ) -> Completion:
        """`request` is a chat completion request, less the model. Cancelling closes the connection.

        `started` is called at the first token, unless the server sends its answer whole.
        """


@runtime_checkable
class StreamingModels(Protocol):
    async def stream(
        self,
        endpoint: Endpoint,
        request: Mapping[str, Any],
        started: Callable[[], None],
        text: Callable[[str], None],
    ) -> Completion:
        """As `Models.complete`, and `text` is called with each piece of the answer."""


@dataclass(frozen=True, slots=True)
class Forwarding:
    path: str  # below the endpoint's URL
    body: bytes
    headers: Mapping[str, str]
    streams: bool
    choices: int = 1  # how many answers it asks for


@dataclass(frozen=True, slots=True)
class Relayed:
    input_tokens: int
    output_tokens: int
    body: bytes | None = None  # None: it was streamed
    content_type: str = "application/json"
    tail: bytes = b""  # a stream's last events


class Refused(RunError):
    """A server's own error, as a reply or as a frame of a stream, which its caller may want as it was."""

    def __init__(self, meaning: RunError, status: int, body: bytes) -> None:
        super().__init__(
            meaning.code, str(meaning), transient=meaning.transient, retry_after=meaning.retry_after
        )
        self.status, self.body = status, body


class ResponseSink(Protocol):
    def pass_headers(self, headers: Mapping[str, str]) -> None:
        """Those of a server's reply. They replace an earlier try's."""

    async def write(self, events: bytes) -> None: ...


class Relay(Protocol):
    async def forward(
        self, endpoint: Endpoint, request: Forwarding, sink: ResponseSink, started: Callable[[], None]
    ) -> Relayed:
        """A stream goes to `sink` as it comes; any other reply is returned."""


class Tools(Protocol):
    async def call(self, call: ToolCall) -> Any:
        """The parsed JSON reply, else its text."""

    async def use(self, call: McpCall) -> Any:
        """The tool's structured content, else its text."""

    async def describe(self, call: McpCall) -> ToolDescription:
        """What the server says of the tool. Nothing is called."""


@dataclass(frozen=True)
class Ports:
    models: Models
    tools: Tools
    traffic: Traffic = field(default_factory=Traffic)
    relay: Relay | None = None
    spans: Spans = field(default_factory=Spans)
    # Calls that are not idempotent and have outlived their run. A process waits for them before it exits.
    stragglers: set[asyncio.Task[Any]] = field(default_factory=set)
