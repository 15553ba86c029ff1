"""Deletes the durable runs and conversations whose time is up, and finds namespaces that hold too much."""

import logging
from collections import Counter
from typing import Any

import sqlalchemy as sa

from shunter.collector.store.database import Database
from shunter.collector.store.durable.runs import remove
from shunter.collector.store.tables import conversations, durable_runs

CHUNK = 100

_c = durable_runs.c

log = logging.getLogger(__name__)


async def sweep_durable(database: Database, now: float, abandoned_before: float) -> tuple[int, Counter[str]]:
    """Returns how many runs were abandoned, and the bytes that each namespace still holds."""
    await _delete_runs(database, _c.expires_at <= now)
    if abandoned := await _delete_runs(database, _c.wake_at < abandoned_before):
        log.warning("deleted %d durable runs that no router took up within the retention", abandoned)
    key = list(conversations.primary_key)
    expired = sa.select(*key).where(conversations.c.expires_at <= now).limit(CHUNK)
    deleting = conversations.delete().where(sa.tuple_(*key).in_(expired.with_for_update(skip_locked=True)))
    while True:
        async with database.writing() as connection:
            if not (await connection.execute(deleting)).rowcount:
                break
    sizes = Counter[str]()
    async with database.reading() as connection:
        for c in (_c, conversations.c):
            query = sa.select(c.namespace, sa.func.sum(c.size)).group_by(c.namespace)
            sizes.update({namespace: int(size) for namespace, size in await connection.execute(query)})
    return abandoned, sizes


async def _delete_runs(database: Database, condition: Any) -> int:
    query = sa.select(_c.namespace, _c.id).where(condition).limit(CHUNK).with_for_update(skip_locked=True)
    total = 0
    while True:
        async with database.writing() as connection:
            if not (keys := (await connection.execute(query)).all()):
                return total
            await remove(connection, keys)
        total += len(keys)
