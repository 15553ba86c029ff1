"""A workflow's graph in Mermaid, with the normal plan for all its outputs. Only checked names are drawn."""

from shunter.planner.compile import Compiled
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.graph import Node


def mermaid(compiled: Compiled) -> str:
    bundle = compiled.release.bundle
    graph, plan = build_graph(bundle.workflow, as_written=False), bundle.main_plan
    wanted = {place.name for place in compiled.cases[0].places}
    lines = ["---", f'title: "{bundle.name}"', "---", "flowchart LR"]
    for name, node in graph.nodes.items():
        label = "<br/>".join([name, *_notes(node, plan.steps.get(name))])
        opening, closing = ("(", ")") if node.step.llm else ("[[", "]]") if node.step.call else ("[", "]")
        lines.append(f'  s_{name}{opening}"{label}"{closing}' + ("" if name in wanted else ":::unused"))
        lines += [f"  s_{parent} {_arrow(node, parent)} s_{name}" for parent in node.parents]
    for name, output in ((output.name, graph.outputs[output.name]) for output in graph.spec.outputs):
        lines.append(f'  o_{name}(["{name}"])')
        lines += [f"  s_{parent} ==> o_{name}" for parent in output.needs.steps]
    return "\n".join([*lines, "  classDef unused stroke-dasharray: 4 4,opacity:0.5"])


def _notes(node: Node, choice: str | None) -> list[str]:
    step = node.step
    traits = {"forEach": step.for_each, "repeat": step.repeat, "grows": step.grow, "cached": step.cache}
    return [*filter(None, [choice]), *(trait for trait, used in traits.items() if used)]


def _arrow(node: Node, parent: str) -> str:
    if parent in node.gate.steps:
        return "-. when .->"
    if parent in node.on_failure:
        return "-. on error .->"
    if parent in node.data:
        return "-. or .->" if node.step.one_of else "-->"
    return "-. after .->" if parent in node.step.after else "-. may need .->"
