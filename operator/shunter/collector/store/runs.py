"""Stores runs, and what is said of them. Every method acts within one namespace."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from shunter.collector.store import parts
from shunter.collector.store.bundles import keep_bundles
from shunter.collector.store.database import Database
from shunter.collector.store.run_sums import Changes
from shunter.collector.store.tables import OPEN, runs, tasks
from shunter.spec.formats.trajectory import (
    Attribution,
    BundleRow,
    Content,
    Feedback,
    Lease,
    LeaseRequest,
    Step,
    Trajectory,
)

DELETED = "deleted"
ROW_BYTES = 512  # about what a run takes besides its document, indexes included

_EMPTIED = "document parts feedback attribution failure finding suspect_step suspect_agent"
_TOMBSTONE = dict.fromkeys(_EMPTIED.split()) | {"status": DELETED, "size": ROW_BYTES}


class _BareStep(Step):
    content: Content | None = None  # type: ignore[assignment]


class _BareRun(Trajectory):
    """Less the values in its content. Any JSON is right there, and building them would hold the GIL."""

    steps: list[_BareStep]  # type: ignore[assignment]
    content: Content | None = None  # type: ignore[assignment]


class Arrival(NamedTuple):
    """A parsed run is many times the size of its text, so it is held only if it may have to be merged."""

    row: dict[str, Any]
    retention_seconds: float | None
    going_on: Trajectory | None

    @classmethod
    def of(cls, text: bytes) -> "Arrival":
        """Raises ValidationError."""
        run = _as_arrived(_BareRun, text)
        going_on = _as_arrived(Trajectory, text) if run.by_application or run.sequence > 1 else None
        return cls(_columns(run, text) | {"id": run.id}, run.retention_seconds, going_on)


def _as_arrived(model: type[Trajectory], text: bytes) -> Trajectory:
    """Less feedback and attribution, which have routes of their own."""
    run = model.model_validate_json(text).judged(None)
    return run.model_copy(update={"attribution": None}) if run.attribution else run


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(
        self,
        namespace: str,
        arrivals: Sequence[Arrival],
        releases: Sequence[tuple[BundleRow, bytes]],
        now: float,
    ) -> list[str]:
        """Returns the revisions whose bundles are missing."""
        arrivals = sorted(arrivals, key=lambda arrival: arrival.row["id"])  # replicas then lock in one order
        rows = [
            row | {"namespace": namespace, "received_at": now, "expires_at": retention and now + retention}
            for row, retention, _ in arrivals
        ]
        going_on = [(run, row["document"]) for row, _, run in arrivals if run]
        async with self._database.writing() as connection:
            missing = await keep_bundles(
                self._database,
                connection,
                namespace,
                releases,
                {arrival.row["revision"] for arrival in arrivals},
                now,
            )
            await _tie_replays(connection, namespace, [row for row in rows if row["replay_of"]])
            changes = Changes()
            if rows:
                inserting = self._database.insert(runs).on_conflict_do_nothing().returning(runs.c.id)
                new = set(await connection.scalars(inserting, rows))
                for row in rows:
                    if row["id"] in new:  # and of two in one batch, only the first was stored
                        new.remove(row["id"])
                        changes.count(row)
            for at in range(0, len(going_on), 500):
                await self._continue(connection, namespace, going_on[at : at + 500], now, changes)
            await changes.store(connection, namespace)
        return missing

    async def get(self, namespace: str, run: str) -> Trajectory | None:
        async with self._database.reading() as connection:
            row = (await connection.execute(sa.select(runs).where(_the(namespace, run)))).first()
        return _read(row) if row else None

    async def give_feedback(self, namespace: str, run: str, feedback: Feedback) -> Trajectory | None:
        """An attribution that rested on other feedback is withdrawn, so that the run is looked at again."""

        def change(before: Trajectory) -> tuple[Trajectory, dict[str, Any]]:
            after = before.judged(feedback if before.content else Feedback(ok=feedback.ok))
            if after.fails_as(before):
                return after, {}
            return after.model_copy(update={"attribution": None}), {"leases": 0, "leased_until": 0}

        return await self._change(namespace, run, change)

    async def attribute(self, namespace: str, run: str, attribution: Attribution) -> Trajectory | None:
        return await self._change(
            namespace,
            run,
            lambda before: (before.model_copy(update={"attribution": attribution}), {"leased_until": 0}),
        )

    async def delete(self, namespace: str, run: str) -> bool:
        """Its replays go too, since they hold copies of its content."""
        c, gone = runs.c, list[str]()
        emptying = runs.update().where(c.namespace == namespace, c.status != DELETED).returning(c.id)
        emptying = emptying.values(_TOMBSTONE)
        async with self._database.writing() as connection:
            gone += await connection.scalars(emptying.where(c.id == run))
            for original in gone:  # it grows
                gone += await connection.scalars(emptying.where(c.replay_of == original))
        return bool(gone)

    async def lease(self, namespace: str, asked: LeaseRequest, now: float) -> list[Lease]:
        """Runs that a person has asked about come first, however often they were tried."""
        c = runs.c
        free = (
            sa.select(c.id, c.workflow, c.leases)
            .where(c.namespace == namespace, OPEN, c.leased_until <= now)
            .where(sa.true() if asked.workflow is None else c.workflow == asked.workflow)
            .order_by(c.started_at)
            .limit(asked.limit)
            .with_for_update(skip_locked=True)
        )
        until, t = now + asked.seconds, tasks.c
        waiting = t.namespace == namespace, t.kind == "attribution", t.taken_at.is_(None)
        async with self._database.writing() as connection:
            rows: Sequence[Any] = ()
            if wanted := list(await connection.scalars(sa.select(t.run).where(*waiting))):
                rows = (await connection.execute(free.where(c.id.in_(wanted)))).all()
                taken = t.run.in_([row.id for row in rows])
                await connection.execute(tasks.update().where(*waiting, taken).values(taken_at=now))
            if not rows and not asked.only_asked:
                rows = (await connection.execute(free.where(c.leases < asked.max_attempts))).all()
            if rows:
                await connection.execute(
                    runs.update()
                    .where(c.namespace == namespace, c.id.in_([row.id for row in rows]))
                    .values(leases=c.leases + 1, leased_until=until)
                )
        return [
            Lease(run=row.id, workflow=row.workflow, attempt=row.leases + 1, expires_at=until) for row in rows
        ]

    async def _change(
        self, namespace: str, run: str, change: Callable[[Trajectory], tuple[Trajectory, dict[str, Any]]]
    ) -> Trajectory | None:
        async with self._database.writing() as connection:
            found = await connection.execute(sa.select(runs).where(_the(namespace, run)).with_for_update())
            if (row := found.first()) is None:
                return None
            after, more = change(_read(row))
            said = {
                name: value and value.model_dump_json(exclude_defaults=True).encode()
                for name, value in (("feedback", after.feedback), ("attribution", after.attribution))
            }
            size = ROW_BYTES + sum(len(text or b"") for text in (row.document, row.parts, *said.values()))
            await connection.execute(
                runs.update()
                .where(_the(namespace, run))
                .values(_standing(after) | said | more | {"size": size})
            )
            if after.attribution or not after.failure:  # no job will take it now
                t = tasks.c
                done = t.namespace == namespace, t.run == run, t.kind == "attribution"
                await connection.execute(tasks.delete().where(*done))
            (changes := Changes()).replace(row._asdict(), _standing(after))
            await changes.store(connection, namespace)
        return after

    async def _continue(
        self,
        connection: AsyncConnection,
        namespace: str,
        arrivals: Sequence[tuple[Trajectory, bytes]],
        now: float,
        changes: Changes,
    ) -> None:
        c = runs.c
        wanted = c.namespace == namespace, c.id.in_({run.id for run, _ in arrivals}), c.status != DELETED
        rows = await connection.execute(sa.select(runs).where(*wanted).order_by(c.id).with_for_update())
        for row in rows.all():
            news = [run for run, text in arrivals if run.id == row.id and text != row.document]
            if not news:
                continue
            known = held = [
                Trajectory.model_validate_json(line) for line in (row.parts or row.document).split(b"\n")
            ]
            for run in news:
                known = parts.updated(known, run) or known
            if known is held:
                continue
            whole, before = parts.joined(known) if known[1:] else known[0], _read(row)
            several = b"\n".join(map(_text, known)) if known[1:] else None
            after = whole.judged(before.feedback)
            if after.fails_as(before):
                values = _columns(after.model_copy(update={"attribution": before.attribution}), _text(whole))
            else:  # such as when the application has tried a failed step again
                values = _columns(after, _text(whole)) | {"attribution": None, "leases": 0, "leased_until": 0}
            # Its parts may differ in their retention, and the soonest holds.
            ends = [row.expires_at, *(run.retention_seconds and now + run.retention_seconds for run in news)]
            values["expires_at"] = min(filter(None, ends), default=None)
            values.update(parts=several, size=values["size"] + len(several or b""))
            await connection.execute(runs.update().where(_the(namespace, row.id)).values(values))
            changes.replace(row._asdict(), values)


async def _tie_replays(connection: AsyncConnection, namespace: str, rows: list[dict[str, Any]]) -> None:
    """A replay holds a copy of its run's content, so it goes when the run does, even if that was before."""
    c = runs.c
    for row in rows:
        query = sa.select(c.status, c.received_at, c.expires_at).with_for_update(read=True)
        found = await connection.execute(query.where(c.namespace == namespace, c.id == row["replay_of"]))
        if original := found.first():
            row.update(received_at=original.received_at, expires_at=original.expires_at)
            if original.status == DELETED:
                row.update({name: value for name, value in _TOMBSTONE.items() if name in row})


