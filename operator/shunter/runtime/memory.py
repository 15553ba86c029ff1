"""Bounds the memory that requests hold at once.

Whatever reads, parses or keeps a payload charges the current request's Allowance first. Past the bound a
heavy request is refused, and light ones go on in a reserve. Outside a request, nothing is counted.
"""

import asyncio
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

HEAVY_BYTES = 512 * 1024  # a request that holds more is heavy
RESERVE_BYTES = 32 * 1024 * 1024
FREED_AT_ONCE = 5000
COLLECT_AFTER_BYTES = 32 * 1024 * 1024


class MemoryBudget:
    def __init__(self, limit: int, refusal: Callable[[bool], Exception]) -> None:
        """`refusal` is told whether the request would be too large even alone."""
        self.limit, self.refusal = limit, refusal
        self.used = 0
        self._heavy = self._given_back = 0
        self._thresholds = gc.get_threshold()

    def count_heavy(self, change: int) -> None:
        """A full collection would walk every item of every payload, so none is made while one is held."""
        if not self._heavy:
            self._thresholds = gc.get_threshold()
        self._heavy += change
        gc.set_threshold(*((self._thresholds[0], 1, 1000) if self._heavy else self._thresholds))

    def heavy_ended(self, size: int) -> None:
        """A failed run may leave its payload in a cycle, which no allowance would count."""
        self.count_heavy(-1)
        self._given_back += size
        if not self._heavy and self._given_back >= COLLECT_AFTER_BYTES:
            self._given_back = 0
            gc.collect()


class Allowance:
    """One request's part of the budget. It is given back when the last of its holders calls `release`."""

    __slots__ = ("_budget", "_holders", "_most", "_refusals", "heavy", "items", "quick", "size")

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget, self._holders = budget, 1
        self.size, self._most, self.heavy = 0, 0, False
        self._refusals: tuple[Exception, ...] = ()
        self.quick: dict[object, bool] = {}  # for each kind of work, whether it was quick the last time
        self.items: list[Any] = []  # of its long lists, kept so that they are not all freed at once

    def charge(self, size: int) -> None:
        if not self._holders:  # a call that has outlived its request
            return
        budget, total = self._budget, self.size + size
        if size > 0 and budget.used + size > budget.limit + (0 if total > HEAVY_BYTES else RESERVE_BYTES):
            self._refusals += (budget.refusal(total > budget.limit),)
            raise self._refusals[-1]
        self.size, budget.used = total, budget.used + size
        if total > HEAVY_BYTES:
            self._most = max(self._most, total)
            if not self.heavy:
                self.heavy = True
                budget.count_heavy(1)

    def hold(self) -> "Allowance":
        self._holders += 1
        return self

    def release(self) -> None:
        self._holders -= 1
        if self._holders:
            return
        if self.items:  # by the next turn of the loop, the request has let go of them too
            asyncio.get_running_loop().call_later(0.002, self._free)
        else:
            self._free()

    def _free(self) -> None:
        del self.items[-FREED_AT_ONCE:]
        if self.items:
            asyncio.get_running_loop().call_soon(self._free)
            return
        for refusal in self._refusals:  # its frames hold the payload, in cycles that are seldom collected
            refusal.__traceback__ = None
        self._budget.used -= self.size
        if self.heavy:
            self._budget.heavy_ended(self._most)


current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)
_tally: ContextVar[list[int] | None] = ContextVar("tally", default=None)


def charge(size: int) -> None:
    """Raises the budget's refusal. A negative size gives memory back."""
    if allowance := current.get():
        allowance.charge(size)
        if tally := _tally.get():
            tally[0] += size


@contextmanager
def tallying() -> Iterator[list[int]]:
    """Its one item is what the block has charged, for work whose results are not all kept."""
    token = _tally.set(tally := [0])
    try:
        yield tally
    finally:
        _tally.reset(token)
