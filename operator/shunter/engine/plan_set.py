"""A goal's compiled plans, ready to be compared at run time."""

from collections.abc import Collection, Iterator, Sequence

from shunter.planner.problem import Assignment, Axis, Problem
from shunter.planner.replan import HALVINGS, replan
from shunter.planner.shape import shape
from shunter.planner.tasks import problem_for
from shunter.spec.formats.bundle import Bundle
from shunter.spec.formats.plans import Goal, Level, Tier, tier_name
from shunter.spec.graph.graph import Graph

# Re-planning holds up the event loop, once for each set of outputs. This many take about 50 ms.
MAX_REPLANNED_OPTIONS = 2000


class PlanSet:
    """Figures that no Profile gives count as zero here, so that no run is refused on a guess."""

    def __init__(self, bundle: Bundle, graph: Graph, goal: Goal, outputs: Sequence[str]) -> None:
        """`outputs` are the goal's, or some of them, for which its plans are cut down and re-planned."""
        self.language = goal.language
        places = shape(graph, outputs)
        self.times = {place.name: place.times for place in places}
        self.menus = bundle.menus_in(goal.language)
        self.problem = problem_for(graph, places, self.menus, count_assumed=False)
        self.tasks = {task.name: task for task in self.problem.tasks if task.picks}
        sure = (graph.nodes[name] for name in graph.behind(outputs, sure=True) if name in self.tasks)
        self.sure = [node.step.name for node in sure if not (node.when or node.step.on_error)]
        self.picks = picks = {
            n: {p.key: p for p in task.picks + task.standbys} for n, task in self.tasks.items()
        }
        self.backends = sorted(
            {use.backend for own in picks.values() for p in own.values() for use in p.uses}
        )

        assignments: dict[int, Assignment] = {
            index: {name: own[bundle.plans[index].steps[name]] for name, own in picks.items()}
            for index in dict.fromkeys(goal.plans)
            if index is not None
        }
        self._tiers = [
            (tier, assignments.get(-1 if at is None else at))
            for tier, at in zip(bundle.tiers, goal.plans, strict=True)
        ]
        self.normal = next(iter(assignments.values()))
        if set(outputs) != set(goal.outputs):
            estimated = problem_for(graph, places, self.menus)
            if keys := _better_keys(estimated, self.normal):
                self._prefer({name: own[keys[name]] for name, own in picks.items()})
        plans = {id(plan): plan for _, plan in self._tiers if plan is not None}
        ranked = sorted(plans.values(), key=lambda plan: self.problem.predict(plan)[self.problem.optimize])
        by_mildness = sorted(self._tiers, key=lambda pair: (sum(pair[0].values()), tier_name(pair[0])))
        self._ranked = [(next(tier for tier, own in by_mildness if own is plan), plan) for plan in ranked]
        self._nearest: dict[frozenset[tuple[str, Level]], Assignment | None] = {}
        self._footprints = {
            frozenset(backend for pick in plan.values() for backend in pick.backends) for plan in ranked
        }

    def plans_for(self, tier: Tier) -> Iterator[tuple[Tier, Assignment]]:
        """That tier's plan, then the others from best to worst, each with the mildest tier that has it."""
        own = self.plan_of(tier)
        if own is not None:
            yield tier, own
        for mildest, plan in self._ranked:
            if plan is not own:
                yield mildest or tier, plan

    def can_spare(self, backends: Collection[str]) -> bool:
        """Whether some plan uses none of them."""
        return any(used.isdisjoint(backends) for used in self._footprints)

    def _prefer(self, plan: Assignment) -> None:
        """Makes it the normal plan, and that of each tier that had the old one and whose load it spares."""
        old, self.normal = self.normal, plan
        burdened = {
            backend
            for backend in self.backends
            if any(pick.seconds_on(backend) > old[step].seconds_on(backend) for step, pick in plan.items())
        }
        self._tiers = [
            (tier, plan if own is old and burdened.isdisjoint(tier) else own) for tier, own in self._tiers
        ]

    def plan_of(self, tier: Tier) -> Assignment | None:
        """A tier that was not compiled takes the plan of the nearest that was."""
        key = frozenset(tier.items())
        if key not in self._nearest:
            if len(self._nearest) > 4096:
                self._nearest.clear()
            self._nearest[key] = min(self._tiers, key=lambda compiled: _distance(compiled[0], tier))[1]
        return self._nearest[key]


def _better_keys(problem: Problem, cut_down: Assignment) -> dict[str, str] | None:
    """Spends what the steps that were left out would have spent. None if that gains nothing."""
    searches = HALVINGS + 2 if problem.optimize is Axis.LATENCY else 1
    if searches * sum(len(task.picks) for task in problem.tasks) > MAX_REPLANNED_OPTIONS:
        return None
    if (found := replan(problem)) is None:
        return None
    old = {t.name: p for t in problem.tasks for p in t.picks if p.key == cut_down[t.name].key}
    after, before = ([problem.predict(plan)[axis] for axis in problem.priorities] for plan in (found, old))
    return {name: pick.key for name, pick in found.items()} if after < before or problem.broken(old) else None


def _distance(compiled: Tier, live: Tier) -> tuple[int, int]:
    pairs = [(compiled.get(name, 0), live.get(name, 0)) for name in {*compiled, *live}]
    return sum((a == Level.DOWN) != (b == Level.DOWN) for a, b in pairs), sum((a - b) ** 2 for a, b in pairs)
