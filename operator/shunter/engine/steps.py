"""Carries out one step that cannot be settled at once: its loop, its cache, and its call."""

import asyncio
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from typing import Any

from shunter.engine.asking import Asking
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.loops import for_each, repeat
from shunter.engine.model_step import model_request
from shunter.engine.plan_selector import PlanSelector
from shunter.engine.ports import McpCall, Ports
from shunter.engine.prompt import Turn, follow_up
from shunter.engine.record import StepRecord
from shunter.engine.retry import with_retries
from shunter.engine.tokens import TokenTap
from shunter.engine.tool_step import accepted, outgoing
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope, TemplateError, as_text, evaluate, templates_in
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.tools import Effect, Http, Mcp


@dataclass(slots=True)
class RunContext:
    """What the steps of one run share."""

    loaded: LoadedWorkflow
    ports: Ports
    selector: PlanSelector
    tenant: str | None = None
    language: str | None = None  # the request's, declared or detected
    spent: float = 0.0
    stopped: bool = False  # the run has ended, so nothing more may be sent
    rejections: dict[str, tuple[Any, str]] = field(default_factory=dict)  # a step's output, and the complaint
    selectors: dict[str, PlanSelector] = field(default_factory=dict)  # of steps that were added
    taps: dict[str, TokenTap] = field(default_factory=dict)  # of steps whose tokens someone is reading
    _keys: dict[str, list[bytes]] = field(default_factory=dict)  # of each step's answers in the cache

    def selector_of(self, step: str) -> PlanSelector:
        return self.selectors.get(step, self.selector)

    def may_escalate(self) -> bool:
        limit = self.loaded.bundle.workflow.objective.max_cost
        return not limit or self.spent < limit

    def history(self, node: Node, scope: Scope) -> list[Turn]:
        """What a step that is being repaired said to this question, and why it was rejected."""
        if node.step.name not in self.rejections:
            return []
        said, complaint = self.rejections[node.step.name]
        if node.step.for_each:
            if (index := scope.local["index"]) >= len(said):  # the repair has changed its list too
                return []
            said = said[index]
        return follow_up(as_text(said), complaint)

    def disown(self, step: str) -> None:
        """No later run is to be served what the step said."""
        for key in self._keys.pop(step, ()):
            self.loaded.cache.drop(key)

    def stop_if_over(self) -> None:
        """A step that was left to finish a call goes no further."""
        if self.stopped:
            raise asyncio.CancelledError

    async def perform(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        step, clock = node.step, asyncio.get_running_loop().time
        started = clock()
        if record.began is None:
            record.began = started

        async def once(scope: Scope) -> Any:
            self.stop_if_over()
            return await (self._cached if step.cache else self._once)(node, scope, record)

        try:
            with self.ports.spans.step(step, record):
                if step.for_each:
                    return await for_each(node, step.for_each, scope, record, once)
                return await (repeat(node, step.repeat, scope, record, once) if step.repeat else once(scope))
        finally:
            record.seconds += clock() - started

    async def call_tool(
        self, step: Step, parts: Mapping[str, Any], tool: Http | Mcp, scope: Scope, record: StepRecord
    ) -> Any:
        call, tools = outgoing(parts, tool, scope), self.ports.tools
        record.call, effect = call, int(call.effect is Effect.WRITE)

        async def attempt() -> Any:
            self.stop_if_over()
            record.acting += effect
            record.effects += effect
            try:
                return accepted(
                    parts, await (tools.use(call) if isinstance(call, McpCall) else tools.call(call)), scope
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

        return await with_retries(step, record, attempt, self.selector.deadline, unsafe)

    async def _once(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        step = node.step
        if step.llm:
            selector = self.selector_of(step.name)
            pick = selector.choose(step.name, asyncio.get_running_loop().time())
            asking = Asking(self, selector, node, scope, record, pick)
            answer = await asking.answer()
            record.backend, record.verifier = asking.pick.backend, asking.pick.verifier  # items share it
            record.answered_by = answer.backend
            record.truncated |= answer.truncated
            return answer.value
        if step.call:
            return checked(
                node, await self.call_tool(step, node.parts, step.call, _told(node, scope), record)
            )
        await asyncio.sleep(0)  # a long loop of values must not hold up other runs
        return checked(node, evaluate(node.parts["value"], scope))

    async def _cached(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        """Only an answer from the preferred option is kept, and it serves only plans that prefer the same."""
        step, cache, clock = node.step, self.loaded.cache, asyncio.get_running_loop().time
        assert step.cache is not None
        preferred = None
        if step.llm:
            preferred = self.selector_of(step.name).plan_set.normal[step.name].key
            language = self.language if "language" in step.llm.verifiers else None
            asked: Any = model_request(node, step.llm, scope), language
        else:
            assert step.call is not None
            asked = repr(astuple(outgoing(node.parts, step.call, _told(node, scope))))
        key = cache.key(self.tenant, step.name, preferred, asked, _judged_by(node, scope))
        self._keys.setdefault(step.name, []).append(key)
        if step.name in self.rejections:
            return await self._once(node, scope, record)
        if hit := cache.get(key, clock()):
            record.cache_hits += 1
            if step.llm:
                self.selector_of(step.name).reused(step.name)
            return hit[0]
        output = await self._once(node, scope, record)
        used = record.backend if record.verifier in (None, "none") else f"{record.backend}+{record.verifier}"
        if used == preferred and record.verdict != "unverified" and not record.truncated:
            cache.put(key, output, clock() + seconds(step.cache.ttl))
        return output


def checked(node: Node, output: Any) -> Any:
    if node.schema and (violation := node.schema.violation(output)):
        raise RunError(Code.INVALID_OUTPUT, f"its output breaks outputSchema: {violation}")
    return output


def _judged_by(node: Node, scope: Scope) -> list[Any]:
    """What the tests of an answer read besides the answer. One that passed for other values may not now."""
    return [
        (
            [scope.steps[name] for name in test.steps],
            [scope.inputs.get(name) for name in test.inputs],
            [value for name, value in scope.local.items() if name in test.code],
        )
        for test in templates_in([node.parts.get(part) for part in ("expression", "check", "rejectedWhen")])
    ]


def _told(node: Node, scope: Scope) -> Scope:
    return scope.plus(fields=None if node.fields is None else list(node.fields))
