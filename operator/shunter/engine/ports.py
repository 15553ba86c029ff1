"""What the engine needs from the outside. Every call either returns or raises RunError."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from shunter.engine.journal import Journal
from shunter.engine.run_store import ConversationStore
from shunter.engine.samples import Audits
from shunter.engine.spans import Spans
from shunter.load.traffic import Traffic
from shunter.models.call import CallRecord, Transport
from shunter.spec.kinds.base import SecretHeader
from shunter.spec.kinds.tools import Effect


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
    idempotency_key: str | None = None


@dataclass(frozen=True)
class ToolDescription:
    description: str | None
    parameters: dict[str, Any]


class Tools(Protocol):
    async def call(self, call: ToolCall) -> Any:
        """The parsed JSON reply, else its text."""

    async def use(self, call: McpCall) -> Any:
        """The tool's structured content, else its text."""

    async def describe(self, call: McpCall) -> ToolDescription:
        """What the server says of the tool. Nothing is called."""


class Meter:
    """Counts model calls towards `shunter costs`. This one counts nothing."""

    def note(
        self, call: CallRecord, workflow: str = "", step: str = "", *, namespace: str = "", caller: str = ""
    ) -> None:
        """Once for each try, however it ended. The names must come from a bounded set.

        By default it is charged to this process's own namespace, and to the caller of the current request.
        """


@dataclass(frozen=True)
class Ports:
    models: Transport
    tools: Tools
    traffic: Traffic = field(default_factory=Traffic)
    spans: Spans = field(default_factory=Spans)
    meter: Meter = field(default_factory=Meter)
    audits: Audits | None = None  # only live runs have them
    conversations: ConversationStore | None = None  # only a router with a collector has them
    journal: Journal | None = None  # of one durable run
    # Calls that are not idempotent and have outlived their run. A process waits for them before it exits.
    stragglers: set[asyncio.Task[Any]] = field(default_factory=set)
