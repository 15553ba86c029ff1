"""The graph and the plans for one kind of request: its outputs, its language, the steps that it supplies."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from shunter.engine.plan_set import PlanSet
from shunter.planner.alternatives import choose_alternatives
from shunter.planner.problem import Problem
from shunter.planner.replan import replan
from shunter.planner.shape import shape
from shunter.planner.tasks import problem_for
from shunter.spec.formats.bundle import GENERAL, Bundle
from shunter.spec.formats.plans import Goal, Level, Plan
from shunter.spec.graph.graph import Graph
from shunter.spec.graph.narrow import cut, projected
from shunter.spec.kinds.language import lookup_order

MAX_REQUEST_GRAPHS = 256

_NONE = frozenset[str]()


@dataclass(frozen=True)
class RequestGraph:
    graph: Graph  # narrowed to the request
    plan_set: PlanSet
    outputs: tuple[str, ...]
    costs: Mapping[str, float]  # of each step that makes a call, if it were run; wanted or not

    @cached_property
    def places(self) -> dict[str, int]:
        return {step.name: at for at, step in enumerate(self.graph.spec.steps)}

    @cached_property
    def applications(self) -> list[str]:
        """The steps that it may demand and only the application can run."""
        return sorted(
            name for name in self.graph.behind(self.outputs) if self.graph.nodes[name].step.is_applications
        )


class RequestGraphs:
    def __init__(self, bundle: Bundle, graph: Graph) -> None:
        self._bundle, self._graph = bundle, graph
        self._goals = {(frozenset(goal.outputs), goal.language): goal for goal in bundle.goals}
        self._made: dict[tuple[frozenset[str], str | None, frozenset[str]], RequestGraph] = {}

    def get(
        self, outputs: Sequence[str], language: str | None, supplied: Collection[str] = ()
    ) -> RequestGraph:
        """One that was not compiled is planned on first use, with no solver."""
        wanted = frozenset(outputs)
        if not supplied and (made := self._made.get((wanted, language, _NONE))):
            return made
        compiled = wanted if (wanted, None) in self._goals else frozenset(self._graph.outputs)
        goal = next(g for tag in lookup_order(language) if (g := self._goals.get((compiled, tag))))
        key = wanted, goal.language, frozenset(supplied)
        if key not in self._made:
            if len(self._made) >= MAX_REQUEST_GRAPHS:
                del self._made[next(iter(self._made))]
            self._made[key] = self._make(goal, sorted(wanted), supplied, wanted == compiled and not supplied)
        return self._made[key]

    def _make(
        self, goal: Goal, outputs: list[str], supplied: Collection[str], as_compiled: bool
    ) -> RequestGraph:
        bundle, whole = self._bundle, self._graph
        menus = bundle.menus_in(goal.language)
        alternatives = (
            goal.alternatives
            if as_compiled
            else choose_alternatives(cut(whole, {}, supplied), outputs, menus)
        )
        graph, planned = cut(whole, alternatives, supplied), bundle.plans[goal.plans[0] or 0].steps
        plan_set = None
        if any(graph.nodes[name].step.llm and name not in planned for name in graph.behind(outputs)):
            # It takes another alternative than the compiled plan.
            plan_set = improvised(bundle, graph, outputs, goal.language)
            graph = graph if plan_set else cut(whole, goal.alternatives, supplied)
        # Route plans afresh for a goal whose outputs are not the ones asked for.
        plan_set = plan_set or PlanSet(
            bundle, graph, goal if as_compiled else goal.model_copy(update={"outputs": []}), outputs
        )
        return RequestGraph(projected(graph, whole, outputs), plan_set, tuple(outputs), self._costs)

    @cached_property
    def _costs(self) -> dict[str, float]:
        """By the plan for all outputs, where it has the step."""
        menus, planned = self._bundle.menus_in(None), self._bundle.main_plan.steps
        costs = {}
        for name, node in self._graph.nodes.items():
            if node.step.is_applications:
                continue
            if node.step.llm:
                option = next((o for o in menus[name] if o.key == planned.get(name)), menus[name][0])
                costs[name] = option.cost * node.times
            elif node.step.call:
                costs[name] = 0.0
        return costs


def improvised(
    bundle: Bundle,
    graph: Graph,
    outputs: Sequence[str],
    language: str | None,
    like: Mapping[str, str] | None = None,
) -> PlanSet | None:
    """Plans for steps that no compiled plan covers: a normal one, and one that spares each backend.

    `like` names, for each added step, the template whose options it has. None if nothing fits the limits.
    """
    places = bundle.step_menus[GENERAL] | bundle.step_menus.get(language or GENERAL, {})
    places |= {name: places[template] for name, template in (like or {}).items() if template in places}
    menus, shaped = {name: bundle.menus[at] for name, at in places.items()}, shape(graph, outputs)
    for count_assumed in (True, False):
        problem = problem_for(graph, shaped, menus, count_assumed=count_assumed)
        if (normal := _plan(problem)) is not None:
            break
    else:
        return None
    tiers: list[dict[str, Level]] = [{}]
    plans = [normal]
    for backend in sorted({key.partition("+")[0] for key in normal.steps.values()}):
        tasks = (
            replace(t, picks=tuple(p for p in t.picks if not p.seconds_on(backend)) or t.picks)
            for t in problem.tasks
        )
        if (spared := _plan(replace(problem, tasks=tuple(tasks)))) and spared != normal:
            tiers.append({backend: Level.OVERLOADED})
            plans.append(spared)
    own = bundle.model_copy(update={"step_menus": {GENERAL: places}, "tiers": tiers, "plans": plans})
    return PlanSet(
        own, graph, Goal(outputs=list(outputs), language=language, plans=list(range(len(plans)))), outputs
    )


def _plan(problem: Problem) -> Plan | None:
    found = replan(problem)
    return (
        None if found is None else Plan(steps={n: p.key for n, p in found.items()}, latency_seconds=0, cost=0)
    )
