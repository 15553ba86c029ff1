"""The latest word of each router, of `shunter optimize` on each workflow, and of the attribution job."""

from typing import Any, Literal

import sqlalchemy as sa

from shunter.collector.errors import RefusalError
from shunter.collector.store.database import Database
from shunter.collector.store.tables import reports
from shunter.spec.errors import Code
from shunter.spec.formats.costs import ALL_NAMESPACES

Kind = Literal["router", "proposal", "job"]

REWRITE_SECONDS = 30  # a report that says nothing new is not written more often
LIFE_SECONDS: dict[Kind, float] = {"router": 60, "proposal": 90 * 86_400, "job": 7 * 86_400}
MAX_BYTES = 16 * 1024 * 1024  # of one kind, in one namespace

_c = reports.c


class Reports:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, namespace: str, kind: Kind, name: str, document: bytes, now: float) -> None:
        these = _c.namespace == namespace, _c.kind == kind
        async with self._database.reading() as connection:
            found = await connection.execute(
                sa.select(_c.received_at, _c.document).where(*these, _c.name == name)
            )
            before = found.first()
            if before and before.document == document and before.received_at > now - REWRITE_SECONDS:
                return
            if not before or len(document) > len(before.document):
                size = sa.func.sum(sa.func.length(_c.document) + 512)
                held = await connection.scalar(sa.select(size).where(*these, _c.name != name))
                if (held or 0) + len(document) > MAX_BYTES:
                    message = f"this namespace's {kind} reports take more than {MAX_BYTES >> 20} MiB"
                    raise RefusalError(413, Code.LIMIT_EXCEEDED, message)
        latest = {"received_at": now, "document": document}
        async with self._database.writing() as connection:
            await connection.execute(
                self._database.insert(reports)
                .values(namespace=namespace, kind=kind, name=name, **latest)
                .on_conflict_do_update(index_elements=list(reports.primary_key), set_=latest)
            )

    async def current(self, namespace: str, kind: Kind, now: float) -> list[sa.Row[Any]]:
        """Oldest first."""
        query = sa.select(reports).where(_c.kind == kind, _c.received_at > now - LIFE_SECONDS[kind])
        query = query if namespace == ALL_NAMESPACES else query.where(_c.namespace == namespace)
        async with self._database.reading() as connection:
            return list(await connection.execute(query.order_by(_c.received_at)))


async def expire_reports(database: Database, now: float) -> None:
    old = (sa.and_(_c.kind == kind, _c.received_at < now - life) for kind, life in LIFE_SECONDS.items())
    async with database.writing() as connection:
        await connection.execute(reports.delete().where(sa.or_(*old)))
