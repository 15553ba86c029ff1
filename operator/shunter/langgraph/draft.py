"""Drafts an AgentWorkflow from a compiled graph, and lists what a graph cannot tell."""

import functools
import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode

from shunter.langgraph.flow import Flow, Graph, agent_name, step_name
from shunter.spec.kinds.base import API_VERSION

_MAX_DEPTH = 6


@dataclass(frozen=True)
class Draft:
    manifest: dict[str, Any]
    unknown: list[str]


def draft(graph: Graph, name: str, backends: Sequence[str] = ()) -> Draft:
    if agent := agent_name(graph):  # `Tags` gives all its calls that name
        node = step_name(agent)
        graph = StateGraph(MessagesState).add_node(node, graph).add_edge(START, node).compile()
    flow, specs = Flow.of(graph), graph.builder.nodes
    models = {node: _models_in(specs[node].runnable) for node in flow.nodes}
    unknown = [
        "Each skill is its step's name. Steps that do the same kind of work can share one, and its figures."
    ]
    callers = [node for node in flow.nodes if models[node]]
    others = [n for n in flow.nodes if not models[n] and not isinstance(specs[n].runnable, ToolNode)]
    if not callers:
        callers = others or list(flow.nodes)
        unknown.append("No model was seen in any node, so all are listed. Remove those that call none.")
    elif others:
        unknown.append(f"No model was seen in {_list(others)}. Add a step for any that calls one.")
    parents, loops = _forward_edges(flow)
    unknown += [f"{a} may lead back to {b}. The plan counts one turn of that loop." for a, b in loops]
    for choice in flow.choices:
        who = f"{choice.router}, after {choice.source}," if choice.router else choice.source
        if choice.targets is None:
            unknown.append(f"{who} does not say where it may lead. Add `after` to the steps that follow it.")
        elif len(choice.targets) > 1:
            unknown.append(f"{who} chooses among {_list(sorted(choice.targets))}. The plan counts them all.")
    steps: list[dict[str, Any]] = []
    for node in callers:
        step: dict[str, Any] = {
            "name": step_name(node),
            "llm": {"skill": step_name(node).strip("_") or "general"},
        }
        if after := _nearest(node, parents, set(callers)):
            step["after"] = [step_name(other) for other in callers if other in after]
        if step["name"] != node:
            step["agent"] = node[:63]
        if isinstance(specs[node].runnable, CompiledStateGraph):
            unknown.append(f"{node} is a graph. All its calls count as one step.")
        steps.append(step)
    if not backends:
        seen = [_object_name(model) for node in callers for model in models[node]]
        backends = list(dict.fromkeys(filter(None, seen))) or ["default"]
        unknown.append("`backends` is a guess. List your ModelBackends, with the one in use today first.")
    unknown.append("No deadline, budget or impact is set. Add an `objective`, then leave Shadow.")
    spec = {"backends": list(dict.fromkeys(backends)), "rollout": {"mode": "Shadow"}, "steps": steps}
    manifest = {"apiVersion": API_VERSION, "kind": "AgentWorkflow", "metadata": {"name": name}, "spec": spec}
    return Draft(manifest, unknown)


def _forward_edges(flow: Flow) -> tuple[dict[str, set[str]], list[tuple[str, str]]]:
    """Each node's parents, without the edges that close a loop; and those edges."""
    edges = flow.edges | {(c.source, target) for c in flow.choices for target in c.targets or ()}
    children: dict[str, list[str]] = {node: [] for node in (START, *flow.nodes)}
    for start, end in sorted(edges):
        if end != END:
            children[start].append(end)
    parents, loops = {node: set[str]() for node in children}, list[tuple[str, str]]()
    seen = set[str]()
    for root in children:
        path = {} if root in seen else {root: iter(children[root])}
        seen.add(root)
        while path:
            node = next(reversed(path))
            if (child := next(path[node], None)) is None:
                del path[node]
            elif child in path:
                loops.append((node, child))
            else:
                parents[child].add(node)
                if child not in seen:
                    seen.add(child)
                    path[child] = iter(children[child])
    return parents, loops


def _nearest(node: str, parents: dict[str, set[str]], steps: set[str]) -> set[str]:
    """The steps before a node, looking through the nodes that are not steps."""
    found, frontier = set[str](), parents[node]
    while frontier:
        found |= frontier
        frontier = {above for other in frontier - steps for above in parents[other]} - found
    return found & steps


def _models_in(node: Any) -> list[str]:
    """The names of the models that a node's code can reach. Nothing is called."""
    names, seen, frontier = list[str](), set[int](), [node]
    for _ in range(_MAX_DEPTH):
        fresh = [item for item in frontier if id(item) not in seen]
        seen.update(map(id, fresh))
        found = [item for item in fresh if isinstance(item, BaseLanguageModel)]
        names += [str(getattr(model, "model_name", None) or getattr(model, "model", "")) for model in found]
        frontier = [
            part for item in fresh if not isinstance(item, BaseLanguageModel) for part in _parts(item)
        ]
    return list(dict.fromkeys(names))


def _parts(item: Any) -> Iterator[Any]:
    if isinstance(item, CompiledStateGraph):
        yield from (spec.runnable for spec in item.builder.nodes.values())
    elif isinstance(item, functools.partial):
        yield from (item.func, *item.args, *item.keywords.values())
    elif inspect.ismethod(item):
        own = getattr(item.__self__, "__dict__", {})
        yield from (item.__func__, *(own[name] for name in item.__code__.co_names if name in own))
    elif inspect.isfunction(item):
        yield from (item.__globals__[name] for name in item.__code__.co_names if name in item.__globals__)
        yield from item.__defaults__ or ()
        for cell in item.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # not bound yet
                continue
    elif isinstance(item, dict | list | tuple):
        yield from list(item.values() if isinstance(item, dict) else item)[:100]
    elif isinstance(item, Runnable) or (callable(item) and not inspect.isclass(item)):
        yield from getattr(item, "__dict__", {}).values()


def _object_name(model: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", model.rpartition("/")[2].lower())[:63].strip("-")


def _list(names: Sequence[str]) -> str:
    return ", ".join("the end" if name == END else name for name in names)
