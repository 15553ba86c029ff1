"""Sends one model call through its flow, so that it takes its turn and its fate is counted."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from shunter.engine.ports import Completion, Models, StreamingModels
from shunter.engine.tokens import TokenTap
from shunter.load.backend_state import Call, Ending, FlowQueue
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint


class Permit:
    """Holds a place on a flow for one call. Entering it gives what to call at the first token."""

    __slots__ = ("_call", "_go", "_loop")

    def __init__(self, flow: FlowQueue, *, timed: bool = True) -> None:
        self._loop = asyncio.get_running_loop()
        turn: asyncio.Future[bool] = self._loop.create_future()
        self._go = turn  # the callback must not hold `self`, or only the cycle collector could free a call
        self._call = Call(flow, lambda go: None if turn.done() else turn.set_result(go), timed=timed)

    async def __aenter__(self) -> Callable[[], None]:
        call, state = self._call, self._call.flow.state
        try:
            if not state.enter(call, self._loop.time()) and not await self._go:
                raise RunError(
                    Code.BACKEND_FAILED, "it was ejected while the call was queued", transient=True
                )
        except BaseException:
            state.leave(call, Ending.OTHER, self._loop.time())
            raise
        return lambda: state.start(call, self._loop.time())

    def writing_seconds(self) -> float | None:
        """The time since the first token; None if there was none, or if load may have slowed the rest."""
        call, now = self._call, self._loop.time()
        if call.started_at is None or call.flow.levels.is_raised(now):
            return None
        return now - call.started_at

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        failed = isinstance(error, RunError) and error.code is Code.BACKEND_FAILED and error.transient
        ending = Ending.FAILED if failed else Ending.OTHER if error else Ending.ANSWERED
        self._call.flow.state.leave(self._call, ending, self._loop.time())


async def dispatch(
    models: Models,
    flow: FlowQueue,
    endpoint: Endpoint,
    request: Mapping[str, Any],
    tap: TokenTap | None = None,
) -> Completion:
    permit = Permit(flow)
    async with permit as started:
        if tap is None or not isinstance(models, StreamingModels):
            completion = await models.complete(endpoint, request, started)
        else:
            tap.restart()
            completion = await models.stream(endpoint, request, started, tap.feed)
        completion.writing_seconds = permit.writing_seconds()
        return completion
