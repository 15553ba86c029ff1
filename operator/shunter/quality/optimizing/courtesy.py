"""What stands before each measuring call: live traffic goes first, and the money is set aside beforehand."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from shunter.models.call import ModelRequest
from shunter.quality.profiling.calls import BackendFailed, CapReached
from shunter.spec import data
from shunter.spec.formats.status import Overview
from shunter.spec.kinds.backend import Cost

POLL_SECONDS = 1.0
PATIENCE_SECONDS = 900
QUOTA_SHARE = 0.8  # of a minute's tokens; the rest is left for live calls
_BYTES_PER_TOKEN = 3  # fewer than is usual, so that a call seldom costs more than was set aside
_UNKNOWN_ANSWER_TOKENS = 1024
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

log = logging.getLogger(__name__)


@dataclass
class Yielding:
    """Holds calls back while a router reports that others queue for their backend, or may want its quota."""

    status: Callable[[], Awaitable[Overview]]
    concurrency: int  # so many of its own calls may make a queue by themselves
    _busy: set[str] = field(default_factory=set)
    _read_at: float = float("-inf")
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def wait_for(self, backend: str) -> None:
        clock = asyncio.get_running_loop().time
        began = clock()
        while backend in await self._queueing():
            if clock() - began > PATIENCE_SECONDS:
                raise BackendFailed(
                    f"live calls have filled {backend} or its quota for {PATIENCE_SECONDS // 60} minutes"
                )
            await asyncio.sleep(POLL_SECONDS)

    async def _queueing(self) -> set[str]:
        async with self._lock:
            if (now := asyncio.get_running_loop().time()) - self._read_at >= POLL_SECONDS:
                busy = self._busy_in(await self.status())
                for name in sorted(busy - self._busy):
                    log.warning("%s has a queue or little quota left, so measuring waits for it", name)
                self._busy, self._read_at = busy, now
        return self._busy

    def _busy_in(self, status: Overview) -> set[str]:
        owners = tuple(
            f"{one.grant.partition('/')[0]}/"
            for one in status.quotas
            if one.tokens_per_minute and one.tokens_last_minute >= QUOTA_SHARE * one.tokens_per_minute
        )
        return {
            one.name
            for one in status.backends
            if (one.waiting or 0) >= self.concurrency or one.name.startswith(owners)
        }


@dataclass
class Purse:
    """A call is sent only if the most that it is likely to cost fits, beside those under way."""

    prices: Mapping[str, Cost]
    spent: Callable[[], float]
    limit: float | None = None
    longest_answer: int = 0  # in tokens, of those recorded for the step that is being measured
    _set_aside: float = 0.0

    @asynccontextmanager
    async def paying_for(self, backend: str, request: ModelRequest) -> AsyncIterator[None]:
        if self.limit is None:
            yield
            return
        written = 2 * self.longest_answer or _UNKNOWN_ANSWER_TOKENS
        written = min([written, *(given for name in _LIMITS if type(given := request.body.get(name)) is int)])
        most = self.prices[backend].of(len(data.dumps(request.body)) / _BYTES_PER_TOKEN, written)
        if self.spent() + self._set_aside + most > self.limit:
            raise CapReached("--max-cost")
        self._set_aside += most
        try:
            yield
        finally:
            self._set_aside -= most
