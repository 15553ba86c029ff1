"""A request to a model, and the record of one try at it."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from shunter.load.leases import Claim
from shunter.models.completion import Completion
from shunter.models.permit import Permit
from shunter.models.protocols.base import Api
from shunter.models.protocols.chat import CHAT, asks_for_usage
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import Endpoint


@dataclass(slots=True)
class ModelRequest:
    body: dict[str, Any]
    hints: Collection[str] = ()  # fields that Shunter added by itself, and can do without
    api: Api = CHAT
    # The rest is for an application's own request.
    raw: bytes | None = None
    headers: Mapping[str, str] | None = None
    own_keys: Mapping[str, str] | None = None  # as headers; None where callers' keys never go to backends

    @property
    def streams(self) -> bool:
        """Shunter's own always do: a cut answer can then be told from a whole one."""
        return self.raw is None or self.body.get("stream") is True

    @property
    def lacks_usage(self) -> bool:
        """Whether Shunter must ask for the token counts itself, and so keep them from an application."""
        return self.api.counts_on_request and self.streams and not asks_for_usage(self.body)


class ResponseSink(Protocol):
    """Where a reply goes that is relayed as it comes."""

    def pass_headers(self, headers: Mapping[str, str]) -> None:
        """Those of a server's reply. They replace an earlier try's."""

    async def write(self, events: bytes) -> None: ...


@dataclass(slots=True)
class Output:
    """Where a reply goes. With no `sink`, it is collected for Shunter's own use."""

    sink: ResponseSink | None = None
    on_text: Callable[[str], None] | None = None  # gets each piece of the answer
    room: Callable[[], Awaitable[None]] | None = None  # returns once `on_text` can take more
    held: int = 0  # characters that `on_text` waits for, and never gets if the reply then calls a tool
    retract: Callable[[], None] | None = None  # is told that what `on_text` got was not the answer
    verbatim: bool = False  # the call has nowhere to move to, so a faulty reply is passed on as it is
    needs_text: bool = True  # if not, a relayed stream is only skimmed


@dataclass(slots=True, eq=False)
class CallRecord:
    """One try on one backend. Budgets, metrics, spans, drift and trajectories are all read from it."""

    backend: str
    endpoint: Endpoint
    request: ModelRequest
    output: Output = field(default_factory=Output)
    permit: Permit | None = None
    tags: Mapping[str, str] | None = None  # headers by which a gateway splits the team's costs
    claim: Claim | None = None  # on its team's quota
    reply: Completion = field(default_factory=Completion)  # as far as it came
    error: RunError | None = None
    status: str = "cancelled"  # or succeeded, or failed
    spoken: bool = False  # some of the answer has gone out, so no other may replace it
    clock: Callable[[], float] | None = None  # in place of the event loop's, for a call with no permit
    first_token_at: float | None = None  # None if the reply came whole
    writing_seconds: float | None = None  # from then on, if load cannot have slowed it

    @property
    def cost(self) -> float:
        reply = self.reply
        return self.endpoint.cost.of(reply.input_tokens, reply.output_tokens, reply.cached_tokens)

    @property
    def is_relayed(self) -> bool:
        """Whether it goes through an owner's gateway, which then counts it."""
        return self.endpoint.granted is not None and self.endpoint.granted.gateway is not None

    def tag(self, workflow: str, step: str) -> None:
        if self.is_relayed:
            self.tags = {"Shunter-Workflow": workflow, "Shunter-Step": step}

    def first_token(self) -> None:
        self.first_token_at = now = (self.clock or asyncio.get_running_loop().time)()
        if self.permit:
            self.permit.start(now)


class Transport(Protocol):
    async def complete(self, call: CallRecord) -> Completion:
        """Makes one try, or raises RunError. Cancelling closes the connection."""
