"""One run under one fault: where it is held until the fault strikes, and what the world saw of it."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

WRITES = ("reserve/0", "reserve/1", "note", "pay")
APPROVED_AMOUNT = 40


class Point(NamedTuple):
    """`before` and `after` are of a stored transition's commit; `call` is a call that has arrived."""

    phase: str
    name: str  # such as append, or write
    number: int  # among the run's points of that phase and name


@dataclass
class Trial:
    order: str
    point: Point | None
    struck: asyncio.Event  # set once what the fault held up may go on
    is_dropped: bool = False  # what was held up died with a process
    met: bool = False  # its run reached the point
    passed: Counter[tuple[str, str]] = field(default_factory=Counter)
    writes: Counter[str] = field(default_factory=Counter)
    reads: Counter[str] = field(default_factory=Counter)  # of models and tools
    rests: asyncio.Event = field(default_factory=asyncio.Event)  # its run has just been released or finished
    in_place: asyncio.Event = field(default_factory=asyncio.Event)  # held at its point, or past any
    result: dict[str, Any] | None = None

    async def reach(self, phase: str, name: str) -> bool:
        """Whether what has reached this point goes on."""
        number = self.passed[phase, name]
        self.passed[phase, name] += 1
        if self.point != (phase, name, number) or self.struck.is_set():
            return True
        self.met = True
        self.in_place.set()
        await self.struck.wait()
        return not self.is_dropped

    @property
    def outcome(self) -> str:
        """A run is lost unless it has done all that it should, or says which write is in doubt."""
        result = self.result or {}
        if result.get("outputs") == {"paid": APPROVED_AMOUNT} and self.writes.keys() == set(WRITES):
            return "succeeded"
        return "outcome_unknown" if result.get("error", {}).get("code") == "outcome_unknown" else "lost"

    @property
    def writes_repeated(self) -> int:
        return self.writes.total() - len(self.writes)

    @property
    def reads_repeated(self) -> int:
        return self.reads.total() - len(self.reads)
