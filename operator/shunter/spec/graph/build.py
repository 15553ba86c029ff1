"""Turns a spec into a Graph, or reports everything that is wrong with it."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from shunter.spec.graph.bodies import LOOP_NAMES, loops_around, trimmed
from shunter.spec.graph.conversation import check_conversation
from shunter.spec.graph.graph import APPLICATION, Graph, Node, OutputNode, Reads, ToolNode
from shunter.spec.graph.growth import instructed, templates_within_reach
from shunter.spec.graph.matching import Pattern, overlaps
from shunter.spec.graph.nodes import step_node, tool_node
from shunter.spec.graph.reading import Reader
from shunter.spec.graph.redaction import pattern
from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import templates_in
from shunter.spec.kinds.problems import FieldPath, Problem, SpecError
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.workflow import AgentWorkflowSpec


def build_graph(spec: AgentWorkflowSpec, *, as_written: bool = True) -> Graph:
    """A spec with other workflows inlined is not `as_written`, and may have steps that nothing needs."""
    reader = Reader(spec)
    reader.positive(spec.objective.deadline, ("spec", "objective", "deadline"), "the deadline")
    _check_capture(reader)
    check_conversation(reader)
    _check_matches(reader)
    schemas = _input_schemas(reader)
    tools = {tool.name: tool_node(reader, tool, ("spec", "tools", at)) for at, tool in enumerate(spec.tools)}
    templates = _templates(reader, tools)
    nodes, loops = {}, {} if as_written else _loops(reader)
    for at, step in enumerate(spec.steps):
        path, owner = ("spec", "steps", at), f'step "{step.name}"'
        around = loops_around(step.name, loops)
        with reader.naming(*(LOOP_NAMES if around else ())):
            node = _growing(reader, step_node(reader, step, tools, path, owner), templates, path, owner)
        if step.name in loops:
            node = replace(node, has_body=True, lazy=(f"{step.name}__all",))
        nodes[step.name] = replace(node, around=around) if around else node
    outputs = {}
    for at, output in enumerate(spec.outputs):
        value = reader.value(output.value, ("spec", "outputs", at, "value"), f'output "{output.name}"')
        check = reader.expression(
            output.check, ("spec", "outputs", at, "check"), f'output "{output.name}"', "output"
        )
        outputs[output.name] = OutputNode(value, Reads.of([value, check]), check)
    if theirs := tuple(step.name for step in spec.steps if step.is_applications):
        outputs[APPLICATION] = OutputNode(None, Reads(theirs))
    reader.stop_on_problems()  # the checks below would only echo a broken name or template

    graph = Graph(
        spec, {name: nodes[name] for name in _order(reader, nodes)}, outputs, schemas, tools, templates
    )
    if as_written and spec.detect_language_from:
        _check_detection(reader, graph)
    reached = graph.behind(outputs)
    for name, at in reader.index.items():
        if as_written and name not in reached:
            advice = "read it from an output, or name it in another step's after"
            reader.report(
                ("spec", "steps", at), f'step "{name}" would never run, since no output needs it; {advice}'
            )
    reader.stop_on_problems()
    return trimmed(graph, outputs) if loops else graph


def _loops(reader: Reader) -> dict[str, Step]:
    """Once workflows are inlined, only a step that loops around one still names it."""
    return {s.name: s for s in reader.spec.steps if s.workflow and f"{s.name}__all" in reader.index}


def _check_matches(reader: Reader) -> None:
    patterns = []
    for field in ("steps", "templates"):
        for at, step in enumerate(getattr(reader.spec, field)):
            if step.llm and step.llm.match:
                path, pattern = ("spec", field, at, "llm", "match"), Pattern(step.llm.match)
                if not step.is_applications:
                    reader.report(path, f'step "{step.name}" has a prompt, so no application calls it')
                elif pattern.asks_nothing:
                    cause = "would claim every call; set one of its fields" + " besides `unless`" * bool(
                        pattern.unless
                    )
                    reader.report(path, f'the match of step "{step.name}" {cause}')
                elif ruling := [n for n, one in enumerate(pattern.unless) if one.claims(pattern.least)]:
                    cause = "name something that its own calls lack"
                    reader.report(
                        (*path, "unless", ruling[0]), f'this rules out every call of "{step.name}"; {cause}'
                    )
                else:
                    patterns.append(((step.name, path), pattern))
    for (wider, _), (name, path) in overlaps(patterns):
        reader.report(
            path,
            f'every call that step "{name}" matches is matched by "{wider}" too; narrow that one',
        )


def _check_detection(reader: Reader, graph: Graph) -> None:
    """A misspelt input would never be there, and every request would quietly take the general plan."""
    spec = reader.spec
    nodes = (*graph.nodes.values(), *graph.templates.values())
    trees = [node.templates for node in nodes] + [o.value for o in graph.outputs.values()]
    read = {name for template in templates_in(trees) for name in template.inputs}
    known = {item.name for item in spec.inputs} or read | {"message"}
    path = ("spec", "detectLanguageFrom")
    reader.known(spec.detect_language_from, known, path, "detectLanguageFrom", "an input")


def _templates(reader: Reader, tools: Mapping[str, ToolNode]) -> dict[str, Node]:
    plain, places = {}, {}
    for at, step in enumerate(reader.spec.templates):
        path, owner = places[step.name] = ("spec", "templates", at), f'template "{step.name}"'
        if step.name in reader.index:
            reader.report((*path, "name"), f"{owner} has the name of a step")
        if step.workflow or step.one_of or step.is_applications:
            reader.report(path, f"{owner} cannot use workflow or oneOf, or lack a prompt")
        with reader.naming("arguments"):
            node = step_node(reader, step, tools, path, owner)
        plain[step.name] = replace(
            node, parameters=reader.schema(step.parameters, (*path, "parameters"), owner)
        )
    return {name: _growing(reader, node, plain, *places[name]) for name, node in plain.items()}


def _growing(reader: Reader, node: Node, templates: Mapping[str, Node], path: FieldPath, owner: str) -> Node:
    if node.step.grow is None:
        return node
    allowed = reader.known(
        node.step.grow.templates, templates, (*path, "grow", "templates"), owner, "a template"
    )
    reach = [templates[name] for name in templates_within_reach(allowed, templates)]
    lazy = tuple(dict.fromkeys(name for template in reach for name in template.parents))
    return replace(instructed(node, [templates[name] for name in allowed]), lazy=lazy)


def _order(reader: Reader, nodes: Mapping[str, Node]) -> list[str]:
    try:
        return list(TopologicalSorter({name: node.parents for name, node in nodes.items()}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-5:]]
        message = f"steps wait for each other in a cycle: {' -> '.join(shown)}"
        raise SpecError(
            Reason.INVALID_SPEC, [Problem(("spec", "steps", reader.index[cycle[0]]), message)]
        ) from None


def _check_capture(reader: Reader) -> None:
    capture, path = reader.spec.capture, ("spec", "capture")
    reader.positive(capture.retention, (*path, "retention"), "the retention")
    if declared := [item.name for item in reader.spec.inputs]:
        reader.known(capture.redact_inputs, declared, (*path, "redactInputs"), "capture", "an input")
    for at, source in enumerate(capture.redact_patterns):
        try:
            pattern(source)
        except ValueError as error:
            reader.report((*path, "redactPatterns", at), f"this pattern cannot be used: {error}")


def _input_schemas(reader: Reader) -> dict[str, Schema]:
    schemas = {}
    for at, declared in enumerate(reader.spec.inputs):
        owner, path = f'input "{declared.name}"', ("spec", "inputs", at)
        if schema := reader.schema(declared.json_schema, (*path, "schema"), owner):
            schemas[declared.name] = schema
            if declared.default is not None and (violation := schema.violation(declared.default)):
                reader.report(
                    (*path, "default"), f"{owner} has a default that breaks its schema: {violation}"
                )
    return schemas
