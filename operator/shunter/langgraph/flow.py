"""Where control can go in a graph, read from its builder.

`get_graph()` will not do: it shows a router function with no annotations as an edge to the end.
"""

import hashlib
import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from langgraph.graph import END, START
from langgraph.graph.state import CompiledStateGraph

from shunter.runtime.text import well_formed

Graph = CompiledStateGraph[Any, Any, Any, Any]

AGENT_NAME = "lc_agent_name"  # in metadata, which whatever runs inside the agent inherits


def step_name(node: str) -> str:
    """A node's name as an identifier. One that has to be altered gets a suffix, so that no two collide."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,62}", node):
        return node
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", node).strip("_").lstrip("0123456789")[:54] or "node"
    return f"{stem}_{hashlib.sha256(well_formed(node).encode()).hexdigest()[:6]}"


def is_agent(graph: Graph) -> bool:
    """Whether LangChain's `create_agent` built it, so that its nodes' names are not the author's."""
    return _metadata(graph).get("ls_integration") == "langchain_create_agent"


def agent_name(graph: Graph) -> str | None:
    return _metadata(graph).get(AGENT_NAME) if is_agent(graph) else None


def _metadata(graph: Graph) -> dict[str, Any]:
    return (getattr(graph, "config", None) or {}).get("metadata") or {}


@dataclass(frozen=True)
class Choice:
    """A decision made while running: a router function's, or, with no `router`, the node's own `Command`."""

    source: str
    router: str | None
    targets: frozenset[str] | None  # None: it does not say


@dataclass(frozen=True)
class Flow:
    nodes: tuple[str, ...]
    edges: frozenset[tuple[str, str]]
    choices: tuple[Choice, ...]

    @classmethod
    def of(cls, graph: Graph) -> "Flow":
        if not isinstance(graph, CompiledStateGraph):
            raise TypeError(f"expected a compiled StateGraph, and got {type(graph).__name__}")
        builder = graph.builder
        nodes = tuple(name for name, spec in builder.nodes.items() if not spec.is_error_handler)
        joins = {(start, end) for starts, end in builder.waiting_edges for start in starts}
        choices = [
            Choice(source, name, None if branch.ends is None else frozenset(branch.ends.values()))
            for source, branches in builder.branches.items()
            for name, branch in branches.items()
        ]
        choices += [Choice(name, None, frozenset(e)) for name in nodes if (e := builder.nodes[name].ends)]
        choices += [Choice(n, None, None) for n in nodes if _jumps_unannounced(builder.nodes[n])]
        flow = cls(nodes, frozenset(builder.edges | joins), tuple(choices))
        if set(nodes) <= flow.reach([START]):
            return flow
        # Something jumps without saying so, and it may be any node that runs.
        declared = {choice.source for choice in choices if choice.router is None}
        choices += [Choice(name, None, None) for name in nodes if name not in declared]
        return cls(nodes, flow.edges, tuple(choices))

    def targets(self, choice: Choice) -> set[str]:
        return set(self.nodes if choice.targets is None else choice.targets) - {END}

    def reach(self, starts: Iterable[str]) -> set[str]:
        """`starts`, and every node that may run after one of them."""
        found, frontier = set[str](), set(starts)
        while frontier:
            found |= frontier
            after = {end for start, end in self.edges if start in frontier}
            after = after.union(*(self.targets(c) for c in self.choices if c.source in frontier))
            frontier = after - found - {END}
        return found


def _jumps_unannounced(spec: Any) -> bool:
    """Whether a node with no `ends` passes `goto=` in its own function."""
    functions = (inspect.unwrap(f) for name in ("func", "afunc") if (f := getattr(spec.runnable, name, None)))
    constants = (c for f in functions if hasattr(f, "__code__") for c in f.__code__.co_consts)
    return not spec.ends and any(isinstance(c, tuple) and "goto" in c for c in constants)
