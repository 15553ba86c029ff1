"""One option put to one question, through the verifier that a router would run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shunter.engine.ports import Completion
from shunter.engine.prompt import Answer, Prompt
from shunter.engine.record import StepRecord
from shunter.engine.verifiers import Panel, Verdict, verify
from shunter.quality.profiling.calls import Calls, is_models_fault
from shunter.spec.errors import RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope

T = TypeVar("T")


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
    escalated: bool = False
    right: bool = False
    dates: set[str] = field(default_factory=set)


async def try_choice(
    calls: Calls, node: Node, scope: Scope, choice: Choice, language: str | None = None
) -> Trial:
    """Raises TemplateError if the question cannot be put, and RunError if the step's check cannot be run."""
    step, trial = node.step, Trial(StepRecord(node.step.name))

    async def consult(backend: str, request: dict[str, Any], read: Callable[[Completion], T]) -> T:
        attempt = 0
        while True:
            reply = await calls.ask(backend, request, step, attempt)
            tokens = reply.input_tokens, reply.output_tokens
            trial.bill.charge(backend, *tokens, calls.endpoints[backend].cost.of(*tokens))
            trial.dates.add(reply.date)
            try:
                return read(reply.completion())
            except RunError as error:
                attempt += 1
                if attempt >= step.retry.attempts or not error.transient:
                    raise

    def may_escalate() -> bool:
        trial.escalated = True  # even if the partner then fails
        return True

    question = Prompt(node, scope, consult, lambda call: calls.look_up(call, step))
    try:
        panel = Panel(choice.backend, choice.partners, may_escalate, language)
        trial.answer, verdict = await verify(choice.verifier, question, panel)
        trial.escalated |= verdict is Verdict.ESCALATED
    except RunError as error:
        if not is_models_fault(error):
            raise
        trial.error = error
    return trial
