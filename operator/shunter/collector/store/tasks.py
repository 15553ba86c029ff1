"""Replays and attributions that people have asked for. Every method acts within one namespace."""

import os
from collections.abc import Container
from typing import Any

import sqlalchemy as sa

from shunter.collector.errors import RefusalError
from shunter.collector.store.database import Database
from shunter.collector.store.tables import tasks
from shunter.spec.errors import Code
from shunter.spec.formats.replay import ReplayRequest
from shunter.spec.formats.tasks import NewTask, Outcome, Task
from shunter.spec.formats.trajectory import Trajectory

MAX_TASKS = 1000  # of one namespace
MAX_BYTES = 32 * 1024  # of a replay that is asked for, and of its outcome
KEPT_SECONDS = 86_400
REPLAY_WAIT_SECONDS = 300  # after that nobody is waiting for it, and it must not spend by surprise

_STEP_LISTS = {"ran", "reused", "changed", "withheld", "unrecorded"}

_c = tasks.c


class TaskStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, namespace: str, run: Trajectory, new: NewTask, now: float) -> None:
        """Asking again for what still waits changes nothing."""
        replay = new.replay.model_dump_json(exclude_defaults=True).encode() if new.replay else None
        _check_size("replay", replay or b"")
        ours = _c.namespace == namespace
        same = _c.run == run.id, _c.kind == new.kind, _c.replay == replay, _waiting(now)
        async with self._database.writing() as connection:
            if await connection.scalar(sa.select(_c.id).where(ours, *same).limit(1)):
                return
            if (await connection.scalar(sa.select(sa.func.count()).where(ours)) or 0) >= MAX_TASKS:
                message = (
                    f"{MAX_TASKS} replays and attributions were asked for in this namespace within a day"
                )
                raise RefusalError(413, Code.LIMIT_EXCEEDED, message)
            place = {
                "namespace": namespace,
                "id": os.urandom(16).hex(),
                "run": run.id,
                "workflow": run.workflow,
            }
            await connection.execute(
                tasks.insert().values(**place, kind=new.kind, replay=replay, asked_at=now)
            )

    async def of_run(self, namespace: str, run: str, now: float) -> list[Task]:
        query = sa.select(tasks).where(_c.namespace == namespace, _c.run == run).order_by(_c.asked_at)
        async with self._database.reading() as connection:
            return [_read(row, now) for row in await connection.execute(query)]

    async def take_replay(self, namespace: str, workflows: Container[str], now: float) -> Task | None:
        waiting = _c.namespace == namespace, _c.kind == "replay", _waiting(now)
        async with self._database.reading() as connection:  # there is seldom one, so no lock is taken to look
            rows = (await connection.execute(sa.select(tasks).where(*waiting).order_by(_c.asked_at))).all()
        for row in (row for row in rows if row.workflow in workflows):
            async with self._database.writing() as connection:
                taking = tasks.update().where(*waiting, _c.id == row.id).values(taken_at=now)
                if (await connection.execute(taking)).rowcount:
                    return _read(row, now)
        return None

    async def finish(self, namespace: str, task: str, outcome: Outcome) -> None:
        """A large one loses its lists of steps, which the replay's own trajectory has too."""
        text = outcome.model_dump_json(exclude_defaults=True).encode()
        if len(text) > MAX_BYTES:
            text = outcome.model_dump_json(exclude_defaults=True, exclude={"replayed": _STEP_LISTS}).encode()
        _check_size("outcome", text)
        async with self._database.writing() as connection:
            await connection.execute(
                tasks.update().where(_c.namespace == namespace, _c.id == task).values(outcome=text)
            )


async def expire_tasks(database: Database, now: float) -> None:
    async with database.writing() as connection:
        await connection.execute(tasks.delete().where(_c.asked_at < now - KEPT_SECONDS))


def _check_size(what: str, text: bytes) -> None:
    if len(text) > MAX_BYTES:
        raise RefusalError(413, Code.LIMIT_EXCEEDED, f"the {what} is larger than {MAX_BYTES >> 10} KiB")


def _waiting(now: float) -> sa.ColumnElement[bool]:
    in_time = sa.or_(_c.kind != "replay", _c.asked_at > now - REPLAY_WAIT_SECONDS)
    return sa.and_(_c.taken_at.is_(None), in_time)


def _read(row: sa.Row[Any], now: float) -> Task:
    outcome = Outcome.model_validate_json(row.outcome) if row.outcome else None
    if row.kind == "replay" and row.taken_at is None and row.asked_at <= now - REPLAY_WAIT_SECONDS:
        outcome = Outcome(refusal=f"no router took it within {REPLAY_WAIT_SECONDS // 60} minutes")
    replay = ReplayRequest.model_validate_json(row.replay) if row.replay else None
    return Task.model_validate(row._asdict() | {"replay": replay, "outcome": outcome})
