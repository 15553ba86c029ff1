"""The contest at fixed capacity: Shunter, the preferred plan, the best static plan, and a fallback rule."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from benchmarks.bursts import rivals
from benchmarks.bursts.rivals import StaticPlan
from benchmarks.bursts.scenarios import OUTSIDE_CALL_SECONDS, SERVERS, Half, Scenario
from benchmarks.bursts.stage import Stage
from shunter.simulation.runs import chance_right
from shunter.simulation.setting import Policies
from shunter.simulation.summary import Service

# The expected waits, in seconds, past which the fallback rule leaves the large and the medium model.
WAITS = (0, 2, 5, 10)
FULL_WAITS = (0, 1, 2, 3, 5, 7, 10, 15, 25)
PROMISING = 20
LOOK_SECONDS = 20.0


@dataclass(frozen=True)
class Result:
    services: Mapping[str, Service]  # by policy
    settings: Mapping[str, str]

    def against(self, rival: str) -> float:
        goodput = self.services[rival].goodput
        return self.services["shunter"].goodput / goodput if goodput else math.inf

    def headroom_captured(self, limit: float) -> float:
        """How far Shunter gets from the best static plan to `limit`. Not a number if those are level."""
        own, static = self.services["shunter"].goodput, self.services["best static"].goodput
        return (own - static) / (limit - static) if limit > static else math.nan


def of_rivals(stage: Stage, scenario: Scenario, first: Half, second: Half, *, full: bool) -> Result:
    limits = tuned_fallback(stage, scenario, first, FULL_WAITS if full else WAITS)
    plan = best_static(stage, scenario, second, full=full)
    policies = {
        "preferred plan": rivals.static(stage.preferred),
        "best static": rivals.static(plan),
        "fallback rule": rivals.fallback(limits),
    }
    return Result(
        {name: service(stage, scenario, second, own) for name, own in policies.items()},
        {
            "best static": " ".join(f"{step}={backend}" for step, backend in plan.items()),
            "fallback rule": "leaves " + ", ".join(f"{name} at {wait:g} s" for name, wait in limits.items()),
        },
    )


def service(stage: Stage, scenario: Scenario, half: Half, policies: Policies) -> Service:
    return Service.of(stage.world(scenario, half, policies).play().outcomes)


def tuned_fallback(stage: Stage, scenario: Scenario, half: Half, waits: tuple[int, ...]) -> dict[str, float]:
    """Grid search. A setting is given up once it has lost more than the best one lost in all."""
    ceiling = stage.qualities({step: _most_accurate(stage, step) for step in stage.preferred})
    best, winner = -1.0, {}
    for pair in sorted(product(waits, repeat=2), key=lambda pair: sum(abs(wait - 4) for wait in pair)):
        limits = dict(zip(SERVERS, map(float, pair), strict=False))
        if (earned := _earned(stage, scenario, half, rivals.fallback(limits), ceiling, best)) > best:
            best, winner = earned, limits
    return winner


def best_static(stage: Stage, scenario: Scenario, half: Half, *, full: bool) -> StaticPlan:
    """The best assignment of steps to models, on the very arrivals that it is then scored on.

    Unless `full`, only the most promising are tried, and then all that differ from the best in one step.
    """
    steps, plans = list(stage.preferred), stage.plans()
    plans.sort(key=lambda plan: -_promise(stage, half, plan))
    best, winner, batch = -1.0, plans[0], plans[: None if full else PROMISING]
    while batch:
        for plan in batch:
            plans.remove(plan)
            earned = _earned(stage, scenario, half, rivals.static(plan), stage.qualities(plan), best)
            if earned > best:
                best, winner = earned, plan
        batch = [plan for plan in plans if sum(plan[step] != winner[step] for step in steps) == 1]
    return winner


def _earned(
    stage: Stage,
    scenario: Scenario,
    half: Half,
    policies: Policies,
    ceiling: Mapping[str, float],
    rival: float,
) -> float:
    """The sum of its runs' qualities; or, as soon as that cannot pass `rival`, a bound that does not."""
    bound = sum(ceiling[arrival.workflow] for arrival in half.arrivals)
    world, counted = stage.world(scenario, half, policies), 0
    while bound > rival and counted < len(half.arrivals):
        world.clock.advance(world.clock.now + LOOK_SECONDS)
        bound -= sum(ceiling[outcome.workflow] - outcome.quality for outcome in world.outcomes[counted:])
        counted = len(world.outcomes)
    return bound


def _most_accurate(stage: Stage, step: str) -> str:
    picks = next(route.tasks[step].picks for route in stage.routes.values() if step in route.tasks)
    return max(picks, key=chance_right).backend


def _promise(stage: Stage, half: Half, plan: StaticPlan) -> float:
    """A guess at its goodput. It only orders the search, so that a good plan soon cuts the others short."""
    runs, busy = Counter(arrival.workflow for arrival in half.arrivals), stage.busy(half, plan)
    for _, name in half.outsiders:
        busy[name] = busy.get(name, 0.0) + OUTSIDE_CALL_SECONDS / SERVERS[name].slots / half.seconds
    load = max(busy.values()) * (1 + stage.assumed.batch_slowdown)
    return sum(runs[name] * quality for name, quality in stage.qualities(plan).items()) / (1 + load**4)
