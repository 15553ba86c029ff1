"""A tool loop within a run: its turns go by the plan, and a durable run remembers each turn and call."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from shunter.engine.audit import answering, draw
from shunter.engine.checkpoints import place, turn_from_json, turn_to_json, within
from shunter.engine.context import RunContext
from shunter.engine.journal import Waiting
from shunter.engine.planned_step import PlannedStep
from shunter.engine.prompt import Answer, Turn
from shunter.engine.record import StepRecord
from shunter.engine.tool_calls import ask_person, call_once
from shunter.engine.tool_loop import converse
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.spec.graph.graph import Node, ToolNode
from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import Scope

T = TypeVar("T")

_ANY_ARGUMENTS = Schema({"type": "object"})


async def talk(
    context: RunContext,
    planned: PlannedStep,
    node: Node,
    scope: Scope,
    record: StepRecord,
    history: list[Turn],
) -> Answer:
    ports, caller, checkpoints = context.ports, planned.caller, context.checkpoints
    counts = Counter[str]()
    messages: Any = None  # its own last, since a loop's items share the record

    def next_of(kind: str) -> str:
        counts[kind] += 1
        return f"{kind}-{counts[kind] - 1}"

    async def consult(backend: str, request: ModelRequest, read: Callable[[Completion], T]) -> T:
        nonlocal messages
        record.note_messages(messages := request.body["messages"])
        if checkpoints is None:
            return await ask(backend, request, read)

        async def turn() -> dict[str, Any]:
            _, reply = await ask(backend, request, lambda reply: (read(reply), reply))
            return turn_to_json(backend, reply)

        # A turn that fails is not counted, since another backend may yet take it.
        with within(f"turn-{counts['turn']}"):
            said = await checkpoints.once(record, turn, keep_errors=False)
        counts["turn"] += 1
        caller.committed = True  # later turns are found after this one
        return read(turn_from_json(said))

    async def ask(backend: str, request: ModelRequest, read: Callable[[Completion], T]) -> T:
        if not (context.loaded.promises and (sample := draw(context, node, scope, request))):
            return await planned.consult(backend, request, read)
        with answering(context, sample, record):
            value, reply = await planned.consult(backend, request, lambda reply: (read(reply), reply))
            sample.backend, sample.reply = backend, reply
        return value

    async def invoke(tool: ToolNode, scope: Scope) -> Any:
        caller.committed = True
        with within(next_of("call")) as here, ports.spans.tool(tool.tool.name):
            record.tool_calls += (is_new := not (checkpoints and checkpoints.journal.known.get(here)))
            try:
                return await call_once(context, node.step, record, tool.parts, tool.tool.call, scope)
            except Waiting:  # it is counted when it is made
                record.tool_calls -= is_new
                raise

    async def approve(tool: ToolNode, scope: Scope) -> dict[str, Any]:
        asking, parts, arguments = tool.tool.approval, tool.parts["approval"], scope.local["arguments"]
        assert asking is not None
        schema = tool.parameters or _ANY_ARGUMENTS
        with within(next_of("approval")):
            return await ask_person(context, node.step, record, asking, parts, scope, arguments, schema)

    answer = await caller.failing_over(
        lambda: converse(
            node,
            scope,
            context.loaded.graph.tools,
            planned.selector.pick.backend,
            consult=consult,
            invoke=invoke,
            approve=approve,
            describe=lambda call: planned.aside(lambda: ports.tools.describe(call)),
            history=history,
        )
    )
    if checkpoints and checkpoints.journal.captures:
        checkpoints.journal.put({f"messages {place.get()}": messages})
    return answer
