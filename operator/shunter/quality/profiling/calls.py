"""Every call that profiling makes. None is made twice, none passes a cap, and none has a side effect.

A call is a task of its own, so that one whose asker has gone is still recorded.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from shunter.comparison.cascade import prompt_length
from shunter.engine.ports import McpCall, ToolCall, ToolDescription, Tools
from shunter.models.call import CallRecord, ModelRequest, Transport
from shunter.models.caller import ModelCaller, Observer, Pinned
from shunter.models.completion import Completion, ToolUse
from shunter.models.errors import is_over_rate, is_refusal
from shunter.models.protocols.conversation import ConversationApi
from shunter.models.retry import RetryPolicy, with_retries
from shunter.planner.options import CHARACTERS_PER_TOKEN
from shunter.quality.profiling.journal import Journal
from shunter.spec.errors import MID_ANSWER, Code, RunError
from shunter.spec.formats.bundle import Endpoint, digest
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.tools import Effect

TIMED_CALLS = 8  # each backend's first calls go one at a time, so that its speed includes no queue
QUOTA_PATIENCE_SECONDS = 300  # for one call

Around = Callable[[str, ModelRequest], AbstractAsyncContextManager[object]]


class CapReached(Exception):
    """What has been measured stands, and nothing more is sent."""


class BackendFailed(Exception):
    """A backend gave no answer. That says nothing of its model, so no figure may be made of it."""


class Withheld(Exception):
    """The call might have had an effect, and was not sent."""


@dataclass(frozen=True)
class Limits:
    calls: int | None = None
    cost: float | None = None
    concurrency: int = 4  # for each backend
    timed_calls: int = TIMED_CALLS


@dataclass(frozen=True)
class Reply:
    """Its fields are part of the resume file's format."""

    date: str
    text: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    truncated: bool = False
    estimated: bool = False  # the server did not count tokens
    first_token_seconds: float = 0.0
    seconds: float | None = None  # None if it shared the backend with other calls
    fault: str | None = None  # a Code; `text` is then the message
    tool_uses: Sequence[Mapping[str, Any]] = ()
    cached_tokens: int = 0
    declined: bool = False
    unanswered: bool = False
    echo: Mapping[str, Any] | None = None

    def completion(self) -> Completion:
        if self.fault:
            raise RunError(Code(self.fault), self.text)
        uses = [ToolUse(**use) for use in self.tool_uses]
        return Completion(**{name: getattr(self, name) for name in _AS_IN_COMPLETION}, tool_uses=uses)


_AS_IN_COMPLETION = (
    "text",
    "input_tokens",
    "output_tokens",
    "truncated",
    "cached_tokens",
    "declined",
    "unanswered",
    "echo",
)


def is_models_fault(error: RunError) -> bool:
    """Whether it belongs to the model and the question, and so counts as a wrong answer.

    An answer that is broken off on every try would be on every resumption, and the job could never end.
    """
    unusable = error.code in (Code.INVALID_OUTPUT, Code.CONTEXT_LENGTH_EXCEEDED) or bool(error.lacks)
    return unusable or MID_ANSWER in str(error) or is_refusal(error.code, str(error))


def _messages(request: ModelRequest) -> Sequence[dict[str, Any]]:
    return request.api.messages(request.body) if isinstance(request.api, ConversationApi) else ()


def refused_all(who: str, count: int, first: str) -> str:
    return f"{who} refused every request ({count}), so nothing was measured. The first: {first}"


async def _within_quota(call: Callable[[], Awaitable[Completion]]) -> Completion:
    """A job may well need more than a minute's tokens, so it waits for the next ones."""
    waited = 0.0
    while True:
        try:
            return await call()
        except RunError as error:
            wait = 1.0 if error.retry_after is None else max(error.retry_after, 0.1)
            if not is_over_rate(error) or (waited := waited + wait) > QUOTA_PATIENCE_SECONDS:
                raise
        await asyncio.sleep(wait)


