"""Asks, answers and lists approvals.

An approval leaves `pending` once, under its run's lock. So an answer and a timeout cannot both be seen.
"""

import base64
from collections.abc import Sequence
from typing import Any

import orjson
import pydantic_core
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from shunter.collector.errors import RefusalError
from shunter.collector.store.database import NOW, Database
from shunter.collector.store.durable.rows import RunRow, too_large
from shunter.collector.store.tables import PENDING, approvals
from shunter.spec.errors import Code
from shunter.spec.formats.durable import (
    MAX_APPROVAL_BYTES,
    MAX_APPROVALS,
    Answer,
    Approval,
    ApprovalPage,
    ApprovalQuery,
    Question,
)

_c = approvals.c
_CLOSED = {
    "answered": "has already been answered",
    "timedOut": "has timed out",
    "withdrawn": "was withdrawn, since its run is over",
}


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def answer(self, namespace: str, run: str, step: str, answer: Answer) -> Approval:
        edited = _encoded(answer.value)
        _limit(len(edited or b""), f'the answer to "{step[:200]}"')
        async with self._database.writing() as connection:
            row = await RunRow.find(connection, namespace, run, lock=True)
            known = await settle(row)
            found = next((one for one in known if one.step == step), None)
            if found and found.status == "pending":
                said = {"status": "answered", "answered_at": row.now}
                await connection.execute(
                    approvals.update()
                    .where(row.owns(approvals), _c.step == step)
                    .values(**said, approved=answer.approved, answered_by=answer.by, edited=edited)
                )
                await row.change(settled=row.settled + 1, size=row.size + len(edited or b""), **row.woken())
                return found.model_copy(update=said | {"answer": answer})
        if found is None:
            waiting = ", ".join(f'"{one.step}"' for one in known if one.status == "pending")[:500]
            message = f'run "{run}" has not asked for approval of "{step[:200]}"'
            raise RefusalError(
                404, Code.APPROVAL_NOT_FOUND, message + (waiting and f"; it waits for {waiting}")
            )
        if found.answer == (answer.model_copy(update={"value": None}) if row.ended_at else answer):
            return found
        by = f", by {found.answer.by}" if found.answer and found.answer.by else ""
        raise RefusalError(409, Code.APPROVAL_CLOSED, f'approval "{step}" {_CLOSED[found.status]}{by}')

    async def page(self, namespace: str, wanted: ApprovalQuery) -> ApprovalPage:
        """Raises ValueError if the cursor is not from an earlier page."""
        order = _c.asked_at, _c.run, _c.number
        query = sa.select(approvals).where(
            _c.namespace == namespace, PENDING, sa.or_(_c.expires_at.is_(None), _c.expires_at > NOW)
        )
        if wanted.workflow:
            query = query.where(_c.workflow == wanted.workflow)
        if wanted.run:
            query = query.where(_c.run == wanted.run)
        if wanted.cursor:
            query = query.where(sa.tuple_(*order) > _position(wanted.cursor))
        async with self._database.reading() as connection:
            rows = (await connection.execute(query.order_by(*order).limit(wanted.limit + 1))).all()
        page = ApprovalPage(approvals=[_read(row) for row in rows[: wanted.limit]])
        if not rows[wanted.limit :]:
            return page
        last = rows[wanted.limit - 1]
        cursor = base64.urlsafe_b64encode(orjson.dumps([last.asked_at, last.run, last.number]))
        return page.model_copy(update={"next": cursor.decode()})


async def ask(run: RunRow, questions: Sequence[Question]) -> tuple[int, int]:
    """Returns how many approvals the run now has, and the bytes that were added."""
    known = set(await run.connection.scalars(sa.select(_c.step).where(run.owns(approvals))))
    rows, added = list[dict[str, Any]](), 0
    for question in questions:
        if question.step in known:
            continue
        known.add(question.step)
        prompt, proposed, timeout = (
            question.prompt.encode(),
            _encoded(question.value),
            question.timeout_seconds,
        )
        size = len(prompt) + len(proposed or b"")
        _limit(size, f'the question of "{question.step}"')
        added += size
        rows.append(
            {"namespace": run.namespace, "run": run.id, "workflow": run.workflow, "number": len(known)}
            | {"step": question.step, "prompt": prompt, "proposed": proposed, "asked_at": run.now}
            | {"status": "withdrawn" if run.cancel_asked else "pending"}
            | {"expires_at": None if timeout is None else run.now + timeout}
        )
    if len(known) > MAX_APPROVALS:
        raise too_large(f"a run may ask for at most {MAX_APPROVALS} approvals")
    if rows:
        await run.connection.execute(approvals.insert(), rows)
    return len(known), added


async def of_run(run: RunRow) -> list[Approval]:
    if not run.asked:
        return []
    rows = await run.connection.execute(sa.select(approvals).where(run.owns(approvals)).order_by(_c.number))
    return [_read(row) for row in rows]


def is_overdue(approval: Approval, now: float) -> bool:
    return approval.status == "pending" and approval.expires_at is not None and approval.expires_at <= now


async def overdue_among(connection: AsyncConnection, namespace: str, runs: Sequence[str]) -> set[str]:
    """Those of the runs that have an approval which is overdue."""
    if not runs:
        return set()
    overdue = _c.namespace == namespace, _c.run.in_(runs), PENDING, _c.expires_at <= NOW
    return set(await connection.scalars(sa.select(_c.run).where(*overdue)))


async def settle(run: RunRow) -> list[Approval]:
    """A locked run's approvals, after those that are overdue have timed out."""
    known = await of_run(run)
    if not (overdue := sum(is_overdue(one, run.now) for one in known)):
        return known
    await run.connection.execute(
        approvals.update()
        .where(run.owns(approvals), PENDING, _c.expires_at <= run.now)
        .values(status="timedOut")
    )
    await run.change(settled=run.settled + overdue, **run.woken())
    return await of_run(run)


async def withdraw(run: RunRow, *, erase: bool) -> None:
    if not run.asked:
        return
    its = approvals.update().where(run.owns(approvals))
    await run.connection.execute(its.where(PENDING).values(status="withdrawn"))
    if erase:
        await run.connection.execute(its.values(prompt=None, proposed=None, edited=None))


def _limit(size: int, what: str) -> None:
    if size > MAX_APPROVAL_BYTES:
        raise too_large(f"{what} is larger than {MAX_APPROVAL_BYTES >> 10} KiB")


def _encoded(value: Any) -> bytes | None:
    return None if value is None else pydantic_core.to_json(value)


def _decoded(text: bytes | None) -> Any:
    return pydantic_core.from_json(text) if text else None


def _read(row: sa.Row[Any]) -> Approval:
    answered = row.status == "answered"
    return Approval(
        run=row.run,
        workflow=row.workflow,
        step=row.step,
        status=row.status,
        prompt=(row.prompt or b"").decode(),
        value=_decoded(row.proposed),
        asked_at=row.asked_at,
        expires_at=row.expires_at,
        answered_at=row.answered_at,
        answer=Answer(approved=row.approved, value=_decoded(row.edited), by=row.answered_by)
        if answered
        else None,
    )


def _position(cursor: str) -> tuple[float, str, int]:
    try:
        match orjson.loads(base64.urlsafe_b64decode(cursor)):
            case [float(time) | int(time), str(run), int(number)] if "\0" not in run and 0 <= number < 2**31:
                return float(time), run, number
    except ValueError:
        pass
    raise ValueError('"cursor" must be the "next" of an earlier page')
