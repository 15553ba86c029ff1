"""Appends to a run's entries, and reads them. Appending is what each durable step waits for."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from shunter.collector.errors import RefusalError
from shunter.collector.store.database import Database
from shunter.collector.store.durable import approvals, shortcuts
from shunter.collector.store.durable.lines import ENTRY_BYTES, Line, lines_of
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

PAGE_ENTRIES = 1000
PAGE_BYTES = 4 * 1024 * 1024

_c = entries.c
_INSERT = entries.insert()


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def append(self, namespace: str, run: str, append: Append) -> Appended:
        lines = lines_of(append.entries)
        is_plain = lines and not append.questions
        if is_plain and (done := await shortcuts.append(self._database, namespace, run, append.fence, lines)):
            return done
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
