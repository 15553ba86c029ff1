"""Which steps' tokens can be shown as they come."""

from collections.abc import Iterable

from shunter.spec.graph.graph import Graph
from shunter.spec.graph.templates import Template


def streamable(graph: Graph, outputs: Iterable[str]) -> set[str]:
    """Model steps whose text is an output as it stands, and that nothing could make run again."""
    names = list(outputs)
    read = {parent for name in graph.behind(names) for parent in graph.nodes[name].data}
    found = set()
    for value in (graph.outputs[name].value for name in names):
        if (
            isinstance(value, Template)
            and value.steps
            and value.source.strip("{} ") == f"steps.{value.steps[0]}.output"
        ):
            node = graph.nodes[value.steps[0]]
            step = node.step
            plain = step.llm and not (
                step.llm.tools or node.schema or step.for_each or step.repeat or step.grow
            )
            found |= {step.name} - read if plain else set()
    return found
