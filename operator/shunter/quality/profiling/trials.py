"""One option put to one question, through the verifier that a router would run."""

from dataclasses import dataclass, field

from shunter.engine.prompt import Answer, Prompt
from shunter.engine.record import StepRecord
from shunter.engine.verifiers import Panel, Verdict, verify
from shunter.models.call import CallRecord
from shunter.models.caller import ModelCaller, Named, Observer
from shunter.models.retry import RetryPolicy
from shunter.quality.profiling.calls import Calls, Journalled, is_models_fault
from shunter.spec.errors import RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope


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


@dataclass
class _Billing(Observer):
    bill: StepRecord

    def call_ended(self, call: CallRecord) -> None:
        self.bill.charge(call.backend, call.reply.input_tokens, call.reply.output_tokens, call.cost)


async def try_choice(
    calls: Calls, node: Node, scope: Scope, choice: Choice, language: str | None = None
) -> Trial:
    """Raises TemplateError if the question cannot be put, and RunError if the step's check cannot be run."""
    step, trial = node.step, Trial(StepRecord(node.step.name))

    # The journal's own caller has dealt with outages and time limits. This one asks again after a bad answer.
    policy = RetryPolicy(step.retry.attempts, "0s")
    caller = ModelCaller(
        Journalled(calls, step, trial.dates), Named(calls.endpoints), policy, _Billing(trial.bill)
    )

    def may_escalate() -> bool:
        trial.escalated = True  # even if the partner then fails
        return True

    question = Prompt(node, scope, caller.call, lambda call: calls.look_up(call, step))
    try:
        panel = Panel(choice.backend, choice.partners, may_escalate, language)
        trial.answer, verdict = await verify(choice.verifier, question, panel)
        trial.escalated |= verdict is Verdict.ESCALATED
    except RunError as error:
        if not is_models_fault(error):
            raise
        trial.error = error
    return trial
