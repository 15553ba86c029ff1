"""Ends or deletes the durable runs and conversations whose time is up, and measures what is left."""

import logging
from collections import Counter
from typing import Any

import sqlalchemy as sa

from shunter.collector.store.database import Database
from shunter.collector.store.durable.rows import SELECT, RunRow
from shunter.collector.store.durable.runs import end, remove
from shunter.collector.store.tables import conversations, durable_runs
from shunter.spec.formats.durable import RESULT_SECONDS

CHUNK = 100
CANCELLED_SECONDS = 300.0  # for a router to end a cancelled run, which gives it a trajectory

_c = durable_runs.c

log = logging.getLogger(__name__)


async def sweep_durable(database: Database, now: float, abandoned_before: float) -> tuple[int, Counter[str]]:
    """Returns how many runs were abandoned, and the bytes that each namespace still holds."""
    await _delete_runs(database, _c.expires_at <= now)
    await _end_runs(database, "cancelled", _c.cancel_asked, _c.wake_at < now - CANCELLED_SECONDS)
    if abandoned := await _end_runs(database, "failed", ~_c.cancel_asked, _c.wake_at < abandoned_before):
        log.warning("gave up %d durable runs that no router took up within the retention", abandoned)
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


async def _delete_runs(database: Database, condition: Any) -> None:
    query = sa.select(_c.namespace, _c.id).where(condition).limit(CHUNK).with_for_update(skip_locked=True)
    while True:
        async with database.writing() as connection:
            if not (keys := (await connection.execute(query)).all()):
                return
            await remove(connection, keys)


async def _end_runs(database: Database, status: str, *conditions: Any) -> int:
    """Such a run has an empty result. Its fence is raised, so a router that still holds it has lost it."""
    query, total = SELECT.where(*conditions).limit(CHUNK).with_for_update(skip_locked=True), 0
    while True:
        async with database.writing() as connection:
            if not (rows := (await connection.execute(query)).mappings().all()):
                return total
            for columns in rows:
                run = RunRow(connection, **columns)
                await end(run, status, b"", RESULT_SECONDS, fence=run.fence + 1)
        total += len(rows)
