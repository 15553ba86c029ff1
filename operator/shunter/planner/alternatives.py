"""Picks among alternatives by what one request demands, so that a step needed anyway is counted once."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from shunter.planner.problem import MEASURES
from shunter.planner.replan import replan
from shunter.planner.shape import shape
from shunter.planner.tasks import Menus, problem_for
from shunter.spec.graph.graph import Graph
from shunter.spec.graph.narrow import cut

MAX_COMBINATIONS = 64

Ways = dict[str, str]


def choose_ways(graph: Graph, outputs: Sequence[str], menus: Menus) -> Ways:
    """Every combination is planned if there are few; else each `oneOf` in turn is given its best step."""
    few = list(islice(_combinations(graph, outputs, {}), MAX_COMBINATIONS + 1))
    if len(few) <= MAX_COMBINATIONS:
        return _best(graph, outputs, menus, few)
    ways = few[0]
    for name in reversed([name for name, node in graph.nodes.items() if "oneOf" in node.parts]):
        if name in ways:
            trials = [
                _completed(graph, outputs, ways | {name: way}) for way in graph.nodes[name].parts["oneOf"]
            ]
            ways = _best(graph, outputs, menus, [ways, *trials])
    return ways


def _best(graph: Graph, outputs: Sequence[str], menus: Menus, choices: list[Ways]) -> Ways:
    """Like a backend, the first is left only on evidence: both it and the other must be profiled."""
    if not choices[1:]:
        return choices[0]
    ranks = []
    for at, ways in enumerate(choices):
        narrowed = cut(graph, ways)
        places = shape(narrowed, outputs)
        own = {place.name: menus[place.name] for place in places if narrowed.nodes[place.name].step.llm}
        if any(option.accuracy is None for menu in own.values() for option in menu if not option.standby):
            if at == 0:
                return ways
            continue
        problem = problem_for(narrowed, places, own)
        plan = replan(problem)
        predicted = problem.predict(plan or problem.best_on(problem.optimize))
        ranks.append(
            (plan is None, [round(predicted[axis], 12) for axis in (*problem.priorities, *MEASURES)], at)
        )
    return choices[min(ranks)[2]]


def _open_choice(graph: Graph, outputs: Sequence[str], ways: Mapping[str, str]) -> str | None:
    """The undecided `oneOf` nearest the outputs. Deciding it may put others out of reach."""
    undecided = [name for name, node in graph.nodes.items() if "oneOf" in node.parts and name not in ways]
    reached = cut(graph, ways).behind(outputs) if undecided else ()
    return next((name for name in reversed(undecided) if name in reached), None)


def _combinations(graph: Graph, outputs: Sequence[str], ways: Ways) -> Iterator[Ways]:
    pending = [ways]
    while pending:
        ways = pending.pop()
        if (name := _open_choice(graph, outputs, ways)) is None:
            yield ways
        else:
            pending += [ways | {name: way} for way in reversed(graph.nodes[name].parts["oneOf"])]


def _completed(graph: Graph, outputs: Sequence[str], ways: Ways) -> Ways:
    whole = next(_combinations(graph, outputs, ways))
    reached = cut(graph, whole).behind(outputs)
    return {name: way for name, way in whole.items() if name in reached}
