"""Keeps one request's work from holding up the event loop, and so every other request."""

import asyncio
import contextvars
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from shunter.runtime import memory

T = TypeVar("T")

SLICE_SECONDS = 0.002
QUICK_SECONDS = 0.0005
HUGE_BYTES = 8 * 1024 * 1024

# One call of a library on a huge payload keeps the interpreter for tens of milliseconds. Such requests take
# turns in one thread, so that the loop never waits for several, and smaller ones do not queue behind them.
_workers, _huge_worker = ThreadPoolExecutor(2, "heavy"), ThreadPoolExecutor(1, "huge")


def is_heavy() -> bool:
    return (allowance := memory.current.get()) is not None and allowance.heavy


async def off_loop(work: Callable[..., T], *args: Any, like: object = None) -> T:
    """Work that grows with a payload: at once for a light request, and in a thread for a heavy one.

    Work that is `like` some that was quick, as a loop's items are, is done at once too.
    """
    allowance = memory.current.get()
    if allowance is None or not allowance.heavy:
        return work(*args)

    def timed() -> T:
        began = time.thread_time()
        try:
            return work(*args)
        finally:
            allowance.quick[like] = like is not None and time.thread_time() - began < QUICK_SECONDS

    return timed() if allowance.quick.get(like) else await in_thread(timed)


async def in_thread(work: Callable[[], T]) -> T:
    """If it is cancelled once the work has begun, it waits for the end, so that nothing changes later."""
    is_huge = (allowance := memory.current.get()) is not None and allowance.size > HUGE_BYTES
    submitted = (_huge_worker if is_huge else _workers).submit(contextvars.copy_context().run, work)
    done = asyncio.wrap_future(submitted)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        if not submitted.cancel():
            await asyncio.wait([done])
            done.exception()  # nobody is left to hear of it
        raise


class Turns:
    """A queue of work in short pieces. However much there is, it gets one slice of each turn of the loop."""

    def __init__(self) -> None:
        self._lock, self._ends_at = asyncio.Lock(), 0.0

    async def take(self) -> None:
        if time.monotonic() >= self._ends_at:
            async with self._lock:
                if time.monotonic() >= self._ends_at:
                    await asyncio.sleep(0)
                    self._ends_at = time.monotonic() + SLICE_SECONDS


_long_work: WeakKeyDictionary[asyncio.AbstractEventLoop, Turns] = WeakKeyDictionary()


async def take_turn() -> None:
    """In the queue that the long work of all requests shares."""
    await (_long_work.get(loop := asyncio.get_running_loop()) or _long_work.setdefault(loop, Turns())).take()
