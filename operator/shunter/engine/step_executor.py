"""Carries out one step that cannot be settled at once: its loop, its cache, and its call."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any, TypeVar

from shunter.engine.audit import answering, draw, hold_to_reference
from shunter.engine.cache import AnswerCache
from shunter.engine.context import RunContext
from shunter.engine.loops import for_each, repeat
from shunter.engine.model_step import model_request
from shunter.engine.planned_step import PlannedStep
from shunter.engine.ports import McpCall
from shunter.engine.prompt import Answer, Turn, follow_up
from shunter.engine.record import StepRecord
from shunter.engine.tool_loop import converse
from shunter.engine.tool_step import accepted, outgoing
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.models.retry import RetryPolicy, with_retries
from shunter.runtime.fairness import off_loop
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node, ToolNode
from shunter.spec.graph.templates import Scope, TemplateError, as_text, evaluate, templates_in
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.tools import Effect, Http, Mcp

T = TypeVar("T")


@dataclass(slots=True)
class StepExecutor:
    context: RunContext
    _keys: dict[str, list[bytes]] = field(default_factory=dict)  # of each step's answers in the cache
    _digests: dict[int, tuple[Any, str]] = field(
        default_factory=dict
    )  # by id, with the value to keep it alive

    def history(self, node: Node, scope: Scope) -> list[Turn]:
        """What a step that is being repaired said to this question, and why it was rejected."""
        if node.step.name not in self.context.rejections:
            return []
        said, complaint = self.context.rejections[node.step.name]
        if node.step.for_each:
            if (index := scope.local["index"]) >= len(said):  # the repair has changed its list too
                return []
            said = said[index]
        return follow_up(as_text(said), complaint)

    def disown(self, step: str) -> None:
        """No later run is to be served what the step said."""
        for key in self._keys.pop(step, ()):
            self.context.loaded.cache.drop(key)

    async def perform(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        step, clock = node.step, self.context.elapsed
        started = clock()
        if record.began is None:
            record.began = started

        async def once(scope: Scope) -> Any:
            self.context.stop_if_over()
            return await (self._cached if step.cache else self._once)(node, scope, record)

        try:
            with self.context.ports.spans.step(step, record):
                if step.for_each:
                    return await for_each(node, step.for_each, scope, record, once)
                return await (repeat(node, step.repeat, scope, record, once) if step.repeat else once(scope))
        finally:
            record.seconds += clock() - started

    async def call_tool(
        self, step: Step, parts: Mapping[str, Any], tool: Http | Mcp, scope: Scope, record: StepRecord
    ) -> Any:
        call, tools = (
            await off_loop(outgoing, parts, tool, scope, like=(step.name, outgoing)),
            self.context.ports.tools,
        )
        record.call, effect = call, int(call.effect is Effect.WRITE)

        async def attempt() -> Any:
            self.context.stop_if_over()
            record.attempts += 1
            record.acting += effect
            record.effects += effect
            try:
                response = await (tools.use(call) if isinstance(call, McpCall) else tools.call(call))
                return (
                    await off_loop(accepted, parts, response, scope)
                    if parts.get("rejectedWhen")
                    else response
                )
            except RunError as error:
                record.effects -= effect * error.had_no_effect
                raise
            except TemplateError as error:  # the call was made, so no model may take this for its own slip
                raise RunError(Code.TEMPLATE_FAILED, f"the tool answered, but rejectedWhen {error}") from None
            finally:
                record.acting -= effect

        def unsafe(error: RunError) -> bool:
            return bool(effect) and not error.had_no_effect

        return await with_retries(RetryPolicy.of(step, self.context.deadline), attempt, unsafe)

    async def _once(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        step = node.step
        if step.llm:
            context = self.context
            if step.llm.promise:
                hold_to_reference(context, node)
            planned = PlannedStep(
                context, node, record, context.selector_of(step.name).choose(step.name, context.clock())
            )
            history = self.history(node, scope)
            if step.llm.tools:
                answer = await self._converse(planned, node, scope, record, history)
            elif step.llm.promise and not history and (sample := draw(context, node, scope, None)):
                with answering(context, sample, record):
                    answer = await planned.answer(scope)
                    sample.backend = answer.backend
                    sample.reply = Completion(answer.text, truncated=answer.truncated)
            else:
                answer = await planned.answer(scope, history)
            pick = planned.selector.pick
            record.backend, record.verifier = pick.backend, pick.verifier  # a loop's items share the record
            record.answered_by = answer.backend
            record.truncated |= answer.truncated
            return answer.value
        if step.call:
            response = await self.call_tool(step, node.parts, step.call, _told(node, scope), record)
            return await off_loop(checked, node, response) if node.schema else response
        return await off_loop(lambda: checked(node, evaluate(node.parts["value"], scope)), like=step.name)

    async def _converse(
        self, planned: PlannedStep, node: Node, scope: Scope, record: StepRecord, history: list[Turn]
    ) -> Answer:
        ports, caller = self.context.ports, planned.caller

        async def consult(backend: str, request: ModelRequest, read: Callable[[Completion], T]) -> T:
            record.messages, context = request.body["messages"], self.context
            if not (context.loaded.promises and (sample := draw(context, node, scope, request))):
                return await caller.call(backend, request, read)
            with answering(context, sample, record):
                value, reply = await caller.call(backend, request, lambda reply: (read(reply), reply))
                sample.backend, sample.reply = backend, reply
            return value

        async def invoke(tool: ToolNode, scope: Scope) -> Any:
            caller.committed = True
            record.tool_calls += 1
            with ports.spans.tool(tool.tool.name):
                return await self.call_tool(node.step, tool.parts, tool.tool.call, scope, record)

        return await caller.failing_over(
            lambda: converse(
                node,
                scope,
                self.context.loaded.graph.tools,
                planned.selector.pick.backend,
                consult=consult,
                invoke=invoke,
                describe=lambda call: planned.aside(lambda: ports.tools.describe(call)),
                history=history,
            )
        )

    async def _cached(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        """Only an answer from the preferred option is kept, and it serves only plans that prefer the same."""
        step, cache, clock = node.step, self.context.loaded.cache, asyncio.get_running_loop().time
        assert step.cache is not None
        normal = self.context.selector_of(step.name).plan_set.normal[step.name] if step.llm else None
        key = await off_loop(self._key_of, node, scope, normal and normal.key, like=(step.name, "key"))
        self._keys.setdefault(step.name, []).append(key)
        if step.name in self.context.rejections:
            return await self._once(node, scope, record)
        if hit := cache.get(key, clock()):
            record.cache_hits += 1
            if step.llm:
                self.context.selector_of(step.name).reused(step.name)
            return hit[0]
        output = await self._once(node, scope, record)
        used = record.backend if record.verifier in (None, "none") else f"{record.backend}+{record.verifier}"
        own = normal and normal.taken_by(self.context.state.record.id, step.name).key
        if used == own and record.verdict != "unverified" and not record.truncated:
            cache.put(key, await off_loop(data.dumps, output), clock() + seconds(step.cache.ttl))
        return output

    def _key_of(self, node: Node, scope: Scope, preferred: str | None) -> bytes:
        step, state = node.step, self.context.state
        if step.llm:
            language = state.record.request_language.tag if "language" in step.llm.verifiers else None
            asked: Any = model_request(node, step.llm, scope), language
        else:
            assert step.call is not None
            asked = repr(astuple(outgoing(node.parts, step.call, _told(node, scope))))
        return self.context.loaded.cache.key(
            state.tenant, step.name, preferred, asked, self._judged_by(node, scope)
        )

    def _judged_by(self, node: Node, scope: Scope) -> list[Any]:
        """What the tests of an answer read besides the answer. It may fail with other values."""

        def digest(value: Any) -> str:
            """Each item of a loop reads the same steps and inputs, which are hashed once."""
            if id(value) not in self._digests:
                self._digests[id(value)] = value, AnswerCache.key(value).hex()
            return self._digests[id(value)][1]

        return [
            (
                [digest(scope.steps[name]) for name in test.steps],
                [digest(scope.inputs.get(name)) for name in test.inputs],
                [value for name, value in scope.local.items() if name in test.code],
            )
            for test in templates_in(
                [node.parts.get(part) for part in ("expression", "check", "rejectedWhen")]
            )
        ]


def checked(node: Node, output: Any) -> Any:
    if node.schema and (violation := node.schema.violation(output)):
        raise RunError(Code.INVALID_OUTPUT, f"its output breaks outputSchema: {violation}")
    return output


def _told(node: Node, scope: Scope) -> Scope:
    return scope.plus(fields=None if node.fields is None else list(node.fields))
