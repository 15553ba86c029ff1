"""Finds, locks and changes a durable run's own row."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from shunter.collector.errors import RefusalError
from shunter.collector.store.database import NOW
from shunter.collector.store.tables import durable_runs
from shunter.spec.errors import Code
from shunter.spec.formats.durable import RunHead

_c = durable_runs.c
_THE = _c.namespace == sa.bindparam("of_namespace"), _c.id == sa.bindparam("of_run")

SELECT = sa.select(*(column for column in _c if column is not _c.result), NOW.label("now"))
_FIND = SELECT.where(*_THE)
_LOCK = _FIND.with_for_update()
_CHANGE = durable_runs.update().where(*_THE)


@dataclass
class RunRow:
    """The columns, less the result, as this transaction has left them."""

    connection: AsyncConnection
    now: float
    namespace: str
    id: str
    workflow: str
    revision: str
    status: str
    key: str | None
    digest: str | None
    holder: str | None
    created_at: float
    lease_seconds: float
    wake_at: float | None
    ended_at: float | None
    expires_at: float | None
    fence: int
    lapses: int
    last_entry: int
    asked: int
    settled: int
    size: int
    cancel_asked: bool

    @classmethod
    async def find(cls, connection: AsyncConnection, namespace: str, run: str, *, lock: bool) -> "RunRow":
        found = await connection.execute(_LOCK if lock else _FIND, {"of_namespace": namespace, "of_run": run})
        if (row := found.mappings().first()) is None:
            message = f'there is no durable run "{run[:128]}" in this namespace'
            raise RefusalError(404, Code.RUN_NOT_FOUND, message)
        return cls(connection, **row)

    async def change(self, **columns: Any) -> None:
        await self.connection.execute(_CHANGE, {"of_namespace": self.namespace, "of_run": self.id} | columns)
        vars(self).update(columns)

    def owns(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return sa.and_(table.c.namespace == self.namespace, table.c.run == self.id)

    def require_lease(self, fence: int) -> None:
        """A lease that has lapsed is still good until another router claims the run."""
        if self.fence != fence or self.holder is None:
            raise RefusalError(409, Code.LEASE_LOST, f'this router no longer holds run "{self.id}"')

    def woken(self) -> dict[str, Any]:
        """The columns that make it due. One that is held learns of news when its lease is renewed."""
        if self.holder:
            return {}
        return {"status": "running", "wake_at": min(self.wake_at or self.now, self.now)}

    def head(self) -> RunHead:
        return RunHead.model_validate(vars(self))


def too_large(message: str) -> RefusalError:
    return RefusalError(413, Code.LIMIT_EXCEEDED, message)
