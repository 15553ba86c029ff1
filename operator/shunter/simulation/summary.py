"""The figures of a finished simulation."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from shunter.simulation.fleet import Fleet, Moment
from shunter.simulation.runs import Fate, RunResult
from shunter.simulation.world import World


@dataclass(frozen=True)
class Service:
    """How some runs fared. Latency and quality are of those that were answered."""

    runs: int
    goodput: float  # the expected share that was answered right and on time
    answered: int
    late: int
    refused: int
    quality: float | None
    quality_given_up: float | None  # against the normal plan
    p50_seconds: float | None
    p95_seconds: float | None
    tiers: dict[str, int]

    @classmethod
    def of(cls, outcomes: Sequence[RunResult]) -> "Service":
        answered = [outcome for outcome in outcomes if outcome.fate is Fate.ANSWERED]
        fates = Counter(outcome.fate for outcome in outcomes)
        seconds = sorted(outcome.seconds for outcome in answered)
        return cls(
            runs=len(outcomes),
            goodput=math.fsum(outcome.quality for outcome in answered) / max(1, len(outcomes)),
            answered=len(answered),
            late=fates[Fate.LATE],
            refused=fates[Fate.REFUSED],
            quality=fmean(o.quality for o in answered) if answered else None,
            quality_given_up=fmean(o.best_quality - o.quality for o in answered) if answered else None,
            p50_seconds=_percentile(seconds, 0.5),
            p95_seconds=_percentile(seconds, 0.95),
            tiers=dict(Counter(outcome.tier for outcome in outcomes if outcome.tier).most_common()),
        )


@dataclass(frozen=True)
class Capacity:
    """What one fleet took, from the start of the trace to its last arrival."""

    name: str
    mean_replicas: float
    peak_replicas: int
    gpu_hours: float
    utilization: float
    peak_waiting: int

    @classmethod
    def of(cls, fleet: Fleet, moments: Sequence[Moment]) -> "Capacity":
        return cls(
            name=fleet.name,
            mean_replicas=fmean(moment.replicas for moment in moments),
            peak_replicas=max(moment.replicas for moment in moments),
            gpu_hours=sum(moment.replicas for moment in moments) * fleet.gpus / 3600,
            utilization=sum(m.running for m in moments)
            / max(1, sum(max(m.slots, m.running) for m in moments)),
            peak_waiting=max(moment.waiting for moment in moments),
        )


def capacities(world: World) -> list[Capacity]:
    fleets = dict.fromkeys(world.fleets.values())
    return [Capacity.of(fleet, fleet.moments[: int(world.seconds) + 1]) for fleet in fleets]


def _percentile(ordered: Sequence[float], share: float) -> float | None:
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None
