"""Every call to a model goes through here: select, admit, attempt, validate, then retry or fail over.

What differs between uses is passed in. A Selector says where calls may go, an Output where a reply goes, and
an Observer gets the record of each try.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from shunter.load.backend_state import FlowQueue
from shunter.models import quota
from shunter.models.call import CallRecord, ModelRequest, Output, Transport
from shunter.models.completion import Completion
from shunter.models.permit import Permit
from shunter.models.retry import RetryPolicy, with_retries
from shunter.runtime.fairness import off_loop
from shunter.spec.data import LARGE_BYTES
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint

T = TypeVar("T")

_COLLECTED = Output()


class Selector:
    """Where calls go. Unless a subclass says otherwise, they never move."""

    __slots__ = ()

    def target(self, backend: str) -> tuple[Endpoint, FlowQueue | None]:
        """A call with no flow is sent at once, and counts towards no load."""
        raise NotImplementedError

    def can_leave(self, backend: str, error: RunError) -> bool:
        return False

    def leave(self, backend: str, error: RunError) -> bool:
        """Moves to an option that may do better after that error, if there is one."""
        return False

    def return_to(self, backend: str) -> bool:
        """Moves back to an option that uses a backend which was left."""
        return False


@dataclass(slots=True)
class Pinned(Selector):
    endpoint: Endpoint
    flow: FlowQueue | None = None

    def target(self, backend: str) -> tuple[Endpoint, FlowQueue | None]:
        return self.endpoint, self.flow


@dataclass(slots=True)
class Named(Selector):
    """Each call goes to the backend that it names."""

    endpoints: Mapping[str, Endpoint]

    def target(self, backend: str) -> tuple[Endpoint, None]:
        return self.endpoints[backend], None


class Observer:
    __slots__ = ()

    def admit(self) -> None:
        """May raise, and then nothing is sent. It is asked again after any wait in a queue."""

    def call_begins(self, call: CallRecord) -> None:
        pass

    def call_ended(self, call: CallRecord) -> None:
        """However it ended."""


@dataclass(slots=True)
class ModelCaller:
    """The calls behind one answer."""

    transport: Transport
    selector: Selector
    policy: RetryPolicy
    observer: Observer = Observer()  # noqa: RUF009 (it has no state)
    committed: bool = False  # something was done on this model's word, so no other may take over
    _spoken: bool = False
    # Backends that were left at their first fault, and when each may be tried again; None once it has been.
    _left: dict[str, float | None] | None = None

    async def failing_over(self, ask: Callable[[], Awaitable[T]]) -> T:
        """`ask` makes its calls on the selector's present choice, and begins afresh after each move."""
        while True:
            try:
                return await ask()
            except RunError as error:
                if error.backend is None or self.committed or self._spoken:
                    raise
                if not (self.selector.leave(error.backend, error) or await self._go_back()):
                    raise

    async def call(
        self,
        backend: str,
        request: ModelRequest,
        read: Callable[[Completion], T],
        output: Output = _COLLECTED,
    ) -> T:
        """`read` validates the reply, and may raise RunError."""

        def give_up(error: RunError) -> bool:
            if self._spoken or self.committed or not self.selector.can_leave(backend, error):
                return self._spoken
            ready_at = asyncio.get_running_loop().time() + (self.policy.wait_after(error, 1) or 0)
            self._left = {backend: ready_at} | (self._left or {})
            return True

        tries = int(bool(self._left and backend in self._left))
        try:
            return await with_retries(
                self.policy, lambda: self._attempt(backend, request, read, output), give_up, tries
            )
        except RunError as error:
            error.backend = backend
            raise

    async def _attempt(
        self, backend: str, request: ModelRequest, read: Callable[[Completion], T], output: Output
    ) -> T:
        endpoint, flow = self.selector.target(backend)
        if not endpoint.capabilities.vision and request.raw is None and request.api.has_image(request.body):
            raise _blind(backend)
        call, clock = CallRecord(backend, endpoint, request, output), asyncio.get_running_loop().time
        self.observer.admit()
        if endpoint.granted and flow:
            call.claim = quota.claim_for(call, flow, clock())
        self.observer.call_begins(call)
        answered = False
        try:
            if flow:
                timed = request.streams and (not output.verbatim or bool(flow.spec.team))
                call.permit = Permit(flow, timed=timed)
                if not call.permit.try_acquire(clock()):
                    await call.permit.wait()
                    self.observer.admit()
            call.reply = reply = await self.transport.complete(call)
            call.error, answered = reply.fault, reply.fault is None
            value = await off_loop(read, reply) if len(reply.text) > LARGE_BYTES else read(reply)
            call.status = "succeeded" if answered else "failed"
            if reply.tool_uses and output.held and output.retract:
                output.retract()
                call.spoken = False
            return value
        except RunError as error:
            call.error, call.status = error, "failed"
            raise
        finally:
            if call.permit:
                call.writing_seconds = call.permit.writing_seconds(now := clock())
                call.permit.release(now, answered=answered, error=call.error)
            if call.claim:
                quota.settle(call, call.claim)
            self._spoken |= call.spoken
            self.observer.call_ended(call)

    async def _go_back(self) -> bool:
        """With every other option failing, a backend that was left at once gets the rest of its tries."""
        left, now = self._left or {}, asyncio.get_running_loop().time()
        for backend, ready_at in left.items():
            if ready_at is not None and ready_at < (self.policy.deadline or ready_at + 1):
                left[backend] = None
                if self.selector.return_to(backend):
                    await asyncio.sleep(ready_at - now)
                    return True
        return False


def _blind(backend: str) -> RunError:
    error = RunError(
        Code.INVALID_REQUEST, f"the call has an image, and {backend} has no vision", had_no_effect=True
    )
    error.lacks = "vision"
    return error
