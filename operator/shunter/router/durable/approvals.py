"""The routes that list approvals and answer them."""

import asyncio
from typing import Any

from aiohttp import web
from pydantic import ValidationError

from shunter.engine.approvals import terms_key
from shunter.router.durable.following import UNCACHED, find
from shunter.router.durable.holder import Holder
from shunter.router.durable.journal import read_journal
from shunter.router.recording.sums import current_caller
from shunter.router.replies import json_reply
from shunter.router.requests import read_json
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.durable import (
    ApprovalQuery,
    StepAnswer,
)
from shunter.spec.graph.schemas import Schema
from shunter.spec.kinds.problems import suggestion

MAX_BY = 128


async def answer(holder: Holder, request: web.Request) -> web.Response:
    said, stored = (
        _parse_answer(request.match_info["step"], await read_json(request)),
        await find(holder.store, request.match_info["id"]),
    )
    asked = {one.step: one for one in stored.approvals}
    if said.step not in asked:
        pending = [step for step, one in asked.items() if one.status == "pending"]
        hint = f"; it waits for {', '.join(pending[:20])}" if pending else "; it waits for none"
        raise RunError(Code.APPROVAL_NOT_FOUND, f'the run has not asked for "{said.step[:200]}"{hint}')
    if said.value is not None and asked[said.step].status == "pending":
        terms = (await read_journal(holder.store, stored.id))[0].get(terms_key(said.step))
        if terms and not terms["editable"]:
            raise _invalid('this approval proposes no value, so its answer cannot have "value"')
        if terms and terms["schema"] and (violation := Schema(terms["schema"]).violation(said.value)):
            raise _invalid(f'"value" breaks its schema: {violation}')
    approval = await holder.store.answer(stored.id, said)
    await asyncio.shield(holder.hurry(stored.id))
    return json_reply(approval.model_dump(exclude_none=True))


def _parse_answer(step: str, body: Any) -> StepAnswer:
    """On a shared router, `by` begins with the name of the caller's key, which no body can change."""
    if not isinstance(body, dict) or not isinstance(body.get("approved"), bool):
        raise _invalid('the body must say yes or no, as in {"approved": true}')
    for name in body.keys() - (known := ("approved", "value", "by")):
        raise _invalid(f'the body has an unknown field "{name[:100]}"{suggestion(name[:100], known)}')
    by = body.get("by")
    if by is not None and not (isinstance(by, str) and 0 < len(by) <= MAX_BY and by.isprintable()):
        raise _invalid(f'"by" must be a name of at most {MAX_BY} characters')
    by = "/".join(filter(None, (current_caller.get()[:100], by))) or None
    try:
        return StepAnswer(step=step, approved=body["approved"], value=body.get("value"), by=by)
    except ValidationError:
        raise RunError(Code.APPROVAL_NOT_FOUND, "no approval has such a name") from None


async def list_open(holder: Holder, request: web.Request) -> web.Response:
    for name in request.query.keys() - ApprovalQuery.model_fields.keys():
        raise _invalid(
            f'there is no parameter "{name[:100]}"{suggestion(name[:100], ApprovalQuery.model_fields)}'
        )
    try:
        query = ApprovalQuery.model_validate(dict(request.query))
    except ValidationError as error:
        first = error.errors()[0]
        raise _invalid(f'parameter "{first["loc"][0]}": {first["msg"]}') from None
    page = await holder.store.approvals(query)
    return json_reply(page.model_dump(exclude_none=True), headers=UNCACHED)


def _invalid(message: str) -> RunError:
    return RunError(Code.INVALID_REQUEST, message)
