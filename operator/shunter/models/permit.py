"""A call's place in its workflow's queue for a backend, and the report of how it ended."""

import asyncio

from shunter.load.backend_state import Call, Ending, FlowQueue
from shunter.spec.errors import Code, RunError


class Permit:
    """Always end with `release`. Only a gateway holds back a call that is not `timed`."""

    __slots__ = ("_call", "_state")

    def __init__(self, flow: FlowQueue, *, timed: bool) -> None:
        self._call, self._state = Call(flow, _unheeded, timed=timed), flow.state

    @property
    def was_sent(self) -> bool:
        return self._call.sent_at is not None

    def try_acquire(self, now: float) -> bool:
        """If not, `wait` must follow at once."""
        return self._state.enter(self._call, now)

    async def wait(self) -> None:
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._call.wake = lambda go: None if turn.done() else turn.set_result(go)
        if not await turn:
            raise RunError(Code.BACKEND_FAILED, "it was ejected while the call was queued", transient=True)

    def start(self, now: float) -> None:
        self._state.start(self._call, now)

    def writing_seconds(self, now: float) -> float | None:
        """The time since the first token; None if there was none, or if load may have slowed the rest."""
        call = self._call
        return None if call.started_at is None or call.flow.levels.is_raised(now) else now - call.started_at

    def release(self, now: float, *, answered: bool, error: RunError | None) -> None:
        if error and error.refusal:
            self._state.refusal = error.refusal[:512]
        if error and error.lacks in ("responses", "messages"):
            self._state.found_to_lack(error.lacks, now)
        ending = Ending.FAILED if error and error.blamed else Ending.ANSWERED if answered else Ending.OTHER
        self._state.leave(self._call, ending, now)


def _unheeded(go: bool) -> None:
    pass
