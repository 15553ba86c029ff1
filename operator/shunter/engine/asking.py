"""Gets one answer from a model step, on whichever option its selector allows."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from shunter.engine.dispatch import dispatch
from shunter.engine.plan_selector import PlanSelector
from shunter.engine.ports import Completion, McpCall, ToolCall, ToolDescription
from shunter.engine.prompt import Answer, Prompt
from shunter.engine.record import StepRecord
from shunter.engine.retry import with_retries
from shunter.engine.tokens import TokenTap
from shunter.engine.tool_loop import converse
from shunter.engine.verifiers import Panel, verify
from shunter.planner.problem import Pick
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node, ToolNode
from shunter.spec.graph.templates import Scope

if TYPE_CHECKING:
    from shunter.engine.steps import RunContext

T = TypeVar("T")


@dataclass
class Asking:
    steps: "RunContext"
    selector: PlanSelector
    node: Node
    scope: Scope
    record: StepRecord
    pick: Pick
    request: dict[str, Any] | None = None  # the application's own, in place of the step's templates
    _avoid: set[str] = field(default_factory=set)
    _committed: bool = False  # a tool has been called on this model's word, so no other may take over

    @property
    def _tap(self) -> TokenTap | None:
        """A verified answer may yet be replaced, so it is not shown until it stands."""
        return self.steps.taps.get(self.node.step.name) if self.pick.verifier == "none" else None

    @property
    def _spoken(self) -> bool:
        return self._tap is not None and self._tap.spoken

    async def answer(self) -> Answer:
        """Moves on to another option when a backend cannot answer, and leaves each backend at most once."""
        name, record = self.node.step.name, self.record
        while True:
            record.backend, record.verifier = self.pick.backend, self.pick.verifier
            record.tier = self.selector.step_tiers[name]
            try:
                return await self._answer()
            except RunError as error:
                if not (
                    barred := self.steps.loaded.barred_by(error, error.backend) if error.backend else None
                ):
                    raise
                self._avoid |= barred
                cause, now = (
                    f"{error.backend} gave {error.code} for {name}",
                    asyncio.get_running_loop().time(),
                )
                if (
                    self._committed
                    or self._spoken
                    or (other := self.selector.reroute(name, self._avoid, cause, now)) is None
                ):
                    raise
                self.pick = other

    async def _answer(self) -> Answer:
        steps, node, pick = self.steps, self.node, self.pick
        llm, history = node.step.llm, steps.history(node, self.scope)
        assert llm is not None
        if llm.tools:
            tools = {name: steps.loaded.graph.tools[name] for name in llm.tools}
            return await converse(
                node,
                llm,
                self.scope,
                tools,
                pick.backend,
                consult=self._consult,
                invoke=self._invoke,
                describe=self._describe,
                history=history,
            )
        prompt = Prompt(node, self.scope, self._consult, self._run_check, history, self.request)
        self.record.messages = prompt.messages
        panel = Panel(pick.backend, pick.partners, steps.may_escalate, llm.language_for(steps.language))
        answer, self.record.verdict = await verify(pick.verifier, prompt, panel)
        return answer

    async def _consult(self, backend: str, request: dict[str, Any], read: Callable[[Completion], T]) -> T:
        steps, selector = self.steps, self.selector
        endpoint = steps.loaded.bundle.backends[backend]
        if self.node.step.llm and self.node.step.llm.tools:
            self.record.messages = request["messages"]

        async def attempt() -> T:
            steps.stop_if_over()
            completion = await dispatch(
                steps.ports.models, selector.flows[backend], endpoint, request, self._tap
            )
            cost = endpoint.cost.of(completion.input_tokens, completion.output_tokens)
            steps.spent += cost
            self.record.charge(backend, completion.input_tokens, completion.output_tokens, cost)
            answer = read(completion)
            self._tally(backend, endpoint.model, completion)
            return answer

        def better_elsewhere(error: RunError) -> bool:
            now = asyncio.get_running_loop().time()
            slow = (
                error.silent or (error.retry_after or 0) > self.pick.latency or selector.is_down(backend, now)
            )
            movable = error.code is not Code.INVALID_OUTPUT and not self._committed
            return self._spoken or (
                slow and movable and selector.has_detour(self.node.step.name, {*self._avoid, backend}, now)
            )

        try:
            return await with_retries(
                self.node.step, self.record, attempt, selector.deadline, better_elsewhere
            )
        except RunError as error:
            error.backend = backend
            raise

    def _tally(self, backend: str, model: str, reply: Completion) -> None:
        """Only what a Profile's unverified row describes counts: one whole answer to the plain question."""
        node, llm = self.node, self.node.step.llm
        assert llm is not None
        altered = node.fields is not None or node.step.name in self.steps.rejections
        if self.pick.verifier == "none" and not (llm.tools or altered or reply.truncated):
            work = llm.skill, llm.language_for(self.selector.plan_set.language)
            self.steps.ports.traffic.tallies.note(
                backend, model, work, reply.input_tokens, reply.output_tokens, reply.writing_seconds
            )

    async def _invoke(self, tool: ToolNode, scope: Scope) -> Any:
        self._committed = True
        self.record.tool_calls += 1
        with self.steps.ports.spans.tool(tool.tool.name):
            return await self.steps.call_tool(self.node.step, tool.parts, tool.tool.call, scope, self.record)

    async def _describe(self, call: McpCall) -> ToolDescription:
        return await self._aside(lambda: self.steps.ports.tools.describe(call))

    async def _run_check(self, call: ToolCall) -> Any:
        return await self._aside(lambda: self.steps.ports.tools.call(call))

    async def _aside(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A harmless call, under the step's timeout and retries but not counted among its tries."""
        step = self.node.step
        return await with_retries(
            step, StepRecord(step.name), attempt, self.selector.deadline, lambda _: False
        )
