"""Sums of runs by the minute, the hour and the day, so that no overview has to read a run.

They change in the transaction that changes a run, and stay when the run is deleted.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from shunter.collector.store.database import Database
from shunter.collector.store.tables import RUN_AMOUNTS, TIME_BOUNDS, run_sums
from shunter.spec.formats.costs import ALL_NAMESPACES, HOUR, MAX_AMOUNT, OTHER
from shunter.spec.formats.overview import Figures, Group, Point
from shunter.spec.formats.plans import NORMAL
from shunter.spec.formats.trajectory import Period

MINUTE, DAY = 60, 86_400
MINUTES_KEPT_DAYS, HOURS_KEPT_DAYS = 2, 35  # the sums of days are kept as long as costs
KEPT_SECONDS = {MINUTE: MINUTES_KEPT_DAYS * DAY, HOUR: HOURS_KEPT_DAYS * DAY}
MAX_POINTS = {MINUTE: 200, HOUR: 200, DAY: 1000}
MAX_WORKFLOWS_A_DAY = 1000  # of one namespace; further ones are counted together
MAX_GROUPS = 1000

_c = run_sums.c
_SUMS = [sa.func.sum(_c[name]) for name in RUN_AMOUNTS]
# As text, since SQLAlchemy would build and compile so wide a statement anew for each batch.
_ADD = sa.text(
    f"INSERT INTO run_sums ({', '.join(_c.keys())}) VALUES (:{', :'.join(_c.keys())})"
    " ON CONFLICT (namespace, width, start, workflow) DO UPDATE SET "
    + ", ".join(f"{name} = run_sums.{name} + excluded.{name}" for name in RUN_AMOUNTS)
)


class Changes:
    """What one transaction does to the sums. It stores them last and in order, so that none can deadlock."""

    def __init__(self) -> None:
        self._by_minute = defaultdict[tuple[int, str], dict[str, float]](lambda: defaultdict(float))

    def count(self, run: Mapping[str, Any], times: int = 1) -> None:
        if run["replay_of"]:
            return
        amounts = self._by_minute[int(run["started_at"] // MINUTE) * MINUTE, run["workflow"]]
        amounts["runs"] += times
        amounts["failed"] += times * bool(run["failure"])
        amounts["pressed"] += times * (run["tier"] != NORMAL)
        amounts["cost"] += times * min(max(run["cost"], 0), MAX_AMOUNT)
        if run["status"] == "succeeded":
            amounts[f"took_{bisect_left(TIME_BOUNDS[:-1], run['seconds'])}"] += times

    def replace(self, run: Mapping[str, Any], columns: Mapping[str, Any]) -> None:
        self.count(run, -1)
        self.count({**run, **columns})

    async def store(self, connection: AsyncConnection, namespace: str) -> None:
        changed = {key: amounts for key, amounts in self._by_minute.items() if any(amounts.values())}
        if not changed:
            return
        known = await _workflows_by_day(connection, namespace, {minute // DAY * DAY for minute, _ in changed})
        merged = defaultdict[tuple[int, int, str], Counter[str]](Counter)
        for (minute, workflow), amounts in changed.items():
            if len(named := known[minute // DAY * DAY]) < MAX_WORKFLOWS_A_DAY:
                named.add(workflow)
            for width in MAX_POINTS:
                merged[width, minute // width * width, workflow if workflow in named else OTHER].update(
                    amounts
                )
        rows = [
            {"namespace": namespace, "width": width, "start": start, "workflow": workflow}
            | {name: amounts[name] for name in RUN_AMOUNTS}
            for (width, start, workflow), amounts in sorted(merged.items())
        ]
        await connection.execute(_ADD, rows)


async def _workflows_by_day(
    connection: AsyncConnection, namespace: str, days: set[int]
) -> defaultdict[int, set[str]]:
    query = sa.select(_c.start, _c.workflow).where(
        _c.namespace == namespace, _c.width == DAY, _c.start.between(min(days), max(days))
    )
    known = defaultdict[int, set[str]](set)
    for day, workflow in await connection.execute(query):
        known[day].add(workflow)
    return known


class Span(NamedTuple):
    since: int
    until: int
    width: int

    @classmethod
    def of(cls, period: Period, now: float) -> "Span":
        """In the finest sums that are still kept, and not too many. Raises ValueError."""
        until = now if period.until is None else period.until
        since = max(0, until - DAY) if period.since is None else period.since
        if since >= until:
            raise ValueError('"since" must be before "until"')
        for width, most in MAX_POINTS.items():
            first, last = math.floor(since / width), math.ceil(until / width)
            if last - first <= most and since >= now - KEPT_SECONDS.get(width, math.inf):
                return cls(first * width, last * width, width)
        raise ValueError(f"the period is longer than {MAX_POINTS[DAY]} days")


class Traffic(NamedTuple):
    total: Figures
    points: list[Point]
    groups: list[Group]


async def read_sums(database: Database, namespace: str, workflow: str | None, span: Span) -> Traffic:
    conditions = [_c.width == span.width, _c.start >= span.since, _c.start < span.until]
    conditions += [] if namespace == ALL_NAMESPACES else [_c.namespace == namespace]
    conditions += [] if workflow is None else [_c.workflow == workflow]
    label = _c.namespace if namespace == ALL_NAMESPACES else _c.workflow
    over_time = sa.select(_c.start, *_SUMS).where(*conditions).group_by(_c.start)
    by_label = sa.select(label, *_SUMS).where(*conditions).group_by(label).having(_SUMS[0] > 0)
    async with database.reading() as connection:
        found = {row[0]: row[1:] for row in await connection.execute(over_time)}
        groups = (await connection.execute(by_label.order_by(_SUMS[0].desc(), label).limit(MAX_GROUPS))).all()
    starts = range(span.since, span.until, span.width)
    return Traffic(
        Figures(**_figures([math.fsum(column) for column in zip(*found.values(), strict=True)])),
        [Point(start=start, **_figures(found.get(start, ()))) for start in starts],
        [Group(name=row[0], **_figures(row[1:])) for row in groups],
    )


def _figures(amounts: Sequence[float]) -> dict[str, Any]:
    """A sum can be negative if a collector of an earlier release stored the run, and did not count it."""
    if not amounts:
        return {}
    runs, failed, pressed, cost, *took = (max(amount, 0) for amount in amounts)
    counts = {
        "runs": int(runs),
        "failed": int(failed),
        "pressed": int(pressed),
        "cost": float(f"{cost:.12g}"),
    }
    return counts | {"median_seconds": _quantile(took, 0.5), "p95_seconds": _quantile(took, 0.95)}


def _quantile(counts: Sequence[float], share: float) -> float | None:
    """As if each bucket's times were spread evenly over it."""
    rank, lower = share * sum(counts), 0.0
    for count, upper in zip(counts, TIME_BOUNDS, strict=True):
        if count and rank <= count:
            return lower + (upper - lower) * rank / count
        rank, lower = rank - count, upper
    return None


async def expire_sums(database: Database, now: float, day_seconds: float) -> None:
    for width in MAX_POINTS:
        cutoff = math.floor(now - min(KEPT_SECONDS.get(width, math.inf), day_seconds)) - width
        async with database.writing() as connection:
            # One from the far future would never expire.
            for outside in (_c.start < cutoff, _c.start > math.ceil(now) + DAY):
                await connection.execute(run_sums.delete().where(_c.width == width, outside))
