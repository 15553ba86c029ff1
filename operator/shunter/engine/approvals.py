"""Asks a person, as a step or before a model's call to a tool. Only a durable run can wait for the answer."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from shunter.engine.checkpoints import Checkpoints, place, within
from shunter.engine.journal import Waiting
from shunter.runtime.fairness import off_loop
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.durable import MAX_APPROVAL_BYTES, Question
from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import Scope, TemplateError
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.tools import Asking, Http

Notify = Callable[[Mapping[str, Any], Http, Scope], Awaitable[Any]]


def terms_key(approval: str) -> str:
    """In the journal: whether an answer may edit the value, and the schema that it must then meet."""
    return f"asked {approval}"


async def decision(
    checkpoints: Checkpoints | None,
    asking: Asking,
    parts: Mapping[str, Any],
    scope: Scope,
    value: Any,
    schema: Schema | None,
    notify: Notify,
) -> dict[str, Any]:
    """Raises Waiting until there is one. The approval is named after the present place."""
    if checkpoints is None:
        message = (
            "it needs a person's approval, which only a router that has a collector can wait for; "
            'use shunter serve, or supply an approval step\'s output in "given"'
        )
        raise RunError(Code.APPROVAL_REQUIRED, message, had_no_effect=True)
    journal, name = checkpoints.journal, place.get()
    if (known := journal.approvals.get(name)) and known.status in ("answered", "timedOut"):
        answer = known.answer
        return {
            "approved": bool(answer and answer.approved),
            "value": value if answer is None or answer.value is None else answer.value,
            "by": answer and answer.by,
            "timedOut": answer is None,
        }
    prompt = await off_loop(parts["prompt"].text, scope)
    if terms_key(name) not in journal.known:
        if len(await off_loop(data.dumps, [name, prompt, value])) > MAX_APPROVAL_BYTES - 1024:
            limit = f"{(MAX_APPROVAL_BYTES >> 10) - 1} KiB"
            raise RunError(Code.LIMIT_EXCEEDED, f"its approval's prompt and value are larger than {limit}")
        await journal.stored()  # nobody is asked for a run that is being cancelled
        question = Question(step=name, prompt=prompt, value=value, timeout_seconds=seconds(asking.timeout))
        terms = {"editable": value is not None or schema is not None, "schema": schema and schema.document}
        journal.ask(question, {terms_key(name): terms}, ("approval", {"step": name, "status": "pending"}))
    if asking.notify:
        told = scope.plus(approval={"run": journal.run, "step": name, "prompt": prompt, "value": value})
        with within("notify-0"):
            await _notified(notify(parts["notify"], asking.notify, told))
    raise Waiting


async def _notified(sending: Awaitable[Any]) -> None:
    try:
        await sending
    except TemplateError as error:  # the question is open, so no model may be told to go on without it
        raise RunError(Code.TEMPLATE_FAILED, f"its notifying call {error}") from None
    except RunError as error:
        if error.code is Code.OUTCOME_UNKNOWN:  # the question stands, and is listed
            return
        # As `tool_rejected`, it would be taken for a model's slip.
        code = Code.TOOL_FAILED if error.code is Code.TOOL_REJECTED else error.code
        raise RunError(code, f"its notifying call failed: {error}") from None
