"""The usual create, append and finish, each in one trip to the database and without SQLAlchemy.

Each changes nothing and gives None unless its case is the plain one. The general code then decides, and says
what is wrong. SQLite has a shortcut only for appends.
"""

import sqlite3
from collections.abc import Sequence
from typing import Any

from shunter.collector.store.bundles import USE_SECONDS
from shunter.collector.store.database import POSTGRESQL_NOW, SQLITE_NOW, Database
from shunter.collector.store.durable.lines import ENTRY_BYTES, Line
from shunter.collector.store.runs import ROW_BYTES
from shunter.spec.formats.durable import (
    MAX_ENTRIES,
    MAX_RUN_BYTES,
    Appended,
    Finish,
    NewRun,
    RunHead,
    StoredRun,
)

_HEAD = ", ".join(RunHead.model_fields)
_ADD = "INSERT INTO entries (namespace, run, number, size, event, body)"
_ADD_LINES = (
    f"{_ADD} SELECT $1, $2, new.* FROM held, unnest($7::int[], $8::int[], $9::bytea[], $10::bytea[]) new"
)
_IS_NEXT = "namespace = $1 AND id = $2 AND fence = $3 AND holder IS NOT NULL AND last_entry = $4"

_CREATE = f"""
WITH created AS (
    INSERT INTO durable_runs (
        namespace, id, workflow, revision, key, digest, holder, lease_seconds, size, created_at, wake_at,
        status, fence, lapses, last_entry, asked, settled, cancel_asked
    )
    SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9::int + {ROW_BYTES}, {POSTGRESQL_NOW}, {POSTGRESQL_NOW} + $8,
        'running', 1, 0, 0, 0, 0, false
    FROM bundles WHERE namespace = $1 AND revision = $4 AND used_at > {POSTGRESQL_NOW} - {USE_SECONDS}
    ON CONFLICT DO NOTHING
    RETURNING {_HEAD}, created_at AS now
), added AS ({_ADD} SELECT $1, $2, 0, $9, NULL, $10 FROM created)
SELECT * FROM created
"""

_ADVANCE = f"""
UPDATE durable_runs SET last_entry = $5, size = size + $6, lapses = 0, wake_at = {{now}} + lease_seconds
WHERE {_IS_NEXT} AND size + $6 <= {MAX_RUN_BYTES} AND $5 <= {MAX_ENTRIES}
RETURNING cancel_asked, settled
"""
_APPEND = f"WITH held AS ({_ADVANCE.format(now=POSTGRESQL_NOW)}), added AS ({_ADD_LINES}) SELECT * FROM held"
_ADVANCE_IN_SQLITE = _ADVANCE.format(now=SQLITE_NOW).replace("$", "?")

_ITS_ENTRIES = "entries.namespace = $1 AND entries.run = $2"
_WITHOUT_BODY = f"{ENTRY_BYTES} + coalesce(length(event), 0)"
# `last_entry` must match both as the statement begins and once it has the row, so it sees every entry.
_FINISH = f"""
WITH held AS (
    UPDATE durable_runs
    SET last_entry = $5, size = $6 + (SELECT sum({_WITHOUT_BODY}) FROM entries WHERE {_ITS_ENTRIES}),
        status = $11, result = $12, holder = NULL, wake_at = NULL,
        ended_at = {POSTGRESQL_NOW}, expires_at = {POSTGRESQL_NOW} + $13
    WHERE {_IS_NEXT} AND asked = 0
    RETURNING {_HEAD}
), added AS ({_ADD_LINES}),
erased AS (UPDATE entries SET body = NULL, size = {_WITHOUT_BODY} FROM held WHERE {_ITS_ENTRIES})
SELECT * FROM held
"""


async def create(database: Database, namespace: str, new: NewRun, request: Line) -> StoredRun | None:
    if database.is_sqlite or not new.holder:
        return None
    names = namespace, new.id, new.workflow, new.revision, new.key, new.digest, new.holder
    row = await database.at_once(_CREATE, *names, new.lease_seconds, request.size, request.body)
    return StoredRun(**row, request=new.request) if row else None


async def append(
    database: Database, namespace: str, run: str, fence: int, lines: Sequence[Line]
) -> Appended | None:
    advance = namespace, run, fence, lines[0].number - 1, lines[-1].number, sum(line.size for line in lines)

    def in_sqlite(connection: sqlite3.Connection) -> Any:
        for held in connection.execute(_ADVANCE_IN_SQLITE, advance).fetchall():
            rows = [(namespace, run, *line) for line in lines]
            connection.executemany(f"{_ADD} VALUES (?, ?, ?, ?, ?, ?)", rows)
            return held
        return None

    if database.is_sqlite:
        row = await database.in_one_go(in_sqlite)
    else:
        row = await database.at_once(_APPEND, *advance, *zip(*lines, strict=True))
    return Appended(cancel_asked=row[0], settled=row[1]) if row else None


async def finish(
    database: Database, namespace: str, run: str, end: Finish, lines: Sequence[Line]
) -> RunHead | None:
    """`lines` have no bodies."""
    if database.is_sqlite or not lines:
        return None
    result = end.result.encode()
    size = ROW_BYTES + len(result) + sum(line.size for line in lines)
    advance = namespace, run, end.fence, lines[0].number - 1, lines[-1].number, size
    ending = end.status, result, end.keep_seconds
    row = await database.at_once(_FINISH, *advance, *zip(*lines, strict=True), *ending)
    return RunHead(**row) if row else None
