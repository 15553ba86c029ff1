"""Deletes runs that are too old, or too many. Each transaction is short, so that arrivals never wait long."""

import math
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from shunter.collector.store.database import Database
from shunter.collector.store.durable.retention import sweep_durable
from shunter.collector.store.reports import expire_reports
from shunter.collector.store.run_sums import expire_sums
from shunter.collector.store.tables import bundles, cost_senders, costs, durable_runs, runs
from shunter.collector.store.tasks import expire_tasks
from shunter.spec.formats.costs import HOUR

CHUNK = 500
BUNDLE_GRACE_SECONDS = 86_400
DURABLE_SHARE = 0.25  # of the limit on size, for the durable runs and conversations of each namespace

_c = runs.c


@dataclass(frozen=True)
class Retention:
    seconds: float = 14 * 86_400
    max_bytes: int = 4 << 30
    cost_seconds: float = 731 * 86_400


@dataclass(frozen=True)
class Swept:
    expired: int
    evicted: int
    kept_bytes: int
    abandoned: int = 0
    durable_bytes: int = 0
    full: frozenset[str] = frozenset()  # namespaces past their DURABLE_SHARE


async def sweep(database: Database, retention: Retention, now: float) -> Swept:
    """Over the limit on size, the namespaces that hold the most lose their oldest runs."""
    cutoff = now - retention.seconds
    expired = await _delete_all(database, _c.expires_at <= now)
    for namespace in await _sizes(database):
        expired += await _delete_all(database, _c.namespace == namespace, _c.received_at < cutoff)
    sizes, evicted = await _sizes(database), 0
    while (excess := sum(sizes.values()) - retention.max_bytes) > 0:
        namespace = max(sizes, key=sizes.__getitem__)
        count, freed = await _delete_some(database, _c.namespace == namespace, most_bytes=excess)
        evicted += count
        sizes[namespace] = sizes[namespace] - freed if count else 0
    abandoned, held = await sweep_durable(database, now, cutoff)
    full = frozenset(name for name, size in held.items() if size > retention.max_bytes * DURABLE_SHARE)
    b, d = bundles.c, durable_runs.c
    needed = sa.exists().where(d.namespace == b.namespace, d.revision == b.revision)
    async with database.writing() as connection:
        await connection.execute(bundles.delete().where(b.used_at < cutoff - BUNDLE_GRACE_SECONDS, ~needed))
    await _expire_costs(database, now - retention.cost_seconds)
    await expire_sums(database, now, retention.cost_seconds)
    await expire_reports(database, now)
    await expire_tasks(database, now)
    return Swept(expired, evicted, sum(sizes.values()), abandoned, held.total(), full)


async def _expire_costs(database: Database, cutoff: float) -> None:
    """A sender is remembered for as long as a copy of its report could add to a sum that is kept."""
    oldest = sa.select(sa.func.min(costs.c.hour)).where(costs.c.hour <= math.floor(cutoff) - HOUR)
    while True:
        async with database.writing() as connection:
            if (hour := await connection.scalar(oldest)) is None:
                await connection.execute(
                    cost_senders.delete().where(cost_senders.c.received_at < cutoff - HOUR)
                )
                return
            await connection.execute(costs.delete().where(costs.c.hour == hour))


async def _sizes(database: Database) -> dict[str, int]:
    async with database.reading() as connection:
        rows = await connection.execute(sa.select(_c.namespace, sa.func.sum(_c.size)).group_by(_c.namespace))
        return {namespace: int(size) for namespace, size in rows}


async def _delete_all(database: Database, *conditions: Any) -> int:
    total = 0
    while count := (await _delete_some(database, *conditions))[0]:
        total += count
    return total


async def _delete_some(
    database: Database, *conditions: Any, most_bytes: int | None = None
) -> tuple[int, int]:
    """Returns how many runs and bytes went. With `most_bytes`, the oldest go until that many have."""
    query = (
        sa.select(_c.namespace, _c.id, _c.size)
        .where(*conditions)
        .limit(CHUNK)
        .with_for_update(skip_locked=True)
    )
    keys, freed = [], 0
    async with database.writing() as connection:
        for row in await connection.execute(query.order_by(_c.received_at) if most_bytes else query):
            if most_bytes and freed >= most_bytes:
                break
            keys.append({"n": row.namespace, "i": row.id})
            freed += row.size
        if keys:
            await connection.execute(
                runs.delete().where(_c.namespace == sa.bindparam("n"), _c.id == sa.bindparam("i")), keys
            )
    return len(keys), freed
