"""Work by key. One key is handled by one task at a time, and no key waits for another."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

log = logging.getLogger(__name__)


class WorkQueue(Generic[K]):
    """A key added while it is being handled is handled once more. A failure is retried with backoff."""

    def __init__(
        self, handle: Callable[[K], Awaitable[None]], first_wait: float = 0.25, last_wait: float = 30
    ) -> None:
        self._handle = handle
        self._waits = first_wait, last_wait
        self._due: dict[K, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._open = asyncio.Event()

    def __len__(self) -> int:
        return len(self._due)

    def open(self) -> None:
        """Keys are held until this is called."""
        self._open.set()

    def add(self, key: K) -> None:
        if key not in self._due:
            self._due[key] = asyncio.Event()
            task = asyncio.create_task(self._work(key))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._due[key].set()

    async def aclose(self) -> None:
        self._open.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _work(self, key: K) -> None:
        due, (wait, longest) = self._due[key], self._waits
        await self._open.wait()
        while due.is_set():
            due.clear()
            try:
                await self._handle(key)
            except Exception as error:  # noqa: BLE001 - one object must not stop the others
                log.warning("retrying %s in %.3g s: %s", key, wait, error)
                await asyncio.sleep(self._waits[0])  # a failure may itself cause the next `add`
                with suppress(TimeoutError):
                    await asyncio.wait_for(due.wait(), wait)
                due.set()
                wait = min(2 * wait, longest)
        del self._due[key]
