"""Skips the nodes of a graph that the wanted keys do not depend on.

A skipped node stays in place and does nothing, so that joins and the order of the others are as they were.
Whatever is not declared is assumed to be needed and to read every key.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from langchain_core.runnables import RunnableLambda
from langgraph.graph import END

from shunter.langgraph.flow import Choice, Flow, Graph
from shunter.runtime.spelling import suggestion

G = TypeVar("G", bound=Graph)

_DEFAULT_HANDLER = "__default_error_handler__"  # compiling adds it, and refuses to add it twice


@dataclass(frozen=True, kw_only=True)
class Uses:
    """The keys of the state that a node, or a router function, reads and writes."""

    reads: Collection[str] = ()
    writes: Collection[str] = ()

    def __post_init__(self) -> None:
        _require_lists(reads=self.reads, writes=self.writes)


def on_demand(graph: G, outputs: Collection[str], uses: Mapping[str, Uses]) -> G:
    """A copy of the graph that runs only what the keys `outputs` need. It compiles, so keep the result.

    `uses` is by the name of a node or of a router function.
    """
    _require_lists(outputs=outputs)
    flow = Flow.of(graph)
    keys = set(graph.builder.channels) | set(graph.builder.managed)
    routers = [choice.router for choice in flow.choices if choice.router]
    _require_known("`uses` names", uses, "a node or a router function", {*flow.nodes, *routers})
    _require_known("`outputs` has", outputs, "a key of the state", keys)
    for name, use in uses.items():
        _require_known(f"{name} uses", [*use.reads, *use.writes], "a key of the state", keys)
    return cast(G, _with_only(graph, flow, *_demanded(flow, keys, set(outputs), uses)))


def _demanded(
    flow: Flow, keys: set[str], wanted: set[str], uses: Mapping[str, Uses]
) -> tuple[set[str], set[Choice]]:
    """The nodes that must run, and the choices that decide whether any of them does."""
    leads_to = {choice: flow.reach(flow.targets(choice)) for choice in flow.choices}
    nodes = {name for name in flow.nodes if name not in uses}
    while True:
        size = len(nodes), len(wanted)
        nodes |= {name for name in flow.nodes if name in uses and wanted.intersection(uses[name].writes)}
        choices = {choice for choice, after in leads_to.items() if after & nodes}
        nodes |= {choice.source for choice in choices if choice.router is None}
        for name in (*nodes, *(choice.router for choice in choices if choice.router)):
            wanted = wanted.union(uses[name].reads if name in uses else keys)
        if size == (len(nodes), len(wanted)):
            return nodes, choices


def _with_only(graph: Graph, flow: Flow, nodes: set[str], choices: set[Choice]) -> Graph:
    builder = copy.copy(graph.builder)
    builder.nodes = {name: replace(s) for name, s in builder.nodes.items() if name != _DEFAULT_HANDLER}
    for name in set(flow.nodes) - nodes:
        idle = RunnableLambda(_nothing, name="skipped")
        builder.nodes[name] = replace(builder.nodes[name], runnable=idle, input_schema=builder.state_schema)
    builder.branches = defaultdict(dict, {name: dict(some) for name, some in builder.branches.items()})
    for choice in set(flow.choices) - choices:
        if choice.router:  # it may read what is no longer written
            branches = builder.branches[choice.source]
            branches[choice.router] = branches[choice.router]._replace(path=RunnableLambda(_end), ends=None)
    pruned = builder.compile(
        graph.checkpointer,
        cache=graph.cache,
        store=graph.store,
        interrupt_before=_listed(graph.interrupt_before_nodes, nodes),
        interrupt_after=_listed(graph.interrupt_after_nodes, nodes),
        debug=graph.debug,
        name=graph.name,
        transformers=graph.stream_transformers,
    )
    pruned.config, pruned.step_timeout = graph.config, graph.step_timeout
    return pruned


def _listed(interrupts: Iterable[str], running: set[str]) -> list[str]:
    """Nobody is asked to approve a node that will not run."""
    return sorted(running if interrupts == "*" else running.intersection(interrupts))


def _nothing(state: Any) -> None:
    return None


def _end(state: Any) -> str:
    return END


def _require_lists(**given: Collection[str]) -> None:
    for name, keys in given.items():
        if isinstance(keys, str):
            raise TypeError(f"`{name}` is a list of keys; write [{keys!r}]")


def _require_known(place: str, names: Iterable[str], what: str, known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f'{place} "{name}", which is not {what}{suggestion(name, sorted(known))}')
