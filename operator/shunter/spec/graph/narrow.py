"""A graph cut down to one request: alternatives picked, supplied steps cut off, fields projected."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from shunter.spec.graph.bodies import trimmed
from shunter.spec.graph.graph import Graph, Node, Reads
from shunter.spec.graph.templates import Template, templates_in
from shunter.spec.kinds.step import Step

_OWN_OUTPUT = re.compile(r"(?<![\w.])(?:output|response)\b(?:\s*\.\s*(\w+)\b(?!\s*\())?")


def cut(graph: Graph, alternatives: Mapping[str, str], supplied: Collection[str] = ()) -> Graph:
    """`ways` gives the step that each `oneOf` takes."""
    changed = {name: _taking(graph.nodes[name], way) for name, way in alternatives.items()}
    for name in supplied:
        step = Step.model_construct(name=name, value=True)
        changed[name] = Node(step, None, {}, None, Reads(), Reads(), supplied=True)
    return replace(graph, nodes={**graph.nodes, **changed}) if changed else graph


def opened(graph: Graph, steps: Iterable[str]) -> Graph:
    """The graph once the conditions of these steps are known to hold."""
    changed = {name: replace(graph.nodes[name], when=None, gate=Reads()) for name in steps}
    return replace(graph, nodes={**graph.nodes, **changed})


def as_expected(graph: Graph) -> Graph:
    """For a simulation, in which nothing is copied and nothing fails.

    A loop waits for its body, whose steps count for every turn. A fallback is a branch that has its chance.
    """
    nodes = {}
    for name, node in graph.nodes.items():
        more = node.lazy if node.has_body else ()
        if node.step.on_error and node.on_failure:
            step = Step.model_construct(name=f"{name} fails", probability=node.step.on_error.probability)
            nodes[step.name] = Node(step, Template(step.name), {}, None, Reads(), Reads(node.on_failure))
            more = (step.name,)
        nodes[name] = replace(node, needs=Reads(node.needs.steps + more, node.needs.inputs)) if more else node
    return replace(graph, nodes=nodes)


def projected(graph: Graph, whole: Graph, outputs: Iterable[str]) -> Graph:
    """Narrows each step of which `outputs` want less than the `whole` workflow does.

    One that is wanted as it always is stays whole: a field that nobody reads may be there to think in.
    """
    graph = trimmed(graph, outputs := list(outputs))
    ever, changed = _wanted(whole, whole.outputs), {}
    for name, fields in _wanted(graph, outputs).items():
        node = graph.nodes[name]
        if fields and fields != ever.get(name) and (narrower := _narrower(node, fields)):
            changed[name] = narrower
    return replace(graph, nodes={**graph.nodes, **changed}) if changed else graph


def _taking(node: Node, way: str) -> Node:
    parts = {"value": node.parts["oneOf"][way]}
    return replace(node, parts=parts, needs=Reads.of(parts, node.step.after))


def _wanted(graph: Graph, outputs: Iterable[str]) -> dict[str, frozenset[str] | None]:
    """The fields of each step's output that may be read; None if it may be read whole."""
    names = list(outputs)
    nodes = [graph.nodes[name] for name in graph.behind(names)]
    nodes += graph.templates.values() if any(node.step.grow for node in nodes) else ()
    trees = [
        *([graph.outputs[name].value, graph.outputs[name].check] for name in names),
        *(node.templates for node in nodes),
    ]
    wanted: dict[str, frozenset[str] | None] = {}
    for template in templates_in(trees):
        for path in (read.path for read in template.reads if read.path[0] == "steps"):
            before = wanted.get(path[1], frozenset())
            wanted[path[1]] = before | {path[3]} if before is not None and path[3:] else None
    return wanted


def _narrower(node: Node, read: frozenset[str]) -> Node | None:
    step = node.step
    if not (step.llm or step.call) or step.for_each or step.repeat or step.grow or step.on_error:
        return None
    own = {field for template in templates_in(node.parts) for field in _OWN_OUTPUT.findall(template.code)}
    if "" in own:  # a check reads the whole of it
        return None
    fields = read | own | set(step.llm.keep_fields if step.llm else ())
    schema = node.schema and node.schema.only(fields)
    if schema is None and (node.schema or step.llm):
        return None
    return replace(node, schema=schema, fields=tuple(sorted(fields)))