class Calls:
    def __init__(
        self,
        endpoints: Mapping[str, Endpoint],
        models: Transport,
        tools: Tools,
        journal: Journal,
        limits: Limits,
        clock: Callable[[], float] = time.monotonic,
        around: Around = lambda backend, request: nullcontext(),
    ) -> None:
        """Each call that is not in the journal is sent within `around`, which may wait or raise."""
        self._around = around
        self.endpoints, self.limits = endpoints, limits
        self._models, self._tools, self._journal, self._clock = models, tools, journal, clock
        self.made, self.cost, self.reused = 0, 0.0, 0
        self.replies: defaultdict[str, dict[str, Reply]] = defaultdict(dict)  # those used, by backend
        for key, value in list(journal.entries.items()):
            # A refusal cost nothing, and its cause may have been mended since.
            if isinstance(value, dict) and is_refusal(value.get("fault"), value.get("text", "")):
                del journal.entries[key]
        self._resumed = set(journal.entries)
        self._pending: dict[str, asyncio.Task[None]] = {}
        self._slots = {name: asyncio.Semaphore(limits.concurrency) for name in endpoints}
        self._alone = {name: asyncio.Lock() for name in endpoints}
        self._answered = Counter[str]()
        self._stop: Exception | None = None

    async def ask(self, backend: str, request: ModelRequest, step: Step, attempt: int = 0) -> Reply:
        """A later `attempt` at the same request is another call."""
        key = digest([backend, self.endpoints[backend].edition, request.body, attempt])
        if key not in self.replies[backend]:
            value = await self._once(key, lambda: self._queue(backend, request, step))
            self.replies[backend][key] = Reply(**value)
        return self.replies[backend][key]

    async def look_up(
        self, call: ToolCall | McpCall, step: Step, turns: Sequence[int] = (), delay: float = 0.0
    ) -> Any:
        """In later `turns` of a `repeat` it is another call, as a poll needs. It waits only if it is sent."""
        asked: list[Any]
        if isinstance(call, McpCall):
            asked, send = (
                ["mcp", call.url, call.tool, call.arguments, call.fields],
                partial(self._tools.use, call),
            )
        else:
            asked = [call.method, call.url, call.headers, (call.body or b"").hex()]
            send = partial(self._tools.call, call)
        return await self._read(call, [*asked, *turns] if any(turns) else asked, step, send, delay)

    async def describe(self, call: McpCall, step: Step) -> ToolDescription:
        async def send() -> Any:
            return asdict(await self._tools.describe(call))

        return ToolDescription(**await self._read(call, ["mcp", call.url, call.tool], step, send))

    async def _read(
        self,
        call: ToolCall | McpCall,
        asked: Any,
        step: Step,
        attempt: Callable[[], Awaitable[Any]],
        delay: float = 0.0,
    ) -> Any:
        if call.effect is not Effect.READ:
            raise Withheld

        async def send() -> Any:
            if delay:
                await asyncio.sleep(delay)
            try:
                return {"response": await with_retries(RetryPolicy.of(step), attempt)}
            except RunError as error:
                if error.code is not Code.TOOL_REJECTED:
                    raise
                return {"rejected": str(error)}

        if "rejected" in (value := await self._once(digest(asked), send)):
            raise RunError(Code.TOOL_REJECTED, value["rejected"], had_no_effect=True)
        return value["response"]

    def require_answers(self) -> None:
        """Raises BackendFailed if a backend took no request, which says nothing of its model."""
        for backend, own in self.replies.items():
            if own and all(is_refusal(reply.fault, reply.text) for reply in own.values()):
                raise BackendFailed(refused_all(backend, len(own), next(iter(own.values())).text))

    async def close(self, *, wait: bool) -> None:
        self._stop = self._stop or CapReached()
        for task in () if wait else self._pending.values():
            task.cancel()
        await asyncio.gather(*self._pending.values(), return_exceptions=True)

    async def _once(self, key: str, send: Callable[[], Awaitable[Any]]) -> Any:
        async def record() -> None:
            self._journal.add(key, await send())
            del self._pending[key]

        if key not in self._journal.entries:
            if key not in self._pending:
                self._pending[key] = asyncio.create_task(record())
            await asyncio.shield(self._pending[key])
        elif key in self._resumed:
            self._resumed.remove(key)
            self.reused += 1
        return self._journal.entries[key]

    async def _queue(self, backend: str, request: ModelRequest, step: Step) -> dict[str, Any]:
        async with self._alone[backend]:
            if self._answered[backend] < self.limits.timed_calls or self.limits.concurrency == 1:
                async with self._around(backend, request):
                    return asdict(await self._send(backend, request, step, timed=True))
        async with self._slots[backend], self._around(backend, request):
            return asdict(await self._send(backend, request, step, timed=False))

    async def _send(self, backend: str, request: ModelRequest, step: Step, *, timed: bool) -> Reply:
        endpoint, date = self.endpoints[backend], datetime.now(UTC).date().isoformat()
        timer = _Timer(self._admit, self._clock)
        caller = ModelCaller(self._models, Pinned(endpoint), RetryPolicy.of(step), timer)
        try:
            said = await _within_quota(partial(caller.call, backend, request, lambda reply: reply))
        except RunError as error:
            if is_models_fault(error):
                return Reply(date, str(error), fault=error.code)
            self._stop = BackendFailed(
                f'step "{step.name}" on {backend}: {error}' if step.name else f"{backend}: {error}"
            )
            raise self._stop from None
        finally:
            self.cost += timer.wasted
        if estimated := not (said.input_tokens or said.output_tokens):
            said.input_tokens = 1 + prompt_length(_messages(request)) // CHARACTERS_PER_TOKEN
            said.output_tokens = 1 + len(said.text) // CHARACTERS_PER_TOKEN
        self._answered[backend] += 1
        self.cost += endpoint.cost.of(said.input_tokens, said.output_tokens, said.cached_tokens)
        return Reply(
            date,
            estimated=estimated,
            first_token_seconds=timer.first_token_seconds,
            seconds=timer.seconds if timed else None,
            tool_uses=[asdict(use) for use in said.tool_uses],
            **{name: getattr(said, name) for name in _AS_IN_COMPLETION},
        )

    def _admit(self) -> None:
        if self._stop:
            raise self._stop
        if self.limits.calls is not None and self.made >= self.limits.calls:
            raise CapReached(f"--max-calls {self.limits.calls}")
        if self.limits.cost is not None and self.cost >= self.limits.cost:
            raise CapReached(f"--max-cost {self.limits.cost:g}")
        self.made += 1


