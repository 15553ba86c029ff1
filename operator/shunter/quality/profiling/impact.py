"""A step's impact: put a wrong answer in its place, and see whether anything that the run gives changes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from shunter.comparison.grading import matches
from shunter.quality.evaluation.labels import agree
from shunter.quality.profiling.trace import Trace, Tracer
from shunter.spec.graph.bodies import planned_name
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope, TemplateError, evaluate


def faults_for(node: Node, trace: Trace, answers: Iterable[Any]) -> Iterator[Any]:
    """Outputs that fit the step and say something else: first from `answers`, then made up."""
    right = trace.value(node.step.name)
    for value in chain(answers, _altered(right, node.schema.document if node.schema else {})):
        fits = not (node.schema and node.schema.violation(value))
        if fits and value != right and not agree(node, trace.scope, value, right, trace.example.language):
            yield value


async def spoils(tracer: Tracer, trace: Trace, step: str, fault: Any) -> bool | None:
    """None if the fault went into something that could not be run."""
    graph, language = tracer.graph, trace.example.language
    scope = Scope(trace.scope.inputs, {**trace.scope.steps, step: {"output": fault}}, trace.scope.skipped)
    for name, output in graph.outputs.items():  # what shows at once needs no call
        if output.needs.steps == (step,) and name in trace.outputs:
            with suppress(TemplateError):
                if not matches(evaluate(output.value, scope), trace.outputs[name], language):
                    return True

    faulty = await tracer.with_fault(trace, step, fault)
    shared = trace.outputs.keys() & faulty.outputs.keys()
    if (
        faulty.failed.keys() - trace.failed.keys()
        or faulty.unsent != trace.unsent
        or any(not matches(faulty.outputs[name], trace.outputs[name], language) for name in shared)
    ):
        return True
    changed = {
        planned_name(name)
        for name, entry in faulty.scope.steps.items()
        if trace.scope.steps.get(name) != entry
    }
    unseen = [graph.nodes[planned_name(name)].parents for name in faulty.unknown - faulty.unsent.keys()]
    unseen += [output.needs.steps for name, output in graph.outputs.items() if name not in shared]
    return None if any(changed.intersection(reads) for reads in unseen) else False


def _altered(value: Any, schema: Any) -> Iterator[Any]:
    schema = schema if isinstance(schema, dict) else {}
    yield from schema.get("enum", ())
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (value + 1, value - 1)
    elif isinstance(value, str):
        yield "unknown"
    elif isinstance(value, list):
        yield value[:-1]
        yield from (
            [item, *value[1:]] for first in value[:1] for item in _altered(first, schema.get("items"))
        )
    elif isinstance(value, dict):
        for key in reversed(value):  # a conclusion follows its reasoning
            yield from (
                {**value, key: v} for v in _altered(value[key], schema.get("properties", {}).get(key))
            )
