"""Sends one model call through its lane, so that it takes its turn and its fate is counted."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from shunter.engine.ports import Completion, Models, StreamingModels
from shunter.engine.tokens import TokenTap
from shunter.load.backend_state import Call, Ending, Lane
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint


class Passage:
    """Holds a place on a lane for one call. Entering it gives what to call at the first token."""

    __slots__ = ("_call", "_go", "_loop")

    def __init__(self, lane: Lane, *, timed: bool = True) -> None:
        self._loop = asyncio.get_running_loop()
        turn: asyncio.Future[bool] = self._loop.create_future()
        self._go = turn  # the callback must not hold `self`, or only the cycle collector could free a call
        self._call = Call(lane, lambda go: None if turn.done() else turn.set_result(go), timed=timed)

    async def __aenter__(self) -> Callable[[], None]:
        call, track = self._call, self._call.lane.track
        try:
            if not track.enter(call, self._loop.time()) and not await self._go:
                raise RunError(
                    Code.BACKEND_FAILED, "it was ejected while the call was queued", transient=True
                )
        except BaseException:
            track.leave(call, Ending.OTHER, self._loop.time())
            raise
        return lambda: track.start(call, self._loop.time())

    def writing_seconds(self) -> float | None:
        """The time since the first token; None if there was none, or if load may have slowed the rest."""
        call, now = self._call, self._loop.time()
        if call.started_at is None or call.lane.levels.is_raised(now):
            return None
        return now - call.started_at

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        failed = isinstance(error, RunError) and error.code is Code.BACKEND_FAILED and error.transient
        ending = Ending.FAILED if failed else Ending.OTHER if error else Ending.ANSWERED
        self._call.lane.track.leave(self._call, ending, self._loop.time())


async def dispatch(
    models: Models, lane: Lane, endpoint: Endpoint, request: Mapping[str, Any], tap: TokenTap | None = None
) -> Completion:
    passage = Passage(lane)
    async with passage as started:
        if tap is None or not isinstance(models, StreamingModels):
            completion = await models.complete(endpoint, request, started)
        else:
            tap.restart()
            completion = await models.stream(endpoint, request, started, tap.feed)
        completion.writing_seconds = passage.writing_seconds()
        return completion
