"""The contest with scaling: Shunter against a queue-threshold autoscaler with no tiers, at equal goodput."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, TypeVar

from benchmarks.bursts import rivals
from benchmarks.bursts.rivals import QueueAutoscaler, StaticPlan
from benchmarks.bursts.scenarios import Half, Scenario
from benchmarks.bursts.stage import Stage
from shunter.simulation.summary import Service, capacities
from shunter.simulation.world import World

T = TypeVar("T")

# Each is a target for each replica, and whether running requests count towards it.
TRIGGERS = ((2, False), (16, False), (64, False), (13, True), (32, True))
FULL_TRIGGERS = (*((n, False) for n in (1, 2, 4, 8, 16, 32, 64)), *((n, True) for n in (8, 11, 13, 16, 32)))

# Shunter's own fields for the same things, searched in the same way.
SETTINGS = [
    {"target_utilization": share, "scale_up_window": up, "scale_down_window": down}
    for share, up, down in product((0.8, 1.0), ("3m", "10m"), ("5m", "1m"))
]


@dataclass(frozen=True)
class Point:
    goodput: float
    gpu_hours: float

    @classmethod
    def of(cls, world: World) -> "Point":
        return cls(Service.of(world.outcomes).goodput, sum(fleet.gpu_hours for fleet in capacities(world)))


@dataclass(frozen=True)
class Curve:
    """The autoscaler's best settings, as they did on each half."""

    first: list[Point]
    second: list[Point]

    def __add__(self, other: "Curve") -> "Curve":
        return Curve(self.first + other.first, self.second + other.second)


@dataclass(frozen=True)
class Result:
    shunter: Point
    rival: Point
    setting: str = ""

    @property
    def ratio(self) -> float:
        return self.shunter.gpu_hours / self.rival.gpu_hours

    @classmethod
    def at_equal_goodput(cls, shunter: Point, points: Sequence[Point]) -> "Result":
        """If no setting reaches Shunter's goodput, the nearest stands in, and the ratio is an upper bound."""
        goodput = min(shunter.goodput, max(point.goodput for point in points))
        return cls(shunter, Point(goodput, _hours_for(goodput, points)))


def grid(*, full: bool) -> list[QueueAutoscaler]:
    """A floor of many replicas is plain over-provisioning, which is often the best answer to bursts."""
    windows, floors = ((60, 180, 300, 600), range(1, 13)) if full else ((60, 300), (1, 3, 5, 8))
    return [
        QueueAutoscaler(target, running, window, floor)
        for (target, running), window, floor in product(FULL_TRIGGERS if full else TRIGGERS, windows, floors)
    ]


def curve(
    stage: Stage, scenario: Scenario, first: Half, second: Half, plan: StaticPlan, *, full: bool
) -> Curve:
    """The settings that no other beat on the first half in both goodput and GPUs, scored on the second."""

    def point(half: Half, autoscaler: QueueAutoscaler) -> Point:
        policies, deployed = rivals.static(plan, autoscaler), set(plan.values())
        return Point.of(
            stage.world(scenario, half, policies, deployed=deployed, least=autoscaler.min_replicas).play()
        )

    chosen = _unbeaten((point(first, autoscaler), autoscaler) for autoscaler in grid(full=full))
    return Curve([seen for seen, _ in chosen], [point(second, autoscaler) for _, autoscaler in chosen])


def best_setting(first: Sequence[Point], rival: Curve) -> Mapping[str, Any]:
    """Of SETTINGS, which did as `first`, the one with the lowest ratio on that half."""
    ratios = [Result.at_equal_goodput(point, rival.first).ratio for point in first]
    return SETTINGS[ratios.index(min(ratios))]


def _hours_for(goodput: float, points: Sequence[Point]) -> float:
    """The fewest GPU-hours at which one setting, or a mix of two, reaches `goodput`."""
    hours = [point.gpu_hours for point in points if point.goodput >= goodput]
    for low, high in combinations(sorted(points, key=lambda point: point.goodput), 2):
        if low.goodput < goodput < high.goodput:
            share = (goodput - low.goodput) / (high.goodput - low.goodput)
            hours.append(low.gpu_hours + share * (high.gpu_hours - low.gpu_hours))
    return min(hours)


def _unbeaten(entries: Iterable[tuple[Point, T]]) -> list[tuple[Point, T]]:
    kept, best = [], -1.0
    for point, entry in sorted(entries, key=lambda pair: (pair[0].gpu_hours, -pair[0].goodput)):
        if point.goodput > best:
            kept.append((point, entry))
            best = point.goodput
    return kept
