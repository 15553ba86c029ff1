"""A run's calls to tools and questions to people, whether a step makes them or a model does."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from shunter.engine.approvals import decision
from shunter.engine.context import RunContext
from shunter.engine.ports import McpCall, ToolCall
from shunter.engine.record import StepRecord
from shunter.engine.tool_step import accepted, outgoing
from shunter.models.retry import RetryPolicy, with_retries
from shunter.runtime.fairness import off_loop
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.runs import IDEMPOTENCY_HEADER
from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import Scope, TemplateError
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.tools import Asking, Effect, Http, Mcp


async def call_once(
    context: RunContext,
    step: Step,
    record: StepRecord,
    parts: Mapping[str, Any],
    tool: Http | Mcp,
    scope: Scope,
) -> Any:
    """A call within a step, which a durable run remembers by the present place."""
    call, checkpoints = (
        partial(call_tool, context, step, parts, tool, scope, record),
        context.checkpoints,
    )
    return await (checkpoints.once(record, call, tool.effect) if checkpoints else call())


async def ask_person(
    context: RunContext,
    step: Step,
    record: StepRecord,
    asking: Asking,
    parts: Mapping[str, Any],
    scope: Scope,
    value: Any,
    schema: Schema | None,
) -> dict[str, Any]:
    notify = partial(call_once, context, step, record)
    return await decision(context.checkpoints, asking, parts, scope, value, schema, notify)


async def call_tool(
    context: RunContext,
    step: Step,
    parts: Mapping[str, Any],
    tool: Http | Mcp,
    scope: Scope,
    record: StepRecord,
) -> Any:
    call, tools = (
        await off_loop(outgoing, parts, tool, scope, like=(step.name, outgoing)),
        context.ports.tools,
    )
    if context.checkpoints and call.effect is not Effect.READ:
        call = _with_key(call, context.checkpoints.idempotency_key())
    record.note_call(call)
    effect = int(call.effect is Effect.WRITE)

    async def attempt() -> Any:
        context.before_sending()
        record.attempts += 1
        record.acting += effect
        record.effects += effect
        try:
            response = await (tools.use(call) if isinstance(call, McpCall) else tools.call(call))
            return await off_loop(accepted, parts, response, scope) if parts.get("rejectedWhen") else response
        except RunError as error:
            record.effects -= effect * error.had_no_effect
            raise
        except TemplateError as error:  # the call was made, so no model may take this for its own slip
            raise RunError(Code.TEMPLATE_FAILED, f"the tool answered, but rejectedWhen {error}") from None
        finally:
            record.acting -= effect

    def unsafe(error: RunError) -> bool:
        return bool(effect) and not error.had_no_effect

    return await with_retries(RetryPolicy.of(step, context.deadline), attempt, unsafe)


def _with_key(call: ToolCall | McpCall, key: str) -> ToolCall | McpCall:
    """The workflow's own key, if it sets one, is kept."""
    if isinstance(call, McpCall):
        return replace(call, idempotency_key=key)
    if any(name.lower() == IDEMPOTENCY_HEADER.lower() for name in call.headers):
        return call
    return replace(call, headers={**call.headers, IDEMPOTENCY_HEADER: key})
