"""Hourly sums of model calls. A report and its number are stored in one transaction, so it counts once."""

import math
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from shunter.collector.store.database import Database
from shunter.collector.store.tables import cost_senders, costs
from shunter.spec.formats.costs import (
    ALL_NAMESPACES,
    AMOUNTS,
    DIMENSIONS,
    HOUR,
    MAX_ROWS,
    OTHER,
    CostQuery,
    CostReport,
    CostRow,
    Costs,
    CostSum,
    Totals,
)

MAX_ROWS_AN_HOUR = 5000  # of one namespace
MAX_KEY_BYTES = 2000  # of a row's labels together; PostgreSQL cannot index much more

_c = costs.c
_LABELS = DIMENSIONS[1:]
_OTHERS = (OTHER,) * len(_LABELS)


class CostStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, sent_from: str, report: CostReport, now: float) -> bool:
        """False if it is a copy. Each of its sums must name the namespace to be charged."""
        groups = defaultdict[tuple[str, int], list[CostSum]](list)
        for one in report.sums:  # a sum from the future would never expire
            groups[one.namespace, int(min(one.hour, now) // HOUR) * HOUR].append(one)
        insert = self._database.insert(costs)
        adding = insert.on_conflict_do_update(
            index_elements=list(costs.primary_key),
            set_={name: _c[name] + insert.excluded[name] for name in AMOUNTS},
        )
        async with self._database.writing() as connection:
            if not await self._is_new(connection, sent_from, report, now):
                return False
            for (namespace, hour), sums in sorted(groups.items()):  # replicas then lock in one order
                await connection.execute(adding, await _rows(connection, namespace, hour, sums))
        return True

    async def totals(self, namespace: str, asked: CostQuery) -> Costs:
        """Raises ValueError if there are too many rows."""
        since = None if asked.since is None else math.floor(asked.since / HOUR) * HOUR
        until = None if asked.until is None else math.ceil(asked.until / HOUR) * HOUR
        whose = [] if namespace == ALL_NAMESPACES else [_c.namespace == namespace]
        conditions = [*whose]
        conditions += [] if since is None else [_c.hour >= since]
        conditions += [] if until is None else [_c.hour < until]
        conditions += [] if asked.workflow is None else [_c.workflow == asked.workflow]
        labels = [_c[name] for name in asked.by]
        query = sa.select(*labels, *(sa.func.sum(_c[name]).label(name) for name in AMOUNTS))
        query = query.where(*conditions).group_by(*labels).having(sa.func.count() > 0).limit(MAX_ROWS + 1)
        async with self._database.reading() as connection:
            found = (await connection.execute(query)).mappings().all()
            first = await connection.scalar(sa.select(sa.func.min(_c.hour)).where(*whose))
        if len(found) > MAX_ROWS:
            raise ValueError(f"there are over {MAX_ROWS} rows; ask for fewer labels, or a shorter period")
        rows = [CostRow(**{name: row[name] for name in asked.by}, **_typed(row)) for row in found]
        rows.sort(key=lambda row: (-row.cost, [getattr(row, name) for name in asked.by]))
        total = Totals(**_typed({name: math.fsum(row[name] for row in found) for name in AMOUNTS}))
        return Costs(by=asked.by, since=since, until=until, counted_since=first, rows=rows, total=total)

    async def _is_new(
        self, connection: AsyncConnection, namespace: str, report: CostReport, now: float
    ) -> bool:
        c, latest = cost_senders.c, {"number": report.number, "received_at": now}
        advanced = await connection.execute(
            self._database.insert(cost_senders)
            .values(namespace=namespace, sender=report.sender, **latest)
            .on_conflict_do_update(
                index_elements=[c.namespace, c.sender], set_=latest, where=c.number < report.number
            )
            .returning(c.number)
        )
        return advanced.first() is not None


def _typed(amounts: Any) -> dict[str, Any]:
    """Adding doubles leaves noise in a cost's last digits."""
    return {name: int(amounts[name]) for name in AMOUNTS} | {"cost": float(f"{amounts['cost']:.12g}")}


async def _rows(
    connection: AsyncConnection, namespace: str, hour: int, sums: list[CostSum]
) -> list[dict[str, Any]]:
    """Labels for which the hour has no room are merged, so that its totals stay right."""
    within = _c.namespace == namespace, _c.hour == hour
    room = MAX_ROWS_AN_HOUR - (await connection.scalar(sa.select(sa.func.count()).where(*within)) or 0)
    known = set[tuple[str, ...]]()
    if len(sums) > room:
        known = set(map(tuple, await connection.execute(sa.select(*_c[_LABELS]).where(*within))))
    merged = defaultdict[tuple[str, ...], dict[str, float]](lambda: dict.fromkeys(AMOUNTS, 0.0))
    for one in sums:
        key = tuple(getattr(one, name) for name in _LABELS)
        if key not in known:
            if room > 0 and len("".join(key).encode()) <= MAX_KEY_BYTES:
                known.add(key)
                room -= 1
            else:
                key = _OTHERS
        for name in AMOUNTS:
            merged[key][name] += getattr(one, name)
    place = {"namespace": namespace, "hour": hour}
    return [place | dict(zip(_LABELS, key, strict=True)) | merged[key] for key in sorted(merged)]
