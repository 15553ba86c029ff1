"""Timeouts for the path of a request, where nearly all are set, renewed and dropped without ever firing.

`asyncio.timeout` makes and cancels a timer of the event loop each time, which is much of a call's cost.
These share one, which is set for the earliest of them.
"""

import asyncio
import math
from collections.abc import Awaitable
from types import TracebackType
from typing import Self

RESOLUTION_SECONDS = 0.005  # so that many which fire together cost one pass
TICK_SECONDS = 0.25


class _Watch:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.timeouts: set[Timeout] = set()
        self.next_at = math.inf
        self._timer: asyncio.TimerHandle | None = None

    def wake_at(self, at: float) -> None:
        if self._timer:
            self._timer.cancel()
        self.next_at, self._timer = at, self.loop.call_at(at, self._look)

    def _look(self) -> None:
        now, self.next_at, self._timer = self.loop.time(), math.inf, None
        for timeout in [timeout for timeout in self.timeouts if timeout.at <= now]:
            self.timeouts.remove(timeout)
            timeout.fire()
        if (earliest := min((timeout.at for timeout in self.timeouts), default=math.inf)) < math.inf:
            self.wake_at(max(earliest, now + RESOLUTION_SECONDS))


_latest: _Watch | None = None


class Timeout:
    """As `asyncio.timeout_at`, in a plain `with`. To put it off, assign a later time to `at`."""

    __slots__ = ("_cancelling", "_fired", "_task", "_watch", "at")

    def __init__(self, at: float | None) -> None:
        self.at = math.inf if at is None else at

    def __enter__(self) -> Self:
        global _latest
        task, watch = asyncio.current_task(), _latest
        assert task is not None
        if watch is None or watch.loop is not task.get_loop():
            watch = _latest = _Watch(task.get_loop())
        self._task, self._watch, self._cancelling, self._fired = task, watch, task.cancelling(), False
        watch.timeouts.add(self)
        if self.at < watch.next_at:
            watch.wake_at(self.at)
        return self

    def reschedule(self, at: float) -> None:
        """Also to an earlier time."""
        self.at = at
        if at < self._watch.next_at:
            self._watch.wake_at(at)

    async def not_counting(self, wait: Awaitable[None]) -> None:
        """For a delay of our own making, which the other side must not be blamed for."""
        left, self.at = self.at - self._watch.loop.time(), math.inf
        await wait
        self.reschedule(self._watch.loop.time() + left)

    def fire(self) -> None:
        self._fired = True
        self._task.cancel()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._watch.timeouts.discard(self)
        has_lapsed = self._fired and self._task.uncancel() <= self._cancelling
        del self._task  # whose exception would hold the frame that holds this, and so all its payloads
        if has_lapsed and kind is asyncio.CancelledError:
            raise TimeoutError from error


class AwakeTimeout(Timeout):
    """Counts its time in ticks, so that a pause of this process costs one tick, however long it lasts.

    What the other side did during the pause is seen only some turns of the loop later, and a plain timeout
    would fire first.
    """

    __slots__ = ("_left",)

    def __init__(self, seconds: float) -> None:
        super().__init__(asyncio.get_running_loop().time() + min(seconds, TICK_SECONDS))
        self._left = seconds - TICK_SECONDS

    def fire(self) -> None:
        if self._left <= 0:
            super().fire()
        else:
            self.at = self._watch.loop.time() + min(self._left, TICK_SECONDS)
            self._left -= TICK_SECONDS
            self._watch.timeouts.add(self)
