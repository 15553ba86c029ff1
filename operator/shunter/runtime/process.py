"""Running a process's event loop, and stopping it on a signal."""

import asyncio
import ctypes
import gc
import resource
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OPEN_FILES = (1 << 20, 10_240)  # macOS may refuse the first, whatever its hard limit says


def run(main: Coroutine[Any, Any, T]) -> T:
    return uvloop.run(main)


def tune_for_serving() -> None:
    """For a router, after its imports. At Python's defaults, collection is much of its work when it is busy,
    and a worker thread keeps the loop waiting 5 ms after each of the loop's system calls.
    """
    sys.setswitchinterval(0.001)
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        # Else glibc learns to put blocks of up to 32 MiB on its heap, and keeps the holes that they leave.
        mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        mallopt(_M_TRIM_THRESHOLD, 4 << 20)


def allow_many_files() -> None:
    """Raises the soft limit on open files. A stream takes two, and a shell often allows 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            if 0 <= soft < allowed:
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            return


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM or SIGINT sets. Ask for it before announcing that the process is ready."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@asynccontextmanager
async def background(work: Coroutine[Any, Any, None]) -> AsyncIterator[asyncio.Task[None]]:
    """Runs `work` beside the block, and cancels it when the block ends."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def on_own_loop(manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """Enters `manager` on another thread's loop, so that what it starts does not take turns on this one."""
    entered, left = Future[T](), Future[None]()

    async def hold() -> None:
        async with manager as value:
            entered.set_result(value)
            await asyncio.wrap_future(left)

    thread = ThreadPoolExecutor(1)
    ended = asyncio.wrap_future(thread.submit(run, hold()))
    thread.shutdown(wait=False)
    try:
        either: list[asyncio.Future[Any]] = [asyncio.wrap_future(entered), ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not entered.done():
            await ended  # it raises
        yield entered.result()
    finally:
        left.set_result(None)
        await ended


async def until_stopped(stop: asyncio.Event, *vital: asyncio.Future[Any]) -> None:
    """Waits for `stop`. If a vital task ends first, so does the process: half alive, it would mislead."""
    waiting = asyncio.ensure_future(stop.wait())
    try:
        done, _ = await asyncio.wait([waiting, *vital], return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
    for task in done:
        task.result()
