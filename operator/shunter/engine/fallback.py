"""`onError`: which failures a step's fallback stands in for, and the node that then takes its place."""

from dataclasses import replace

from shunter.engine.record import StepRecord
from shunter.spec.errors import NOT_GRANTED, Code, RunError
from shunter.spec.graph.graph import Node, Reads
from shunter.spec.graph.templates import TemplateError

# The rest are the whole run's, such as its deadline, or say nothing of the step.
_OF_A_STEP = {
    *(Code.BACKEND_FAILED, Code.BACKEND_UNAVAILABLE, Code.OVERLOADED, Code.CONTEXT_LENGTH_EXCEEDED),
    *(Code.TOOL_FAILED, Code.TOOL_REJECTED, Code.SECRET_UNAVAILABLE, Code.STEP_TIMEOUT, *NOT_GRANTED),
    *(Code.INVALID_OUTPUT, Code.INVALID_REQUEST, Code.TEMPLATE_FAILED, Code.LIMIT_EXCEEDED),
}


class RecalledError(RunError):
    """A failure that a replay takes from the record, with no call."""


def fallback_for(node: Node, error: BaseException | None, record: StepRecord) -> Node | None:
    """None if the step has no fallback for that. Else the failure is noted in its record."""
    if isinstance(error, TemplateError):
        error = RunError(Code.TEMPLATE_FAILED, f"it {error}")
    if not (node.step.on_error and isinstance(error, RunError) and error.code in _OF_A_STEP):
        return None
    record.fallback = error.code.value
    acted = not error.had_no_effect if isinstance(error, RecalledError) else record.acted
    told = {"code": error.code.value, "message": str(error), "mayHaveActed": acted}
    reads = Reads.of(node.fallback)
    return replace(
        node.as_value(node.fallback, Reads(tuple(map(node.actual, reads.steps)), reads.inputs)),
        schema=None if node.step.for_each else node.schema,
        arguments=node.arguments,
        aliases=node.aliases,
        names={"error": told},
    )
