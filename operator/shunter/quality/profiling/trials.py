"""One option put to one question, through the verifier that a router would run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shunter.engine.loops import repeat
from shunter.engine.prompt import Answer, Prompt, Turn
from shunter.engine.record import StepRecord
from shunter.engine.tool_loop import converse
from shunter.engine.tool_step import accepted, outgoing
from shunter.engine.verifiers import Panel, Verdict, verify
from shunter.models.call import CallRecord
from shunter.models.caller import ModelCaller, Named, Observer
from shunter.models.retry import RetryPolicy
from shunter.quality.profiling.calls import Calls, Journalled, Withheld, is_models_fault
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node, ToolNode
from shunter.spec.graph.templates import Scope

_DRAW = 1000  # more attempts at one request than any trial makes


@dataclass(frozen=True)
class Choice:
    backend: str
    verifier: str = "none"
    partners: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.backend if self.verifier == "none" else f"{self.backend}+{self.verifier}"


@dataclass
class Trial:
    """It is charged for every call that a run would have made, whether or not the reply was to hand."""

    bill: StepRecord
    answer: Answer | None = None
    error: RunError | None = None
    unsent: Mapping[str, Any] | None = None  # the call with a side effect at which the model was stopped
    escalations: int = 0
    right: bool = False
    dates: set[str] = field(default_factory=set)
    turns: int = 0  # the answers in its bill, which are several in a `repeat`


@dataclass
class _Billing(Observer):
    bill: StepRecord

    def call_ended(self, call: CallRecord) -> None:
        self.bill.charge(call.backend, call.reply.input_tokens, call.reply.output_tokens, call.cost)


async def try_choice(
    calls: Calls,
    node: Node,
    scope: Scope,
    choice: Choice,
    language: str | None = None,
    *,
    tools: Mapping[str, ToolNode],
    history: Sequence[Turn] = (),
    draw: int = 0,
) -> Trial:
    """A `repeat` runs to its end, and so does a talk with tools. Of a `forEach`, `scope` has one item.

    Trials share replies only within one `draw`. Raises TemplateError if the question cannot be put,
    and RunError if a tool or the step's check cannot be run.
    """
    step, trial = node.step, Trial(StepRecord(node.step.name))
    ports = Journalled(calls, step, trial.dates, _DRAW * draw)
    # The journal's own caller has dealt with outages and time limits. This one asks again after a bad answer.
    policy = RetryPolicy(step.retry.attempts, "0s")
    caller = ModelCaller(ports, Named(calls.endpoints), policy, _Billing(trial.bill))

    async def invoke(tool: ToolNode, scope: Scope) -> Any:
        try:
            response = await ports.call(outgoing(tool.parts, tool.tool.call, scope))
        except Withheld:
            trial.unsent = {"tool": tool.tool.name, "arguments": scope.local["arguments"]}
            raise
        return accepted(tool.parts, response, scope) if tool.parts.get("rejectedWhen") else response

    async def approve(tool: ToolNode, scope: Scope) -> Any:
        trial.unsent = {"tool": tool.tool.name, "arguments": scope.local["arguments"]}
        raise Withheld

    async def once(scope: Scope) -> Any:
        trial.turns += 1
        before = trial.escalations

        def may_escalate() -> bool:
            trial.escalations = before + 1  # even if the partner then fails
            return True

        if step.llm and step.llm.tools:
            trial.answer = await converse(
                node,
                scope,
                tools,
                choice.backend,
                consult=caller.call,
                invoke=invoke,
                approve=approve,
                describe=ports.describe,
                history=history,
            )
        else:
            question = Prompt(node, scope, caller.call, ports.call, history)
            panel = Panel(choice.backend, choice.partners, may_escalate, language)
            trial.answer, verdict = await verify(choice.verifier, question, panel)
            if verdict is Verdict.ESCALATED:
                may_escalate()
        return trial.answer.value

    try:
        await (repeat(node, step.repeat, scope, trial.bill, once) if step.repeat else once(scope))
    except Withheld:
        trial.answer = None
    except RunError as error:
        if not (is_models_fault(error) or error.code is Code.LIMIT_EXCEEDED):  # it used up its turns
            raise
        trial.answer, trial.error = None, error
    return trial
