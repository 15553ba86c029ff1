"""Appends to a run's entries, and reads them. Appending is what each durable step waits for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from shunter.collector.errors import RefusalError
from shunter.collector.store.database import POSTGRESQL_NOW, Database
from shunter.collector.store.durable import approvals
from shunter.collector.store.durable.rows import RunRow, too_large
from shunter.collector.store.tables import entries
from shunter.spec.errors import Code
from shunter.spec.formats.durable import (
    MAX_ENTRIES,
    MAX_RUN_BYTES,
    Append,
    Appended,
    Entries,
    Entry,
    EntryQuery,
)

ENTRY_BYTES = 128  # about what an entry takes besides its text
PAGE_ENTRIES = 1000
PAGE_BYTES = 4 * 1024 * 1024

_c = entries.c
_INSERT = entries.insert()

# The usual append as one statement. It changes nothing unless the entries follow the last and are allowed.
_APPEND_AT_ONCE = f"""
WITH held AS (
    UPDATE durable_runs
    SET last_entry = last_entry + cardinality($6::int[]), size = size + $5, lapses = 0,
        wake_at = {POSTGRESQL_NOW} + lease_seconds
    WHERE namespace = $1 AND id = $2 AND fence = $3 AND holder IS NOT NULL AND last_entry = $4
        AND size + $5 <= {MAX_RUN_BYTES} AND last_entry + cardinality($6::int[]) <= {MAX_ENTRIES}
    RETURNING cancel_asked, settled
), added AS (
    INSERT INTO entries (namespace, run, number, size, event, body)
    SELECT $1, $2, new.* FROM held, unnest($6::int[], $7::int[], $8::bytea[], $9::bytea[]) AS new
)
SELECT cancel_asked, settled FROM held
"""


class Line(NamedTuple):
    number: int
    size: int
    event: bytes | None
    body: bytes | None

    @classmethod
    def of(cls, number: int, event: str | None, body: str | None) -> "Line":
        event_bytes, body_bytes = (None if text is None else text.encode() for text in (event, body))
        return cls(
            number, ENTRY_BYTES + len(event_bytes or b"") + len(body_bytes or b""), event_bytes, body_bytes
        )


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def append(self, namespace: str, run: str, append: Append) -> Appended:
        lines = lines_of(append.entries)
        if lines and not append.questions and not self._database.is_sqlite:
            before, size = lines[0].number - 1, sum(line.size for line in lines)
            if held := await self._database.at_once(
                _APPEND_AT_ONCE, namespace, run, append.fence, before, size, *zip(*lines, strict=True)
            ):
                return Appended(cancel_asked=held[0], settled=held[1])
        async with self._database.writing() as connection:
            row = await RunRow.find(connection, namespace, run, lock=True)
            row.require_lease(append.fence)
            lines = await write(row, lines)
            size, asked = row.size + sum(line.size for line in lines), row.asked
            if append.questions:
                asked, added = await approvals.ask(row, append.questions)
                size += added
            if size > max(MAX_RUN_BYTES, row.size):
                raise too_large(f"a durable run may store at most {MAX_RUN_BYTES >> 20} MiB")
            if row.last_entry + len(lines) > MAX_ENTRIES:
                raise too_large(f"a durable run may store at most {MAX_ENTRIES:,} entries")
            await row.change(
                last_entry=row.last_entry + len(lines),
                size=size,
                asked=asked,
                lapses=0 if lines else row.lapses,
                wake_at=row.now + row.lease_seconds,
            )
        return Appended(cancel_asked=row.cancel_asked, settled=row.settled)

    async def page(self, namespace: str, run: str, wanted: EntryQuery) -> Entries:
        async with self._database.reading() as connection:
            row = await RunRow.find(connection, namespace, run, lock=False)
            if wanted.after >= row.last_entry:
                return Entries(run=row.head())
            later = row.owns(entries), _c.number > wanted.after
            size = _c.size if wanted.bodies else sa.func.coalesce(sa.func.length(_c.event), 0)
            last, room = wanted.after, PAGE_BYTES
            sizes = sa.select(size).where(*later).order_by(_c.number).limit(PAGE_ENTRIES)
            for taken in await connection.scalars(sizes):
                if room > 0 and last < row.last_entry:
                    last, room = last + 1, room - taken
            texts = sa.select(_c.number, _c.event, _c.body if wanted.bodies else sa.null())
            found = await connection.execute(texts.where(*later, _c.number <= last).order_by(_c.number))
            shown = [Entry(number=number, event=event, body=body) for number, event, body in found]
        return Entries(run=row.head(), entries=shown, more=last < row.last_entry)


def lines_of(given: Sequence[Entry]) -> list[Line]:
    if any(entry.number != given[0].number + at for at, entry in enumerate(given)):
        raise RefusalError(400, Code.INVALID_REQUEST, "entries: their numbers must follow one another")
    return [Line.of(entry.number, entry.event, entry.body) for entry in given]


async def write(run: RunRow, lines: Sequence[Line]) -> list[Line]:
    """Returns those that were new."""
    new = [line for line in lines if line.number > run.last_entry]
    if new and new[0].number != run.last_entry + 1:
        message = f"entries: the next is number {run.last_entry + 1}, not {new[0].number}"
        raise RefusalError(400, Code.INVALID_REQUEST, message)
    await insert(run, new)
    return new


async def insert(run: RunRow, lines: Sequence[Line]) -> None:
    if lines:
        place: dict[str, Any] = {"namespace": run.namespace, "run": run.id}
        await run.connection.execute(_INSERT, [place | line._asdict() for line in lines])


async def request_of(run: RunRow) -> bytes | None:
    found: bytes | None = await run.connection.scalar(
        sa.select(_c.body).where(run.owns(entries), _c.number == 0)
    )
    return found


async def erase_bodies(run: RunRow) -> int:
    """Returns the bytes that are left."""
    left = ENTRY_BYTES + sa.func.coalesce(sa.func.length(_c.event), 0)
    erasing = entries.update().where(run.owns(entries)).values(body=None, size=left).returning(_c.size)
    return sum(await run.connection.scalars(erasing))
