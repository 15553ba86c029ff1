"""The requests under way: their start, the memory that they may hold, and their end when the router stops."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from shunter.runtime import memory
from shunter.runtime.fairness import Turns
from shunter.spec.errors import Code, RunError

LAST_WORDS_SECONDS = 1.0  # of the drain, kept for sending errors
CROWD = 32  # requests under way for one workflow or model, past which new ones start by turns

_current: ContextVar["Admission | None"] = ContextVar("admission", default=None)


@dataclass
class _Crowd:
    name: str
    size: int = 0
    starts: Turns = field(default_factory=Turns)


class Admission:
    def __init__(self, payload_megabytes: int, drain_seconds: float) -> None:
        self.budget = memory.MemoryBudget(payload_megabytes << 20, self._refusal)
        self.interrupted: set[asyncio.Task[Any]] = set()
        self._drain_seconds = drain_seconds
        self._open: dict[asyncio.Task[Any], _Crowd | None] = {}
        self._crowds: dict[str, _Crowd] = {}

    def enter(self) -> tuple[asyncio.Task[Any], memory.Allowance]:
        """For the request of the current task. Give the result to `leave`."""
        task, allowance = asyncio.current_task(), memory.Allowance(self.budget)
        assert task is not None
        self._open[task] = None
        memory.current.set(allowance)
        _current.set(self)
        return task, allowance

    async def join(self, name: str) -> None:
        task = asyncio.current_task()
        assert task is not None
        crowd = self._open[task] = self._crowds.get(name) or self._crowds.setdefault(name, _Crowd(name))
        crowd.size += 1
        if crowd.size > CROWD:
            await crowd.starts.take()

    def leave(self, task: asyncio.Task[Any], allowance: memory.Allowance) -> None:
        if crowd := self._open.pop(task):
            crowd.size -= 1
            if not crowd.size:
                del self._crowds[crowd.name]
        allowance.release()

    async def drain(self, app: web.Application) -> None:
        """Just before the drain ends, what is still under way is stopped, so that it can say why."""
        seconds = max(self._drain_seconds - LAST_WORDS_SECONDS, self._drain_seconds / 2)
        asyncio.get_running_loop().call_later(seconds, self._interrupt)

    def _interrupt(self) -> None:
        self.interrupted.update(self._open)
        for task in self._open:
            task.cancel()

    def _refusal(self, even_alone: bool) -> RunError:
        bound = f"{self.budget.limit >> 20} MiB that the router has for payloads (--payload-megabytes)"
        if even_alone:
            return RunError(Code.LIMIT_EXCEEDED, f"the request's data would take more than the {bound}")
        return RunError(Code.OVERLOADED, f"other requests hold the {bound}", retry_after=1)


async def wait_to_start(name: str) -> None:
    """Once in a request. A burst for one workflow or model queues by itself, and so holds up no other."""
    if admission := _current.get():
        await admission.join(name[:300])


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
