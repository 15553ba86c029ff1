"""What a workflow offers the fleet's planner: its compiled plans, each as a quality and a use of backends.

Every compiled plan keeps `minQuality`, `maxCost` and the deadline, so every mix of them does.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from shunter.planner.problem import Assignment, quality_of
from shunter.planner.shape import shape
from shunter.planner.tasks import problem_for
from shunter.spec.formats.bundle import Bundle
from shunter.spec.formats.plans import Tier, tier_name
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.narrow import cut


@dataclass(frozen=True)
class Choice:
    """One plan, and what a run of it takes from each backend on average."""

    tier: Tier  # the mildest that has this plan; a router takes that tier's plan for its request's outputs
    quality: float  # at most the normal plan's, which is what the workflow's objective asked for
    seconds: Mapping[str, float]
    costs: Mapping[str, float]


@dataclass(frozen=True)
class Choices:
    plans: tuple[Choice, ...]  # the normal one first
    max_loss: float | None  # `maxQualityLoss`
    priority: float
    patience: Mapping[str, float]  # the wait that it can afford at each backend, in calls' lengths

    @property
    def work(self) -> float:
        """Seconds of models' time in a run of the normal plan. Routers count arrivals in this unit."""
        return sum(self.plans[0].seconds.values())


def choices_of(bundle: Bundle) -> Choices:
    """Of all outputs together, in no particular language."""
    goal = bundle.goals[0]
    graph = cut(build_graph(bundle.workflow, as_written=False), goal.alternatives, ())
    problem = problem_for(graph, shape(graph, goal.outputs), bundle.menus_in(None))
    picks = {task.name: {pick.key: pick for pick in task.picks} for task in problem.tasks if task.picks}
    plans: dict[int, Choice] = {}
    by_mildness = sorted(
        zip(bundle.tiers, goal.plans, strict=True),
        key=lambda pair: (sum(pair[0].values()), tier_name(pair[0])),
    )
    for tier, at in by_mildness:
        if at is None or at in plans:
            continue
        keys = bundle.plans[at].steps
        if all(keys[step] in own for step, own in picks.items()):  # a standby has no evidence behind it
            best = next(iter(plans.values())).quality if plans else 1.0
            plans[at] = _choice(bundle, tier, {step: own[keys[step]] for step, own in picks.items()}, best)
    asked = bundle.workflow.priority
    return Choices(
        tuple(plans.values()),
        bundle.workflow.objective.max_quality_loss,
        min((to.priority_for(asked) for to in bundle.backends.values()), default=asked),
        {name: pace.waits[-1] / pace.service_seconds for name, pace in bundle.paces.items()},
    )


def _choice(bundle: Bundle, tier: Tier, plan: Assignment, best: float) -> Choice:
    seconds, costs = defaultdict[str, float](float), defaultdict[str, float](float)
    for pick in plan.values():
        # An option has one cost, which is divided among its backends by their time and their prices.
        weights = [use.seconds * bundle.backends[use.backend].cost.of(1, 1) for use in pick.uses]
        for use, weight in zip(pick.uses, weights, strict=True):
            seconds[use.backend] += pick.chance * use.seconds
            costs[use.backend] += pick.cost * weight / sum(weights) if weight else 0.0
    quality = quality_of(sum(pick.loss for pick in plan.values()))
    return Choice(tier, min(quality, best), dict(seconds), dict(costs))
