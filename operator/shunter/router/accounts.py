"""Pure: what the replicas of a shared router know of the runs that they serve together.

Merging takes the earliest start, the lowest limit, and the most that each part is known to have spent. So
accounts may be exchanged in any order, and twice. A start is sent as an age, so clocks need not agree.
"""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from shunter.router.sessions import IDLE_SECONDS
from shunter.spec.formats.base import Record

MAX_RUNS = 20_000
MAX_PARTS = 128

_Amount = Annotated[float, Field(ge=0)]


class Account(Record):
    run: str = Field(max_length=64)  # a digest, so that no name is sent
    age: _Amount = 0
    limit: _Amount | None = None
    spent: dict[Annotated[str, Field(max_length=64)], _Amount] = Field({}, max_length=MAX_PARTS)


@dataclass(slots=True)
class _Entry:
    began: float
    used_at: float
    limit: float | None = None
    spent: dict[str, float] = field(default_factory=dict)


def run_digest(workflow: str, run: str) -> str:
    return hashlib.blake2b(f"{workflow} {run}".encode(), digest_size=16).hexdigest()


class Accounts:
    def __init__(self) -> None:
        self._entries: OrderedDict[str, _Entry] = OrderedDict()

    def has(self, run: str, now: float) -> bool:
        return run in self._entries and now - self._entries[run].used_at <= IDLE_SECONDS

    def merge(self, news: Account, now: float) -> Account:
        """Gives all that is now known of that run."""
        entry = self._entries[news.run] if self.has(news.run, now) else _Entry(now, now)
        entry.began, entry.used_at = min(entry.began, now - news.age), now
        if news.limit is not None and (entry.limit is None or news.limit < entry.limit):
            entry.limit = news.limit
        for part, amount in news.spent.items():
            if part in entry.spent or len(entry.spent) < MAX_PARTS:
                entry.spent[part] = max(amount, entry.spent.get(part, 0))
        self._entries[news.run] = entry
        self._entries.move_to_end(news.run)
        while len(self._entries) > MAX_RUNS or not self.has(next(iter(self._entries)), now):
            self._entries.popitem(last=False)
        return Account(run=news.run, age=now - entry.began, limit=entry.limit, spent=dict(entry.spent))
