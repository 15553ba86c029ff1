"""Who holds each durable run: claiming, renewing and releasing."""

from collections.abc import Sequence

import sqlalchemy as sa

from shunter.collector.store.database import NOW, Database
from shunter.collector.store.durable import approvals
from shunter.collector.store.durable.rows import SELECT, RunRow
from shunter.collector.store.durable.runs import stored
from shunter.collector.store.tables import durable_runs
from shunter.spec.formats.durable import Claim, Held, Release, Renewed, RunHead, StoredRun

CLAIM_BYTES = 8 * 1024 * 1024

_c = durable_runs.c


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, namespace: str, claim: Claim) -> list[StoredRun]:
        # A subquery, since PostgreSQL will not search an index by a clock that moves during the statement.
        due = SELECT.where(_c.namespace == namespace, _c.wake_at <= sa.select(NOW).scalar_subquery())
        if claim.workflows is not None:
            due = due.where(_c.workflow.in_(claim.workflows))
        if claim.run:
            due = due.where(_c.id == claim.run)
        elif self._database.is_sqlite:  # most polls find nothing, and need not wait to be the one writer
            async with self._database.reading() as connection:
                if (await connection.execute(due.limit(1))).first() is None:
                    return []
        due = due.order_by(_c.wake_at).limit(claim.limit).with_for_update(skip_locked=not claim.run)
        claimed, room = list[StoredRun](), CLAIM_BYTES
        async with self._database.writing() as connection:
            for columns in (await connection.execute(due)).mappings().all():
                if room <= 0:
                    break
                row = RunRow(connection, **columns)
                room -= row.size
                await row.change(
                    status="running",
                    holder=claim.holder,
                    fence=row.fence + 1,
                    lapses=row.lapses + (row.holder is not None),
                    lease_seconds=claim.lease_seconds,
                    wake_at=row.now + claim.lease_seconds,
                )
                claimed.append(await stored(row, await approvals.settle(row)))
        return claimed

    async def renew(self, namespace: str, leases: Sequence[Held]) -> Renewed:
        fences = {lease.run: lease.fence for lease in leases}
        named = sa.select(_c.id, _c.fence, _c.cancel_asked, _c.asked, _c.settled).where(
            _c.namespace == namespace, _c.id.in_(fences), _c.holder.is_not(None)
        )
        async with self._database.writing() as connection:
            rows = await connection.execute(named.order_by(_c.id).with_for_update())  # one order: no deadlock
            held = {row.id: row for row in rows if row.fence == fences[row.id]}
            await connection.execute(
                durable_runs.update()
                .where(_c.namespace == namespace, _c.id.in_(held))
                .values(wake_at=NOW + _c.lease_seconds)
            )
            settled = {run: row.settled for run, row in held.items() if row.settled}
            asking = [run for run, row in held.items() if row.asked > row.settled]
            for run in await approvals.overdue_among(connection, namespace, asking):
                await approvals.settle(found := await RunRow.find(connection, namespace, run, lock=True))
                settled[run] = found.settled
        return Renewed(
            lost=[run for run in fences if run not in held],
            cancelled=[run for run, row in held.items() if row.cancel_asked],
            settled=settled,
        )

    async def release(self, namespace: str, run: str, release: Release) -> RunHead:
        async with self._database.writing() as connection:
            row = await RunRow.find(connection, namespace, run, lock=True)
            if row.fence == release.fence and row.holder is None:  # it was sent again
                return row.head()
            row.require_lease(release.fence)
            ends = [one.expires_at for one in await approvals.settle(row) if one.status == "pending"]
            if release.wake_seconds is not None:
                ends.append(row.now + release.wake_seconds)
            if row.cancel_asked or row.settled > release.settled:
                ends.append(row.now)
            wake_at = min(filter(None, ends), default=None)
            status = "running" if wake_at == row.now else "waiting"
            await row.change(holder=None, lapses=0, wake_at=wake_at, status=status)
        return row.head()
