"""Creates, reads, ends and deletes durable runs. Every method acts within one namespace."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from shunter.collector.errors import RefusalError
from shunter.collector.store import tables
from shunter.collector.store.bundles import keep_bundles
from shunter.collector.store.database import NOW, Database
from shunter.collector.store.durable import approvals, journal, shortcuts
from shunter.collector.store.durable.lines import Line, lines_of
from shunter.collector.store.durable.rows import SELECT, RunRow
from shunter.collector.store.runs import ROW_BYTES
from shunter.collector.store.tables import durable_runs
from shunter.spec.errors import Code
from shunter.spec.formats.durable import Approval, Finish, NewRun, RunHead, RunKey, StoredRun
from shunter.spec.formats.trajectory import BundleRow

_c = durable_runs.c


class DurableRuns:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._insert = (
            database.insert(durable_runs)
            .values(created_at=NOW, wake_at=NOW + sa.bindparam("held_seconds", type_=sa.Double))
            .values(status="running", lapses=0, last_entry=0, asked=0, settled=0, cancel_asked=False)
            .on_conflict_do_nothing()
            .returning(*SELECT.selected_columns)
        )

    async def create(
        self, namespace: str, new: NewRun, bundles: Sequence[tuple[BundleRow, bytes]], now: float
    ) -> StoredRun:
        request = Line.of(0, None, new.request)
        if done := await shortcuts.create(self._database, namespace, new, request):
            return done
        columns = new.model_dump(by_alias=False, exclude={"request", "bundle"}) | {
            "namespace": namespace,
            "fence": int(bool(new.holder)),
            "held_seconds": new.lease_seconds if new.holder else 0,
            "size": ROW_BYTES + request.size,
        }
        async with self._database.writing() as connection:
            if await keep_bundles(self._database, connection, namespace, bundles, {new.revision}, now):
                message = f'no router has sent the bundle of revision "{new.revision}"'
                raise RefusalError(404, Code.BUNDLE_NOT_FOUND, message)
            while not (created := (await connection.execute(self._insert, columns)).mappings().first()):
                if earlier := await _earlier(connection, namespace, new):  # else it has just expired
                    return await stored(earlier, await approvals.settle(earlier))
            row = RunRow(connection, **created)
            await journal.insert(row, [request])
        return StoredRun.model_validate(vars(row) | {"request": new.request})

    async def named(self, namespace: str, new: NewRun | RunKey) -> StoredRun | None:
        """The run that `create` would find."""
        async with self._database.writing() as connection:
            earlier = await _earlier(connection, namespace, new)
            return await stored(earlier, await approvals.settle(earlier)) if earlier else None

    async def get(self, namespace: str, run: str) -> StoredRun:
        async with self._database.reading() as connection:
            row = await RunRow.find(connection, namespace, run, lock=False)
            found = await stored(row, await approvals.of_run(row))
        # With no lock, the parts may be from either side of an answer, or of the run's end.
        settled = sum(one.status in ("answered", "timedOut") for one in found.approvals)
        is_whole = settled == row.settled and (found.result if row.ended_at else found.request) is not None
        if is_whole and not any(approvals.is_overdue(one, row.now) for one in found.approvals):
            return found
        async with self._database.writing() as connection:
            row = await RunRow.find(connection, namespace, run, lock=True)
            return await stored(row, await approvals.settle(row))

    async def cancel(self, namespace: str, run: str) -> RunHead:
        async with self._database.writing() as connection:
            row = await RunRow.find(connection, namespace, run, lock=True)
            if not row.ended_at and not row.cancel_asked:
                await approvals.withdraw(row, erase=False)
                await row.change(cancel_asked=True, **row.woken())
        return row.head()

    async def finish(self, namespace: str, run: str, finish: Finish) -> RunHead:
        """No limit on size holds here, so that a run that has met one can still end."""
        lines, result = lines_of(finish.entries, bodies=False), finish.result.encode()
        if done := await shortcuts.finish(self._database, namespace, run, finish, lines):
            return done
        async with self._database.writing() as connection:
            row = await RunRow.find(connection, namespace, run, lock=True)
            if row.ended_at and row.fence == finish.fence:  # it was sent again
                return row.head()
            row.require_lease(finish.fence)
            lines = await journal.write(row, lines)
            await end(row, finish.status, result, finish.keep_seconds, last_entry=row.last_entry + len(lines))
        return row.head()

    async def delete(self, namespace: str, run: str) -> bool:
        """One that was cancelled need not have ended, since no router may be left that could end it."""
        async with self._database.writing() as connection:
            try:
                row = await RunRow.find(connection, namespace, run, lock=True)
            except RefusalError:
                return False
            is_held = row.holder and row.wake_at and row.wake_at > row.now
            if not row.ended_at and (is_held or not row.cancel_asked):
                message = f'run "{run}" has not ended; cancel it first'
                raise RefusalError(400, Code.INVALID_REQUEST, message)
            await remove(connection, [(namespace, run)])
        return True


async def stored(run: RunRow, its_approvals: list[Approval]) -> StoredRun:
    content: dict[str, Any]
    if run.ended_at:
        result = sa.select(_c.result).where(_c.namespace == run.namespace, _c.id == run.id)
        content = {"result": await run.connection.scalar(result)}
    else:
        content = {"request": await journal.request_of(run)}
    return StoredRun.model_validate(vars(run) | content | {"approvals": its_approvals})


async def end(run: RunRow, status: str, result: bytes, keep_seconds: float, **columns: Any) -> None:
    """Removes a locked run's content."""
    await approvals.withdraw(run, erase=True)
    await run.change(
        status=status,
        result=result,
        size=ROW_BYTES * (1 + run.asked) + len(result) + await journal.erase_bodies(run),
        holder=None,
        wake_at=None,
        ended_at=run.now,
        expires_at=run.now + keep_seconds,
        **columns,
    )


async def remove(connection: AsyncConnection, keys: Sequence[Sequence[str]]) -> None:
    """`keys` are the namespaces and ids of locked runs."""
    named = [{"n": namespace, "i": run} for namespace, run in keys]
    for table in (tables.entries, tables.approvals, durable_runs):
        run = table.c.id if table is durable_runs else table.c.run
        await connection.execute(
            table.delete().where(table.c.namespace == sa.bindparam("n"), run == sa.bindparam("i")), named
        )


async def _earlier(connection: AsyncConnection, namespace: str, new: NewRun | RunKey) -> RunRow | None:
    by_key = [sa.and_(_c.workflow == new.workflow, _c.key == new.key)] if new.key else []
    by_id = [_c.id == new.id] if isinstance(new, NewRun) else []
    for same in (*by_key, *by_id):
        found = await connection.execute(SELECT.where(_c.namespace == namespace, same).with_for_update())
        if columns := found.mappings().first():
            row = RunRow(connection, **columns)
            if (row.workflow, row.key, row.digest) != (new.workflow, new.key, new.digest):
                message = f'this Idempotency-Key names run "{row.id}", which was started with another body'
                raise RefusalError(409, Code.IDEMPOTENCY_CONFLICT, message)
            return row
    return None
