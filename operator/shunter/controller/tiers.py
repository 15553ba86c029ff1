"""Pure: which of the tiers that routers report is worth a write to a workflow's status."""

import math
from dataclasses import dataclass, field

from shunter.controller.cache import Key
from shunter.load.fleet_load import REPORT_SECONDS
from shunter.spec.formats.plans import NORMAL, Tier, tier_name

PERSIST_SECONDS = 3.0  # a change that lasts less is never written; routers find a new controller sooner
INTERVAL_SECONDS = 10.0  # between writes
MAX_TIERS = 64  # remembered for one workflow


@dataclass
class _Entry:
    published: str
    published_at: float = -math.inf
    differs_since: float | None = None
    heard: dict[tuple[int, str], float] = field(default_factory=dict)  # when, by severity and name


class TierBoard:
    """It remembers tiers and not routers, so its size does not grow with their number."""

    def __init__(self) -> None:
        self._entries: dict[Key, _Entry] = {}

    def published(self, workflow: Key, written: str | None) -> str:
        """`written` is what its status says, which stands after a restart until routers say otherwise."""
        return self._entries.setdefault(workflow, _Entry(written or NORMAL)).published

    def report(self, workflow: Key, tier: Tier, now: float) -> None:
        if (entry := self._entries.get(workflow)) and (severity := sum(tier.values())):
            entry.heard[severity, tier_name(tier)] = now
            if len(entry.heard) > MAX_TIERS:
                del entry.heard[min(entry.heard)]

    def forget(self, workflow: Key) -> None:
        self._entries.pop(workflow, None)

    def review(self, now: float) -> list[Key]:
        """The workflows whose published tier has just changed."""
        changed = []
        for workflow, entry in self._entries.items():
            entry.heard = {tier: at for tier, at in entry.heard.items() if now - at <= REPORT_SECONDS}
            _, worst = max(entry.heard, default=(0, NORMAL))
            if worst == entry.published:
                entry.differs_since = None
            elif entry.differs_since is None:
                entry.differs_since = now
            elif _is_due(entry, entry.differs_since, now):
                entry.published, entry.published_at, entry.differs_since = worst, now, None
                changed.append(workflow)
        return changed


def _is_due(entry: _Entry, since: float, now: float) -> bool:
    """One report lingers for a while, so leaving `normal` takes another that bears it out."""
    lasted = (max(entry.heard.values()) if entry.published == NORMAL else now) - since
    return lasted >= PERSIST_SECONDS and now - entry.published_at >= INTERVAL_SECONDS
