"""Gets one answer for a model step: it selects for the caller by the run's plan, and books each call."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, TypeVar

from shunter.engine.context import RunContext
from shunter.engine.ports import ToolCall
from shunter.engine.prompt import Answer, Prompt, Turn
from shunter.engine.record import UNKNOWN_STEP, StepRecord, step_label
from shunter.engine.verifiers import Panel, verify
from shunter.load.backend_state import FlowQueue
from shunter.models.call import CallRecord, ModelRequest, Output
from shunter.models.caller import ModelCaller, Observer, Selector
from shunter.models.completion import Completion
from shunter.models.retry import RetryPolicy, with_retries
from shunter.planner.problem import Pick
from shunter.runtime.fairness import off_loop
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope

T = TypeVar("T")


class StepAccount(Observer):
    """Books a step's calls: in its record, against the run's budget, and towards drift."""

    __slots__ = ("context", "node", "record")

    def __init__(self, context: RunContext, node: Node | None, record: StepRecord) -> None:
        """`node` is None for a step that an application names and the workflow lacks."""
        self.context, self.node, self.record = context, node, record

    def admit(self) -> None:
        self.context.before_sending()
        if (state := self.context.state).has_spent_its_limit and state.mode == "planned":
            message = f"the run has spent {state.spent:.6g}, and its spendLimit is {state.spend_limit:g}"
            raise RunError(Code.SPEND_LIMIT_REACHED, message, had_no_effect=True)

    def call_begins(self, call: CallRecord) -> None:
        self.record.attempts += 1
        if call.endpoint.granted:
            call.tag(self.context.state.record.workflow, self._label)

    @property
    def _label(self) -> str:
        return step_label(self.record.name) if self.node else UNKNOWN_STEP

    def call_ended(self, call: CallRecord) -> None:
        reply = call.reply
        self.context.ports.meter.note(call, self.context.state.record.workflow, self._label)
        if call.status == "succeeded" or reply.input_tokens or reply.output_tokens:
            self.record.charge(call.backend, reply.input_tokens, reply.output_tokens, cost := call.cost)
            if planned := self.record.would_use:
                prices = self.context.loaded.bundle.backends[planned.partition("+")[0]].cost
                cost = prices.of(reply.input_tokens, reply.output_tokens, reply.cached_tokens)
            self.context.state.spent += cost
        if call.status == "succeeded" and self.node and self.record.verifier == "none":
            self._tally(call, self.node)

    def _tally(self, call: CallRecord, node: Node) -> None:
        """Only what a Profile's unverified row describes counts: one whole answer to the plain question."""
        context, llm, reply, body = self.context, node.step.llm, call.reply, call.request.body
        assert llm is not None
        altered = node.fields is not None or node.step.name in context.rejections
        if not (
            altered or reply.truncated or llm.tools or body.get("tools") or body.get("n") not in (None, 1)
        ):
            work = llm.skill, llm.language_for(context.state.record.language)
            context.ports.traffic.tallies.note(
                call.backend,
                call.endpoint.edition,
                work,
                reply.input_tokens,
                reply.output_tokens,
                call.writing_seconds,
            )


class PlannedSelector(Selector):
    """The option that one answer is on. It leaves each backend at most once."""

    __slots__ = ("_avoid", "_context", "_plans", "_record", "_step", "pick")

    def __init__(self, context: RunContext, record: StepRecord, pick: Pick, unable: Collection[str]) -> None:
        self._context, self._record, self._avoid = context, record, set(unable)
        self._plans, self._step = context.selector_of(record.name), record.planned
        self._take(pick)

    def target(self, backend: str) -> tuple[Endpoint, FlowQueue]:
        return self._context.loaded.bundle.backends[backend], self._plans.flows[backend]

    def can_leave(self, backend: str, error: RunError) -> bool:
        barred = self._context.loaded.barred_by(error, backend)
        return bool(barred) and self._plans.has_detour(
            self._step, self._avoid | barred, self._context.clock()
        )

    def leave(self, backend: str, error: RunError) -> bool:
        self._avoid |= (barred := self._context.loaded.barred_by(error, backend))
        if error.lacks or error.code is Code.CONTEXT_LENGTH_EXCEEDED:
            self._plans.work.cannot_use(self._record.name, self._avoid, self._context.clock())
        if moved := bool(barred) and self._reroute(f"{backend} gave {error.code} for {self._record.name}"):
            self._record.failovers = (self._record.failovers or {}) | {backend: error.code}
        return moved

    def return_to(self, backend: str) -> bool:
        self._avoid.discard(backend)
        return self._reroute(f"no other backend could answer {self._record.name}")

    def _reroute(self, cause: str) -> bool:
        if pick := self._plans.reroute(self._step, self._avoid, cause, self._context.clock()):
            self._take(pick)
        return pick is not None

    def _take(self, pick: Pick) -> None:
        record = self._record
        self.pick = pick = pick.taken_by(self._context.state.record.id, self._step)
        record.backend, record.verifier = pick.backend, pick.verifier
        record.tier = self._plans.step_tiers[self._step]


class PlannedStep:
    __slots__ = ("_context", "_node", "_record", "caller", "selector")

    def __init__(
        self, context: RunContext, node: Node, record: StepRecord, pick: Pick, unable: Collection[str] = ()
    ) -> None:
        """`unable` are backends that cannot serve the request, and that `pick` does not use."""
        self._context, self._node, self._record = context, node, record
        self.selector = PlannedSelector(context, record, pick, unable)
        policy = RetryPolicy.of(node.step, context.deadline)
        self.caller = ModelCaller(
            context.ports.models, self.selector, policy, StepAccount(context, node, record)
        )

    async def answer(
        self, scope: Scope, history: Sequence[Turn] = (), request: ModelRequest | None = None
    ) -> Answer:
        """Through the option's verifier. `request` is an application's, in place of the step's templates."""
        context, node, record = self._context, self._node, self._record
        prompt = await off_loop(
            Prompt,
            node,
            scope,
            self.consult,
            self._run_check,
            history,
            request,
            like=(record.planned, Prompt),
        )
        record.note_messages(None if request else prompt.messages)
        llm = node.step.llm
        assert llm is not None

        async def verified() -> Answer:
            pick, language = self.selector.pick, llm.language_for(context.state.record.request_language.tag)
            gates = pick.arms[0].gates if pick.arms else ()
            panel = Panel(pick.backend, pick.partners, context.may_escalate, language, gates)
            answer, record.verdict = await verify(pick.verifier, prompt, panel)
            return answer

        return await self.caller.failing_over(verified)

    async def relay(self, request: ModelRequest, read: Callable[[Completion], T], output: Output) -> T:
        """An application's call as it is, with no verifier."""

        def send() -> Awaitable[T]:
            self._record.verifier = "none"
            return self.caller.call(self.selector.pick.backend, request, read, output)

        return await self.caller.failing_over(send)

    async def aside(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A harmless call to a tool, under the step's timeout and retries but not among its tries."""

        def admitted() -> Awaitable[T]:
            self._context.before_sending()
            return attempt()

        return await with_retries(self.caller.policy, admitted)

    def consult(self, backend: str, request: ModelRequest, read: Callable[[Completion], T]) -> Awaitable[T]:
        """A verified answer may yet be replaced, so it is not shown until it stands."""
        listener = self._context.listeners.get(self._record.name)
        if listener and self.selector.pick.verifier == "none":
            return self.caller.call(backend, request, read, listener)
        return self.caller.call(backend, request, read)

    async def _run_check(self, call: ToolCall) -> Any:
        return await self.aside(lambda: self._context.ports.tools.call(call))