def _the(namespace: str, run: str) -> sa.ColumnElement[bool]:
    return sa.and_(runs.c.namespace == namespace, runs.c.id == run, runs.c.status != DELETED)


def _text(run: Trajectory) -> bytes:
    return run.model_dump_json(exclude_defaults=True).encode()


def _read(row: sa.Row[Any]) -> Trajectory:
    feedback = Feedback.model_validate_json(row.feedback) if row.feedback else None
    attribution = Attribution.model_validate_json(row.attribution) if row.attribution else None
    run = Trajectory.model_validate_json(row.document).judged(feedback)
    return run.model_copy(update={"attribution": attribution})


def _columns(run: Trajectory, text: bytes) -> dict[str, Any]:
    return _standing(run) | {
        "workflow": run.workflow,
        "revision": run.revision,
        "status": run.status,
        "started_at": run.started_at,
        "seconds": run.seconds,
        "cost": run.cost,
        "tier": run.tier,
        "error_code": run.error_code,
        "replay_of": run.replay_of,
        "size": ROW_BYTES + len(text),
        "document": text,
    }


def _standing(run: Trajectory) -> dict[str, Any]:
    """The columns that feedback and attribution decide. A replay is an experiment, and no failure."""
    found, finding, step, agent = run.attribution, None, None, None
    if found and found.step and not found.abstained:
        finding, step, agent = "confirmed" if found.confirmed else "blamed", found.step, found.agent
    else:
        finding = "abstained" if found else None
        if run.failure == "error":
            step, agent = next(((s.name, s.agent) for s in run.steps if s.status == "failed"), (None, None))
    failure = None if run.replay_of else run.failure
    return {"failure": failure, "finding": finding, "suspect_step": step, "suspect_agent": agent}
