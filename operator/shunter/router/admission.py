"""The requests under way: the memory that they may hold, and their end when the router stops."""

import asyncio
from contextvars import ContextVar
from typing import Any

from aiohttp import web

from shunter.runtime import memory
from shunter.spec.errors import Code, RunError

LAST_WORDS_SECONDS = 1.0  # of the drain, kept for sending errors
CROWD = 32  # requests under way on one path, past which a new one takes its turn with other long work

_current: ContextVar["Admission | None"] = ContextVar("admission", default=None)


class Admission:
    def __init__(self, payload_megabytes: int, drain_seconds: float) -> None:
        self.budget = memory.MemoryBudget(payload_megabytes << 20, self._refusal)
        self.interrupted: set[asyncio.Task[Any]] = set()
        self._drain_seconds = drain_seconds
        self._open: set[asyncio.Task[Any]] = set()
        self._on_path: dict[str, int] = {}

    def enter(self, path: str) -> tuple[asyncio.Task[Any], memory.Allowance]:
        """For the request of the current task. Give the result to `leave`."""
        task, allowance = asyncio.current_task(), memory.Allowance(self.budget)
        assert task is not None
        self._open.add(task)
        self._on_path[path] = self._on_path.get(path, 0) + 1
        memory.current.set(allowance)
        _current.set(self)
        return task, allowance

    def is_crowded(self, path: str) -> bool:
        return self._on_path[path] > CROWD

    def leave(self, path: str, task: asyncio.Task[Any], allowance: memory.Allowance) -> None:
        self._open.discard(task)
        if others := self._on_path.pop(path) - 1:
            self._on_path[path] = others
        allowance.release()

    async def drain(self, app: web.Application) -> None:
        """Just before the drain ends, what is still under way is stopped, so that it can say why."""
        seconds = max(self._drain_seconds - LAST_WORDS_SECONDS, self._drain_seconds / 2)
        asyncio.get_running_loop().call_later(seconds, self._interrupt)

    def _interrupt(self) -> None:
        self.interrupted |= self._open
        for task in self._open:
            task.cancel()

    def _refusal(self, even_alone: bool) -> RunError:
        bound = f"{self.budget.limit >> 20} MiB that the router has for payloads (--payload-megabytes)"
        if even_alone:
            return RunError(Code.LIMIT_EXCEEDED, f"the request's data would take more than the {bound}")
        return RunError(Code.OVERLOADED, f"other requests hold the {bound}", retry_after=1)


def interruption() -> RunError | None:
    """For a handler that has just been cancelled: the error to answer with, or None if its caller left."""
    admission, task = _current.get(), asyncio.current_task()
    if admission is None or task is None or task not in admission.interrupted:
        return None
    admission.interrupted.remove(task)
    task.uncancel()
    return RunError(
        Code.SHUTTING_DOWN, "the router is stopping, and the time to finish has run out", retry_after=1
    )
