"""Stores plan bundles, and notes when a run last used each."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from shunter.collector.store.database import Database
from shunter.collector.store.tables import bundles
from shunter.spec.formats.trajectory import NO_REVISION, BundleRow

USE_SECONDS = 600  # how stale a bundle's `used_at` may be


async def keep_bundles(
    database: Database,
    connection: AsyncConnection,
    namespace: str,
    releases: Sequence[tuple[BundleRow, bytes]],
    used: set[str],
    now: float,
) -> list[str]:
    """Returns those of the `used` revisions that are missing."""
    c = bundles.c
    for release, text in sorted(releases, key=lambda each: each[0].revision):
        row = release.model_dump(by_alias=False) | {
            "namespace": namespace,
            "used_at": now,
            "document": text,
        }
        later = sa.case((c.published_at > release.published_at, c.published_at), else_=release.published_at)
        await connection.execute(
            database.insert(bundles)
            .values(row)
            .on_conflict_do_update(
                index_elements=[c.namespace, c.revision], set_={"published_at": later, "used_at": now}
            )
        )
    these = c.namespace == namespace, c.revision.in_(sorted(used)[:1000])
    found = {
        row.revision: row.used_at
        for row in await connection.execute(sa.select(c.revision, c.used_at).where(*these))
    }
    if any(at < now - USE_SECONDS for at in found.values()):
        await connection.execute(bundles.update().where(*these).values(used_at=now))
    return sorted(used - found.keys() - {NO_REVISION})
