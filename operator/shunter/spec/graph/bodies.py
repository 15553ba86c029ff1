"""The body of a loop around a workflow: its steps are in the graph once, and a run copies them for each turn.

For a looping step `sub`, the body is every step named `sub__...` but `sub__in`, which gives the list and
comes before all of them. `sub__all` is one turn's result. The copy of `sub__a` for item 3 is `sub__a[3]`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shunter.spec.graph.graph import Graph, Node, Reads
from shunter.spec.graph.templates import Template, templates_in
from shunter.spec.kinds.step import Step

LOOP_NAMES = ("item", "index", "previous")

_TURN = re.compile(r"\[(\d+)\]")
_OF_EACH = re.compile(
    r"""\s*(?:\|\s*map\(\s*attribute\s*=\s*['"](\w+)[.'"]|\[[^\[\]:]+\]\s*\.\s*(\w+)\b(?!\s*\())"""
)
_COUNTED = re.compile(r"\s*\|\s*(length|count)\b")
_OWN_RESULT = re.compile(
    r"(?<![\w.])(?:output|previous)\b(?:\s*\.\s*(\w+)\b(?!\s*\()|(?P<tested>\s+else\b))?"
)


def planned_name(name: str) -> str:
    """The step of the graph that a copy was made from. Any other name is its own."""
    return name.partition("[")[0]


def turns_of(name: str) -> list[int]:
    """Of a copy: its place in each loop around it, outermost first."""
    return [int(turn) for turn in _TURN.findall(name)]


def loops_around(name: str, loops: Mapping[str, Step]) -> tuple[Step, ...]:
    """Outermost first."""
    owners = (name[: mark.start()] for mark in re.finditer("(?=__)", name)) if loops else ()
    return tuple(loops[owner] for owner in owners if owner in loops and name != f"{owner}__in")


def body_of(graph: Graph, loop: str) -> list[Node]:
    """The steps that a turn may demand, less those of loops inside it."""
    nodes = (graph.nodes[name] for name in sorted(graph.above([f"{loop}__all"])))
    return [node for node in nodes if node.around and node.around[-1].name == loop]


def copied(graph: Graph, node: Node, turns: Sequence[int], names: Mapping[str, Any]) -> Node:
    """`names` are what the loop's own templates may read, such as `item`. Only its inputs do."""

    def copy_of(step: str) -> str:
        return step + "".join(f"[{turn}]" for turn in turns[: len(graph.nodes[step].around)])

    def moved(reads: Reads, more: Iterable[str] = ()) -> Reads:
        return Reads((*map(copy_of, reads.steps), *more), reads.inputs)

    step, is_input = node.step, node.step.name.startswith(f"{node.around[-1].name}__in__")
    words = (
        {word for one in templates_in(node.parts) for word in re.findall(r"\w+", one.code)}
        if is_input
        else ()
    )
    names = {name: value for name, value in names.items() if name in words}
    return replace(
        node,
        step=step.model_copy(update={"name": copy_of(step.name), "agent": step.agent or step.name}),
        gate=moved(node.gate),
        needs=moved(node.needs, Reads.of(names).steps),
        lazy=tuple(map(copy_of, node.lazy)),
        aliases={parent: copy_of(parent) for parent in node.parents},
        names=names,
    )


def trimmed(graph: Graph, outputs: Collection[str]) -> Graph:
    """Each loop makes only those outputs of its workflow that these may read."""
    for name in reversed([name for name, node in graph.nodes.items() if node.has_body]):
        result = graph.nodes[f"{name}__all"]
        if (read := set(fields_read(graph, name, outputs))) and read <= result.parts["value"].keys():
            parts = {"value": {key: value for key, value in result.parts["value"].items() if key in read}}
            result = replace(result, parts=parts, needs=Reads.of(parts, result.step.after))
            graph = replace(graph, nodes={**graph.nodes, result.step.name: result})
    return graph


def fields_read(graph: Graph, name: str, outputs: Collection[str]) -> Iterator[str | None]:
    """Of the loop's result, by those outputs and the loop itself. None stands for the whole of it."""
    loop, nodes = graph.nodes[name], [graph.nodes[other] for other in graph.behind(outputs)]
    nodes += graph.templates.values()
    if any(name in node.step.after for node in nodes):
        yield None
    trees = [[graph.outputs[one].value, graph.outputs[one].check] for one in outputs]
    for template in templates_in(trees + [node.templates for node in nodes]):
        yield from _fields_in(template, name, of_each=bool(loop.step.for_each))
    own = [node.parts for node in graph.nodes.values() if node.step.name.startswith(f"{name}__in__")]
    for template in templates_in([loop.parts["until"], *own] if loop.step.repeat else []):
        for found in _OWN_RESULT.finditer(template.code):
            yield from () if found["tested"] else [found[1]]


def _fields_in(template: Template, name: str, *, of_each: bool) -> Iterator[str | None]:
    for read in (read for read in template.reads if read.path[:2] == ("steps", name)):
        if not of_each:
            yield read.path[3] if read.path[3:] else None
        elif found := _OF_EACH.match(template.source, read.stops[2]):
            yield found[1] or found[2]
        elif not _COUNTED.match(template.source, read.stops[2]):
            yield None
