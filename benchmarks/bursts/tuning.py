"""The search for the best fixed plans and autoscalers. It sees only the first half; the second scores it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

from benchmarks.bursts import rivals
from benchmarks.bursts.elastic import Point, cheapest, gpu_hours
from benchmarks.bursts.rivals import QueueAutoscaler, StaticPlan
from benchmarks.bursts.scenarios import MAX_REPLICAS, SERVERS, Half, Scenario, warmed
from benchmarks.bursts.stage import Stage
from shunter.simulation.world import World

T = TypeVar("T")

# Each is a target for each replica, and whether running requests count towards it.
TRIGGERS = ((2, False), (16, False), (64, False), (13, True), (32, True))
FULL_TRIGGERS = (*((n, False) for n in (1, 2, 4, 8, 16, 32, 64)), *((n, True) for n in (8, 11, 13, 16, 32)))
LOOK_SECONDS = 60.0

# A floor of many replicas is plain over-provisioning, which is often the best answer to bursts. It is given
# for the large model running every step, and each model of a plan has one in proportion to its load.
Setting = tuple[QueueAutoscaler, int]


@dataclass(frozen=True)
class Rival:
    steps: tuple[tuple[str, str], ...]
    autoscaler: QueueAutoscaler
    floors: tuple[tuple[str, int], ...]

    def world(self, stage: Stage, scenario: Scenario, half: Half) -> World:
        plan, scaling = dict(self.steps), {name: {"min_replicas": floor} for name, floor in self.floors}
        return stage.world(scenario, half, rivals.static(plan, self.autoscaler), plan=plan, scaling=scaling)

    def neighbours(self) -> Iterator["Rival"]:
        for (name, floor), change in product(self.floors, (-1, 1)):
            if 1 <= floor + change <= MAX_REPLICAS:
                yield replace(self, floors=tuple((dict(self.floors) | {name: floor + change}).items()))

    def __str__(self) -> str:
        plan = "".join(backend[0].upper() for _, backend in self.steps)
        return f"{plan}, {self.autoscaler}, at least {' '.join(f'{n} {name}' for name, n in self.floors)}"


@dataclass(frozen=True)
class Curves:
    """Rivals that no other of their kind beat on the first half, as they did on the second."""

    best: Sequence[Point]
    preferred: Sequence[Point]
    preferred_or_medium: Sequence[Point]
    preferred_on_first: Sequence[Point]


def grid(*, full: bool) -> list[Setting]:
    windows, floors = ((60, 180, 300, 600), range(1, 13)) if full else ((60, 300), (1, 3, 5, 8))
    return [
        (QueueAutoscaler(target, running, window), floor)
        for floor, (target, running), window in product(floors, FULL_TRIGGERS if full else TRIGGERS, windows)
    ]


def curves(stage: Stage, scenario: Scenario, first: Half, second: Half, *, full: bool) -> Curves:
    """Plans of one model try the whole grid. Unless `full`, mixed plans try what was best for those."""
    search, settings = _Search(stage, scenario, first), grid(full=full)
    kinds, good = [], set[Setting]()
    for plan in (
        stage.preferred,
        *(dict.fromkeys(stage.preferred, name) for name in ("medium", "small", "large")),
    ):
        tried = search.try_plan(plan, settings)
        kinds.append(_unbeaten(search.points))
        good |= {tried[rival] for rival in _on_hull(search.points) if rival in tried}
    for plan in frontier(stage, first):
        search.try_plan(plan, [setting for setting in settings if full or setting in good])
    for rival in _on_hull(search.points):
        for neighbour in rival.neighbours():
            search.try_rival(neighbour)
    preferred, or_medium, half = kinds[0], kinds[1], warmed(first, second)
    scores = {
        rival: Point.of(rival.world(stage, scenario, half).play(), half, str(rival))
        for rival in dict.fromkeys([*_unbeaten(search.points), *preferred, *or_medium])
    }
    return Curves(
        list(scores.values()),
        [scores[rival] for rival in preferred],
        [scores[rival] for rival in (*preferred, *or_medium)],
        [search.points[rival] for rival in preferred],
    )


def frontier(stage: Stage, half: Half) -> list[StaticPlan]:
    """The plans whose quality no other plan, and no mix of two, reaches in fewer GPU-seconds of work."""
    runs, plans, points = Counter(arrival.workflow for arrival in half.arrivals), stage.plans(), {}
    for at, plan in enumerate(plans):
        quality = sum(runs[name] * own for name, own in stage.qualities(plan).items())
        points[at] = Point(quality, sum(SERVERS[name].gpus * n for name, n in stage.busy(half, plan).items()))
    return [plans[at] for at in _on_hull(points)]


class _Search:
    def __init__(self, stage: Stage, scenario: Scenario, half: Half) -> None:
        self.points: dict[Rival, Point] = {}
        self._stage, self._scenario, self._half = stage, scenario, half
        self._tried: set[Rival] = set()

    def try_plan(self, plan: StaticPlan, settings: Iterable[Setting]) -> dict[Rival, Setting]:
        busy, tried = self._stage.busy(self._half, plan), {}
        whole = self._stage.busy(self._half, dict.fromkeys(plan, "large"))["large"]
        for autoscaler, floor in settings:
            floors = {name: min(max(1, round(floor * busy[name] / whole)), MAX_REPLICAS) for name in busy}
            rival = Rival(tuple(plan.items()), autoscaler, tuple(sorted(floors.items())))
            tried[rival] = autoscaler, floor
            self.try_rival(rival)
        return tried

    def try_rival(self, rival: Rival) -> None:
        """It is given up once even a perfect rest of the half, on its floors alone, would leave it beaten."""
        if rival in self._tried:
            return
        self._tried.add(rival)
        arrivals, ceiling = self._half.arrivals, self._stage.qualities(dict(rival.steps))
        world, counted = rival.world(self._stage, self._scenario, self._half), 0
        most = sum(ceiling[arrival.workflow] for arrival in arrivals)
        floor = sum(SERVERS[name].gpus * replicas for name, replicas in rival.floors)
        while (now := world.clock.now) < world.seconds:
            most -= sum(ceiling[outcome.workflow] - outcome.quality for outcome in world.outcomes[counted:])
            counted = len(world.outcomes)
            least = gpu_hours(world) + floor * (int(world.seconds) - now) / 3600
            if any(p.goodput >= most / len(arrivals) and p.gpu_hours <= least for p in self.points.values()):
                return
            world.clock.advance(min(now + LOOK_SECONDS, world.seconds))
        self.points[rival] = Point.of(world.play(), self._half)


def _unbeaten(points: Mapping[T, Point]) -> list[T]:
    kept, best = [], -1.0
    for key, point in sorted(points.items(), key=lambda pair: (pair[1].gpu_hours, -pair[1].goodput)):
        if point.goodput > best:
            kept.append(key)
            best = point.goodput
    return kept


def _on_hull(points: Mapping[T, Point]) -> list[T]:
    """Those that no mix of two beats either."""
    kept = {key: points[key] for key in _unbeaten(points)}
    others = list(kept.values())
    return [key for key, p in kept.items() if p.gpu_hours <= cheapest(p.goodput, others).gpu_hours]
