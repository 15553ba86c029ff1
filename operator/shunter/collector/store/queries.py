"""Lists and counts, within one namespace. Pages follow a key, so a late one costs what the first does."""

import asyncio
import base64
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from shunter.collector.store.database import Database
from shunter.collector.store.replays import replay_outcome
from shunter.collector.store.runs import DELETED
from shunter.collector.store.tables import FAILED, UNSUCCESSFUL, bundles, runs
from shunter.spec.formats.trajectory import (
    BundleRow,
    Period,
    RunFilter,
    RunPage,
    RunRow,
    StepFailures,
    Summary,
)

MAX_GROUPS = 1000

_c = runs.c
_NAMED = _c.finding.in_(("blamed", "confirmed"))


class Queries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(self, namespace: str, wanted: RunFilter) -> RunPage:
        """Raises ValueError if `after` or `before` is not from another page."""
        columns = *(_c[name] for name in Summary.model_fields), _c.finding, _c.suspect_step, _c.suspect_agent
        query = sa.select(*columns).where(*_within(namespace, wanted), *_matching(wanted))
        query, key = query.limit(wanted.limit + 1), sa.tuple_(_c.started_at, _c.id)
        if wanted.after and wanted.before:
            raise ValueError('give "after" or "before", not both')
        async with self._database.reading() as connection:
            newer: Sequence[Any] = ()
            if wanted.before:
                rising = query.where(key > _position(wanted.before, "before", "previous"))
                newer = (await connection.execute(rising.order_by(_c.started_at, _c.id))).all()
            if has_newer := len(newer) > wanted.limit:  # else it is the first page, which is filled
                query = query.where(key < (newer[-1].started_at, newer[-1].id))
            elif wanted.after:
                query = query.where(key < _position(wanted.after, "after", "next"))
            rows = (await connection.execute(query.order_by(_c.started_at.desc(), _c.id.desc()))).all()
        shown = [_row(row) for row in rows[: wanted.limit]]
        if wanted.replays:
            shown = [await self._with_outcome(namespace, row) for row in shown]
        return RunPage(
            runs=shown,
            next=_place_of(shown[-1]) if rows[wanted.limit :] else None,
            previous=_place_of(shown[0]) if shown and (has_newer or wanted.after) else None,
        )

    async def _with_outcome(self, namespace: str, row: RunRow) -> RunRow:
        """Worked out when asked, since the original may be called wrong after it was replayed."""
        if row.replay_of is None or row.status != "succeeded":
            return row
        pair = row.id, row.replay_of
        query = sa.select(_c.id, _c.document, _c.feedback).where(_c.namespace == namespace, _c.id.in_(pair))
        async with self._database.reading() as connection:
            stored = {found.id: (found.document, found.feedback) for found in await connection.execute(query)}
        outcome = await asyncio.to_thread(replay_outcome, *(stored.get(run, (None, None)) for run in pair))
        return row.model_copy(update={"replay_outcome": outcome})

    async def failures(self, namespace: str, period: Period) -> list[StepFailures]:
        group = _c.workflow, _c.suspect_step.label("step"), _c.suspect_agent.label("agent")
        count = sa.func.count().label("runs")
        query = (
            sa.select(
                *group,
                count,
                sa.func.count().filter(_NAMED).label("blamed"),
                sa.func.count().filter(_c.finding == "confirmed").label("confirmed"),
            )
            .where(*_within(namespace, period), FAILED)
            .group_by(*group)
            .order_by(count.desc(), _c.workflow, _c.suspect_step.nulls_last())
            .limit(MAX_GROUPS)
        )
        async with self._database.reading() as connection:
            return [StepFailures(**row) for row in (await connection.execute(query)).mappings()]

    async def latest_bundles(self, namespace: str) -> list[BundleRow]:
        c = bundles.c
        query = (
            sa.select(c.workflow, c.revision, c.published_at)
            .where(c.namespace == namespace)
            .order_by(c.published_at)
        )
        async with self._database.reading() as connection:
            latest = {
                row["workflow"]: BundleRow(**row) for row in (await connection.execute(query)).mappings()
            }
        return [latest[name] for name in sorted(latest)]

    async def bundle(self, namespace: str, revision: str) -> bytes | None:
        c = bundles.c
        async with self._database.reading() as connection:
            found: bytes | None = await connection.scalar(
                sa.select(c.document).where(c.namespace == namespace, c.revision == revision)
            )
        return found


def _within(namespace: str, period: Period) -> list[Any]:
    conditions = [_c.namespace == namespace]
    if period.workflow is not None:
        conditions.append(_c.workflow == period.workflow)
    if period.since is not None:
        conditions.append(_c.started_at >= period.since)
    if period.until is not None:
        conditions.append(_c.started_at < period.until)
    return conditions


def _matching(wanted: RunFilter) -> list[Any]:
    conditions: list[Any] = [_c.status == wanted.status if wanted.status else _c.status != DELETED]
    if wanted.status not in (None, "succeeded"):
        conditions.append(UNSUCCESSFUL)
    if wanted.failed or wanted.failure:
        conditions.append(FAILED)  # in the words of the index, or SQLite would not use it
    if wanted.failed is False:
        conditions.append(_c.failure.is_(None))
    if wanted.failure:
        conditions.append(_c.failure == wanted.failure)
    if wanted.attributed is not None:
        conditions.append(_c.finding.is_not(None) if wanted.attributed else _c.finding.is_(None))
    if wanted.blamed_step:
        conditions += [_c.finding.is_not(None), _NAMED, _c.suspect_step == wanted.blamed_step]
    if wanted.confirmed is not None:
        confirmed = _c.finding.is_not_distinct_from("confirmed")
        conditions.append(confirmed if wanted.confirmed else ~confirmed)
    if wanted.suspect_step:
        conditions.append(_c.suspect_step == wanted.suspect_step)
    if wanted.suspected is not None:
        conditions.append(_c.suspect_step.is_not(None) if wanted.suspected else _c.suspect_step.is_(None))
    if wanted.replays is False:
        conditions.append(_c.replay_of.is_(None))
    if wanted.id_prefix:  # a range would depend on PostgreSQL's collation, and SQLite's LIKE ignores case
        conditions.append(sa.func.substr(_c.id, 1, len(wanted.id_prefix)) == wanted.id_prefix)
    return conditions


def _place_of(row: RunRow) -> str:
    return base64.urlsafe_b64encode(orjson.dumps([row.started_at, row.id])).decode()


def _position(place: str, given_as: str, source: str) -> tuple[float, str]:
    try:
        match orjson.loads(base64.urlsafe_b64decode(place)):
            case [float(time) | int(time), str(run)] if "\0" not in run:
                return float(time), run
    except ValueError:
        pass
    raise ValueError(f'"{given_as}" must be the "{source}" of an earlier page')


def _row(row: Any) -> RunRow:
    named = row.finding in ("blamed", "confirmed")
    return RunRow(
        **{name: getattr(row, name) for name in Summary.model_fields},
        blamed_step=row.suspect_step if named else None,
        blamed_agent=row.suspect_agent if named else None,
        confirmed=row.finding == "confirmed",
    )
