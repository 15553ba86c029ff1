"""What the graph alone says about a goal: which steps may run, how likely, how much they matter, and when."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from shunter.spec.graph.graph import Graph

# An error matters less with each model that stands between it and an output, since that one may recover.
IMPACT_DECAY = 0.8
IMPACT_FLOOR = 0.3
_MAX_ALTERNATIVES = 32

# One way in which a step comes to be demanded: the conditions that must all hold, with their chances.
_Way = frozenset[tuple[str, float]]
_ALWAYS: frozenset[_Way] = frozenset({frozenset()})


@dataclass(frozen=True)
class Place:
    """A step's place in one goal."""

    name: str
    follows: tuple[str, ...]  # steps that end before it can start
    chance: float
    impact: float
    times: float = 1.0  # calls, each time that it runs
    rounds: float = 1.0  # those of them that follow one another
    answers: float = 1.0  # those of them that must be right
    waiting: float = 0.0  # seconds, between them


def shape(graph: Graph, outputs: Sequence[str]) -> list[Place]:
    """Every step that the outputs may demand, each after those that it follows."""
    possible = graph.behind(outputs)
    names = [name for name in graph.nodes if name in possible]
    chances, impacts = _chances(graph, outputs, names), _impacts(graph, outputs, names)
    order = _schedule(graph, names, _gates_waited_for(graph, outputs, names))
    return [
        Place(
            name,
            follows,
            chances[name],
            impacts[name],
            graph.nodes[name].times,
            graph.nodes[name].rounds,
            graph.nodes[name].answers,
            graph.nodes[name].waiting,
        )
        for name, follows in order.items()
    ]


def _impacts(graph: Graph, outputs: Sequence[str], names: list[str]) -> dict[str, float]:
    reach: defaultdict[str, float] = defaultdict(float, dict.fromkeys(graph.roots(outputs), 1.0))
    impacts = {}
    for name in reversed(names):
        node = graph.nodes[name]
        impacts[name] = max(reach[name], IMPACT_FLOOR) if node.step.impact is None else node.step.impact
        for parent in node.parents:
            damped = node.step.llm and parent not in node.gate.steps  # nothing recovers from a wrong branch
            reach[parent] = max(reach[parent], reach[name] * (IMPACT_DECAY if damped else 1))
    return impacts


def _chances(graph: Graph, outputs: Sequence[str], names: list[str]) -> dict[str, float]:
    """Nested conditions multiply and different ways add: exact for branches that exclude each other."""
    alternatives: defaultdict[str, frozenset[_Way]] = defaultdict(
        frozenset, dict.fromkeys(graph.roots(outputs), _ALWAYS)
    )
    chances = {}
    for name in reversed(names):
        node = graph.nodes[name]
        demanded = runs = _simplest(alternatives[name])
        if node.when and node.step.probability is not None:
            runs = _simplest(frozenset(way | {(node.when.source, node.step.probability)} for way in demanded))
        chances[name] = min(1.0, math.fsum(math.prod(sorted(chance for _, chance in way)) for way in runs))
        fails = runs
        if on_error := node.step.on_error:
            fails = frozenset(way | {(f"{name} fails", on_error.probability)} for way in runs)
        for parent in node.parents:
            lazily = fails if on_error and parent in node.on_failure else runs
            alternatives[parent] |= demanded if parent in node.gate.steps else lazily
    return chances


def _simplest(alternatives: frozenset[_Way]) -> frozenset[_Way]:
    if len(alternatives) > _MAX_ALTERNATIVES:
        return _ALWAYS
    return frozenset(way for way in alternatives if not any(other < way for other in alternatives))


def _gates_waited_for(graph: Graph, outputs: Sequence[str], names: list[str]) -> dict[str, set[str]]:
    """For each step that only a branch demands, the steps that decide such branches."""
    sure = graph.behind(outputs, sure=True)
    waits: defaultdict[str, set[str]] = defaultdict(set)
    for name in reversed(names):
        node = graph.nodes[name]
        for parent in node.parents:
            if parent not in sure:
                waits[parent] |= waits[name]
                if parent not in node.gate.steps:
                    waits[parent].update(node.gate.steps)
    # A step with an unsure parent already waits through it.
    return {name: waits[name] - {name} for name in names if sure.issuperset(graph.nodes[name].parents)}


def _schedule(graph: Graph, names: list[str], waits: dict[str, set[str]]) -> dict[str, tuple[str, ...]]:
    """Orders steps by data and by waits. A wait that would close a cycle cannot happen, and is dropped."""
    position = {name: at for at, name in enumerate(names)}
    before = {name: {*graph.nodes[name].parents, *waits.get(name, ())} for name in names}
    blockers = {name: len(earlier) for name, earlier in before.items()}
    later = defaultdict(list)
    for name in names:
        for earlier in before[name]:
            later[earlier].append(name)
    free = [position[name] for name in names if not blockers[name]]
    unplaced = iter(names)
    order: dict[str, tuple[str, ...]] = {}
    while len(order) < len(names):
        name = names[heapq.heappop(free)] if free else next(n for n in unplaced if n not in order)
        order[name] = tuple(sorted((n for n in before[name] if n in order), key=position.__getitem__))
        for reader in later[name]:
            blockers[reader] -= 1
            if not blockers[reader] and reader not in order:
                heapq.heappush(free, position[reader])
    return order