@dataclass
class _Timer(Observer):
    """Of the last try."""

    count: Callable[[], None]
    clock: Callable[[], float]
    began: float = 0.0
    seconds: float = 0.0
    first_token_seconds: float = 0.0
    wasted: float = 0.0  # the cost of all the tries that failed

    def call_begins(self, call: CallRecord) -> None:
        self.count()
        self.began, call.clock = self.clock(), self.clock

    def call_ended(self, call: CallRecord) -> None:
        self.wasted += call.cost if call.error else 0
        self.seconds = self.clock() - self.began
        self.first_token_seconds = (call.first_token_at or self.began) - self.began


@dataclass(frozen=True)
class Journalled:
    """The engine's transport and tools for one run, by way of `Calls`. A repeated request is another call."""

    calls: Calls
    step: Step  # whose timeout and retries each call has
    dates: set[str] = field(default_factory=set)  # of the replies
    skip: int = 0  # attempts at each request that are left to others, so that the replies are its own
    turns: Sequence[int] = ()  # of each `repeat` that a tool's step is in
    delay: float = 0.0  # seconds before that step's call
    _sent: Counter[str] = field(default_factory=Counter)

    async def complete(self, call: CallRecord) -> Completion:
        self._sent[key := digest([call.backend, call.request.body])] += 1
        call.first_token()  # the job's own queue is no load on the backend
        reply = await self.calls.ask(call.backend, call.request, self.step, self.skip + self._sent[key] - 1)
        self.dates.add(reply.date)
        return reply.completion()

    async def call(self, call: ToolCall | McpCall) -> Any:
        return await self.calls.look_up(call, self.step, self.turns, self.delay)

    use = call

    async def describe(self, call: McpCall) -> ToolDescription:
        return await self.calls.describe(call, self.step)
