"""A fixed number of running requests, with a first-in, first-out queue before them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager


class Slots:
    def __init__(self, concurrency: int, max_queue: int | None) -> None:
        self.running = 0
        self.waiting = 0
        self._capacity = None if max_queue is None else concurrency + max_queue
        self._semaphore = asyncio.Semaphore(concurrency)

    @property
    def full(self) -> bool:
        """Enter `taken` with no await after asking, or the answer is stale."""
        return self._capacity is not None and self.running + self.waiting >= self._capacity

    @asynccontextmanager
    async def taken(self, queued: Awaitable[object]) -> AsyncIterator[None]:
        """Holds a slot during the block. `queued` is awaited once the request counts as waiting."""
        self.waiting += 1
        try:
            await queued
            await self._semaphore.acquire()
        finally:
            self.waiting -= 1
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1
            self._semaphore.release()
