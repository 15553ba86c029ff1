"""Lists the durable runs that have not ended, or finds one by its id however it stands."""

import sqlalchemy as sa

from shunter.collector.store.database import Database
from shunter.collector.store.durable.rows import SELECT
from shunter.collector.store.tables import LIVE, durable_runs
from shunter.spec.formats.durable import LiveQuery, LiveRuns, RunHead

_c = durable_runs.c


async def live_runs(database: Database, namespace: str, wanted: LiveQuery) -> LiveRuns:
    query = SELECT.where(_c.namespace == namespace)
    if wanted.workflow:
        query = query.where(_c.workflow == wanted.workflow)
    query = query.where(_c.id == wanted.run if wanted.run else LIVE)
    if wanted.id_prefix:
        query = query.where(sa.func.substr(_c.id, 1, len(wanted.id_prefix)) == wanted.id_prefix)
    async with database.reading() as connection:
        rows = (await connection.execute(query.order_by(_c.created_at).limit(wanted.limit + 1))).all()
    runs = [RunHead.model_validate(row._asdict()) for row in rows[: wanted.limit]]
    return LiveRuns(runs=runs, more=len(rows) > wanted.limit)
