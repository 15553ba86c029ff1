"""Where a promised step's calls are sampled for the audit. A step with no promise never comes here."""

from collections.abc import Iterator
from contextlib import contextmanager

from shunter.engine.context import RunContext
from shunter.engine.record import StepRecord
from shunter.engine.samples import Sample
from shunter.models.call import ModelRequest
from shunter.models.errors import is_refusal
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope


def hold_to_reference(context: RunContext, node: Node) -> None:
    """A run keeps the bundle that it began with, but a rollback must not wait for a long run to end."""
    name, audits = node.step.name, context.ports.audits
    if audits and audits.is_broken(context.loaded, name):
        context.selector_of(name).fix(name, context.loaded.promises[name].promise.reference)


def draw(context: RunContext, node: Node, scope: Scope, request: ModelRequest | None) -> Sample | None:
    """Before the call, so that its answer has no say. A run's calls are not independent, so it gives one."""
    loaded, state, step = context.loaded, context.state, node.step
    promised = loaded.promises.get(step.name)
    if not (context.ports.audits and promised) or promised.broken or step.name in state.audited:
        return None
    if 100 * context.ports.traffic.rng.random() >= loaded.bundle.workflow.audit.percent:
        return None
    assert step.llm is not None
    state.audited.append(step.name)
    scope = Scope(scope.inputs, dict(scope.steps), set(scope.skipped), scope.local, scope.started_at)
    return Sample(loaded, node, scope, step.llm.language_for(state.record.request_language.tag), request)


@contextmanager
def answering(context: RunContext, sample: Sample, record: StepRecord) -> Iterator[None]:
    """The block notes the answer in the sample. An outage gives none, and a refusal an unusable one."""
    try:
        yield
    except RunError as error:
        unusable = error.code in (Code.INVALID_OUTPUT, Code.CONTEXT_LENGTH_EXCEEDED)
        if unusable or is_refusal(error.code, str(error)):
            sample.backend = error.backend or record.backend
        raise
    finally:
        if context.ports.audits and sample.backend:
            context.ports.audits.offer(sample)
