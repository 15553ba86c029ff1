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

Alternatives = dict[str, str]


def choose_alternatives(graph: Graph, outputs: Sequence[str], menus: Menus) -> Alternatives:
    """Every combination is planned if there are few; else each `oneOf` in turn is given its best step."""
    few = list(islice(_combinations(graph, outputs, {}), MAX_COMBINATIONS + 1))
    if len(few) <= MAX_COMBINATIONS:
        return _best(graph, outputs, menus, few)
    alternatives = few[0]
    for name in reversed([name for name, node in graph.nodes.items() if "oneOf" in node.parts]):
        if name in alternatives:
            trials = [
                _completed(graph, outputs, alternatives | {name: way})
                for way in graph.nodes[name].parts["oneOf"]
            ]
            alternatives = _best(graph, outputs, menus, [alternatives, *trials])
    return alternatives


def _best(graph: Graph, outputs: Sequence[str], menus: Menus, choices: list[Alternatives]) -> Alternatives:
    """Like a backend, the first is left only on evidence: both it and the other must be profiled."""
    if not choices[1:]:
        return choices[0]
    ranks = []
    for at, alternatives in enumerate(choices):
        narrowed = cut(graph, alternatives)
        places = shape(narrowed, outputs)
        own = {place.name: menus[place.name] for place in places if narrowed.nodes[place.name].step.llm}
        if any(option.accuracy is None for menu in own.values() for option in menu if not option.standby):
            if at == 0:
                return alternatives
            continue
        problem = problem_for(narrowed, places, own)
        plan = replan(problem)
        predicted = problem.predict(plan or problem.best_on(problem.optimize))
        ranks.append(
            (plan is None, [round(predicted[axis], 12) for axis in (*problem.priorities, *MEASURES)], at)
        )
    return choices[min(ranks)[2]]


def _open_choice(graph: Graph, outputs: Sequence[str], alternatives: Mapping[str, str]) -> str | None:
    """The undecided `oneOf` nearest the outputs. Deciding it may put others out of reach."""
    undecided = [
        name for name, node in graph.nodes.items() if "oneOf" in node.parts and name not in alternatives
    ]
    reached = cut(graph, alternatives).behind(outputs) if undecided else ()
    return next((name for name in reversed(undecided) if name in reached), None)


def _combinations(graph: Graph, outputs: Sequence[str], alternatives: Alternatives) -> Iterator[Alternatives]:
    pending = [alternatives]
    while pending:
        alternatives = pending.pop()
        if (name := _open_choice(graph, outputs, alternatives)) is None:
            yield alternatives
        else:
            pending += [alternatives | {name: way} for way in reversed(graph.nodes[name].parts["oneOf"])]


def _completed(graph: Graph, outputs: Sequence[str], alternatives: Alternatives) -> Alternatives:
    whole = next(_combinations(graph, outputs, alternatives))
    reached = cut(graph, whole).behind(outputs)
    return {name: way for name, way in whole.items() if name in reached}
