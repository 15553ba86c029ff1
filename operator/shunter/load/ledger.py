"""Pure: the one count of a team's use of a grant, from which routers get leases. Time is seconds since 1970.

Tokens are counted over the last 60 seconds, so a team may take a whole minute's at once. One that is being
refused gets them evenly instead, or its flood would come back as a burst each minute.

The leases that are out never add up to more than is left. Each router's reports are running totals, and the
total last counted is saved with the count, so a new counter recovers what the old one had not yet saved.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Literal

from shunter.load.leases import ALONE_MINUTES, LEASE_SECONDS
from shunter.spec.formats.quotas import NOTHING, Amounts, QuotaLease, QuotaReport
from shunter.spec.kinds.grant import SAVED_ROUTERS, Limits, TeamUse

MINUTE = 60
PACED_SECONDS = 5.0  # after a refusal
LEASED_PART = 0.9  # of what is free; the rest is for a router that has just started
FORGET_SECONDS = 3600.0
MAX_ROUTERS = 5000


def period_of(per: str, now: float) -> tuple[datetime, datetime]:
    """The start and end of the calendar period that holds `now`."""
    hour = datetime.fromtimestamp(now, UTC).replace(minute=0, second=0, microsecond=0)
    day = hour.replace(hour=0)
    if per == "Hour":
        return hour, hour + timedelta(hours=1)
    if per == "Day":
        return day, day + timedelta(days=1)
    if per == "Week":
        monday = day - timedelta(days=day.weekday())
        return monday, monday + timedelta(weeks=1)
    first = day.replace(day=1)
    return first, (first + timedelta(days=32)).replace(day=1)


def is_news(uses: Sequence[TeamUse], stored: Sequence[TeamUse]) -> bool:
    """Neither a later time nor a router that has gone is worth a write."""
    return len(uses) != len(stored) or any(
        dict(new) | {"time": old.time, "routers": old.routers} != dict(old)
        or any(old.routers.get(name) != total for name, total in new.routers.items())
        for new, old in zip(uses, stored, strict=True)
    )


def _text(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class _Router:
    counted: Amounts
    heard_at: float
    saved: Amounts = NOTHING
    knows_saved: Amounts = NOTHING
    demand: float = 0.0
    lease: Amounts | None = None
    holds: Amounts = NOTHING  # the most that it could use, whether or not its last lease reached it


@dataclass
class Ledger:
    spent: float = 0.0
    refused: int = 0  # calls, since this counter began
    _since: str = ""  # the start of the period of `spent`
    _tokens: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))  # by second
    _level: float = math.inf  # tokens that may be used now; below zero it is a debt
    _at: float = 0.0
    _refused_at: float = -math.inf
    _routers: dict[str, _Router] = field(default_factory=dict)

    @classmethod
    def restored(cls, use: TeamUse, now: float) -> "Ledger":
        at = min(now, datetime.fromisoformat(use.time).timestamp())
        ledger = cls(use.spent, _since=use.since)
        ledger._add_tokens(use.tokens_last_minute, at - MINUTE, at)
        for router, (tokens, cost) in use.routers.items():
            ledger._routers[router] = _Router((tokens, cost), at, saved=(tokens, cost))
        return ledger

    def summary(self, namespace: str, limits: Limits, now: float) -> TeamUse:
        """To be stored. A router that knows that its total is saved says so itself, and is left out."""
        self._advance(limits, now)
        unsure = (
            (name, list(one.counted)) for name, one in self._routers.items() if one.counted != one.knows_saved
        )
        return TeamUse(
            namespace=namespace,
            tokensLastMinute=round(min(self.tokens, 1e15)),
            spent=self.spent,
            since=self._since,
            reached=self.reached(limits, now),
            time=_text(datetime.fromtimestamp(now, UTC)),
            routers=dict(islice(unsure, SAVED_ROUTERS)),
        )

    def note_saved(self, use: TeamUse) -> None:
        for name, (tokens, cost) in use.routers.items():
            if router := self._routers.get(name):
                router.saved = tokens, cost

    @property
    def tokens(self) -> float:
        return sum(self._tokens.values())

    def reached(self, limits: Limits, now: float) -> Literal["Tokens", "Spend"] | None:
        """The limit that is holding the team back."""
        if limits.spend and self.spent >= limits.spend.limit:
            return "Spend"
        return "Tokens" if limits.tokens_per_minute and now - self._refused_at < MINUTE else None

    def exchange(self, name: str, report: QuotaReport, limits: Limits, now: float) -> QuotaLease:
        """Counts what is new in the report of the router `name`, and gives it its next lease."""
        self._advance(limits, now)
        if name not in self._routers and len(self._routers) >= MAX_ROUTERS:
            del self._routers[min(self._routers, key=lambda name: self._routers[name].heard_at)]
        router = self._routers.setdefault(name, _Router(NOTHING, now))
        tokens, cost = self._count(router, report, now)
        others = [
            one for one in self._routers.values() if one is not router and now - one.heard_at <= LEASE_SECONDS
        ]
        demand = router.demand + sum(one.demand for one in others)
        even = 1 / (len(others) + 1)
        share = (even + router.demand / demand) / 2 if demand else even
        level = self._level
        if router.lease is None and report.share is not None:  # others have yet to report to this counter
            share = min(share, report.share)
            level = min(level, ALONE_MINUTES * (limits.tokens_per_minute or 0))

        def part(left: float, at: int) -> float:
            free = left - sum(one.holds[at] for one in others)
            return max(0.0, min(left * share, free) * LEASED_PART)

        spend_left = limits.spend.limit - self.spent if limits.spend else math.inf
        new = (
            part(level, 0) if limits.tokens_per_minute else 0.0,
            part(spend_left, 1) if limits.spend else 0.0,
        )
        old, router.lease = router.lease or NOTHING, new
        router.holds = (
            max(new[0], old[0] - tokens, report.reserved[0]),
            max(new[1], old[1] - cost, report.reserved[1]),
        )
        return QuotaLease(
            key=report.key,
            tokens=new[0] if limits.tokens_per_minute else None,
            spend=new[1] if limits.spend else None,
            share=share,
            saved=router.saved,
            team=(min(self.tokens, 1e18), min(self.spent, 1e18)),
            retry_after=self._wait(limits.tokens_per_minute, now),
            spent_until=_text(period_of(limits.spend.per, now)[1])
            if limits.spend and spend_left <= 0
            else None,
        )

    def _count(self, router: _Router, report: QuotaReport, now: float) -> Amounts:
        router.saved = max(router.saved, report.saved)
        before = max(router.counted, router.saved)
        tokens, cost = max(0.0, report.used[0] - before[0]), max(0.0, report.used[1] - before[1])
        self._add_tokens(tokens, router.heard_at if now - router.heard_at > LEASE_SECONDS else now, now)
        self._level -= tokens
        self.spent += cost
        self.refused += report.refused
        if report.refused:
            self._refused_at = now
        router.counted, router.knows_saved, router.heard_at = max(before, report.used), report.saved, now
        router.demand = router.demand + 0.1 * (report.wanted - router.demand)
        return tokens, cost

    def _add_tokens(self, tokens: float, start: float, end: float) -> None:
        """Evenly over that time."""
        first, last = int(min(start, end)), int(end)
        for second in range(max(first, last - MINUTE), last + 1) if tokens else ():
            self._tokens[second] += tokens / (last - first + 1)

    def _advance(self, limits: Limits, now: float) -> None:
        for second in [second for second in self._tokens if second < int(now) - MINUTE]:
            del self._tokens[second]
        for name in [name for name, one in self._routers.items() if now - one.heard_at > FORGET_SECONDS]:
            del self._routers[name]
        since = _text(period_of(limits.spend.per if limits.spend else "Month", now)[0])
        self.spent, self._since = 0.0 if since > self._since else self.spent, since
        limit = limits.tokens_per_minute or math.inf
        paced = self._level + limit / MINUTE * max(0.0, now - self._at) if limit < math.inf else limit
        is_held_back = paced < 0 or now - self._refused_at < PACED_SECONDS
        self._level, self._at = min(paced if is_held_back else limit, limit - self.tokens), now

    def _wait(self, limit: int | None, now: float) -> float:
        if not limit or self._level > 0:
            return 1.0
        excess, until = self.tokens - limit, now
        for second in sorted(self._tokens):
            if excess < 0:
                break
            excess, until = excess - self._tokens[second], second + MINUTE + 1
        return max(1.0, until - now - self._level / limit * MINUTE)
