"""The contest with scaling: GPU-hours at equal goodput, against fixed plans under a tuned autoscaler."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from benchmarks.bursts.scenarios import SERVERS, Half, Scenario
from benchmarks.bursts.stage import Stage
from shunter.simulation.summary import Service
from shunter.simulation.world import World

# For workflows with no `maxQualityLoss`: the scaler's own fields, searched as the autoscaler's are.
SETTINGS = [
    {"target_utilization": share, "scale_up_window": up, "scale_down_window": down}
    for share, up, down in product((0.8, 1.0), ("3m", "10m"), ("5m", "1m"))
]


@dataclass(frozen=True)
class Point:
    goodput: float
    gpu_hours: float
    label: str = ""

    @classmethod
    def of(cls, world: World, half: Half, label: str = "") -> "Point":
        scored = [outcome for outcome in world.outcomes if outcome.at >= half.scored_from]
        return cls(Service.of(scored).goodput, gpu_hours(world, half.scored_from), label)


@dataclass(frozen=True)
class Flexible:
    """Shunter with a `maxQualityLoss`. The losses are the worst tenant's, against its preferred plan."""

    point: Point
    given_up: float  # by the runs that were answered
    lost: float  # by all, when a late or refused run has no quality


@dataclass(frozen=True)
class Result:
    shunter: Point
    rival: Point

    @property
    def ratio(self) -> float:
        return self.shunter.gpu_hours / self.rival.gpu_hours

    @property
    def is_upper_bound(self) -> bool:
        """No rival reaches Shunter's goodput, so the nearest stands in."""
        return self.rival.goodput < self.shunter.goodput

    @classmethod
    def at_equal_goodput(cls, shunter: Point, points: Sequence[Point]) -> "Result":
        return cls(shunter, cheapest(min(shunter.goodput, max(point.goodput for point in points)), points))


def gpu_hours(world: World, since: float = 0.0) -> float:
    """Up to the last arrival, or to now if that is earlier."""
    paid = slice(math.ceil(since), int(world.seconds) + 1)
    return (
        sum(f.gpus * sum(moment.replicas for moment in f.moments[paid]) for f in world.fleets.values()) / 3600
    )


def cheapest(goodput: float, points: Sequence[Point]) -> Point:
    """The fewest GPU-hours at which one point, or a mix of two, reaches `goodput`. It names the nearer."""
    found = [(point.gpu_hours, point.label) for point in points if point.goodput >= goodput]
    for low, high in combinations(sorted(points, key=lambda point: point.goodput), 2):
        if low.goodput < goodput < high.goodput:
            share = (goodput - low.goodput) / (high.goodput - low.goodput)
            hours = low.gpu_hours + share * (high.gpu_hours - low.gpu_hours)
            found.append((hours, (high if share > 0.5 else low).label))
    return Point(goodput, *min(found))


def flexible(stage: Stage, scenario: Scenario, half: Half) -> Flexible:
    world = stage.world(scenario, half).play()
    scored = [outcome for outcome in world.outcomes if outcome.at >= half.scored_from]
    services = [
        (best, Service.of(own))
        for tenant, best in stage.qualities(stage.preferred).items()
        if (own := [outcome for outcome in scored if outcome.workflow == tenant])
    ]
    return Flexible(
        Point.of(world, half),
        max(service.quality_given_up or 0.0 for _, service in services),
        max(best - service.goodput for best, service in services),
    )


def with_setting(stage: Stage, scenario: Scenario, half: Half, setting: Mapping[str, Any]) -> Point:
    world = stage.world(scenario, half, scaling=dict.fromkeys(SERVERS, setting)).play()
    return Point.of(world, half, " ".join(map(str, setting.values())) or "defaults")


def best_setting(stage: Stage, scenario: Scenario, half: Half, rival: Sequence[Point]) -> Mapping[str, Any]:
    """Of SETTINGS, the one with the lowest ratio on that half."""
    return min(
        SETTINGS,
        key=lambda one: Result.at_equal_goodput(with_setting(stage, scenario, half, one), rival).ratio,
    )
