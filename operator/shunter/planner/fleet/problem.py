"""The fleet's problem and its answers, as plain numbers that can go to a worker process."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from shunter.planner.fleet.choices import Choice, Choices
from shunter.spec.formats.load import Allotment

DEFAULT_GPU_HOUR_PRICE = 2.0
LEAST_UTILIZATION = 0.5
SAMPLE_SECONDS = 2.0  # between two rates of a Demand, and two solves for prices


@dataclass(frozen=True)
class Supply:
    """One fleet. With no `concurrency` it is hosted: it has no limit, and counts by its price."""

    concurrency: float | None  # of a replica
    replicas: int = 1  # ready or loading
    ready: int = 1
    least: int = 1  # equal to `most`, if it is not scaled
    most: int = 1
    gpus: int = 0  # of a replica
    other: float = 0.0  # busy slots, for callers that the problem does not hold
    stretch: float = 1.0  # its calls' lengths, over what their Profiles say
    target_utilization: float = 1.0  # the most that mean demand may fill
    namespace: str = ""


@dataclass(frozen=True)
class Demand:
    """One workflow."""

    choices: Choices
    fleets: Mapping[str, str]  # by backend; one that is left out cannot be used
    rates: Sequence[float]  # runs a second, at the same moments for every workflow

    @property
    def plans(self) -> list[Choice]:
        return [plan for plan in self.choices.plans if plan.seconds.keys() <= self.fleets.keys()]

    def avoiding(self, fleets: Collection[str]) -> "Demand":
        """Without those fleets, unless that would leave it no plan."""
        others = replace(self, fleets={name: one for name, one in self.fleets.items() if one not in fleets})
        return others if others.plans else self


@dataclass(frozen=True)
class Limits:
    gpus: int | None = None
    gpus_by_namespace: Mapping[str, int] = field(default_factory=dict)
    gpu_hour_price: float = DEFAULT_GPU_HOUR_PRICE  # in the unit of the backends' `cost`


@dataclass(frozen=True)
class FleetProblem:
    supplies: Mapping[str, Supply]
    demands: Mapping[str, Demand]
    limits: Limits = Limits()
    start_cost: float = 0.0  # of a new replica, as a share of the cost of keeping one

    def utilizations(self) -> dict[str, float]:
        """How full each fleet may be while the mean wait is half of what its most hurried user can afford.

        With c slots, calls of length s wait about s·u / (c·(1 - u)). Replicas are taken not to pool.
        """
        patience = dict.fromkeys(self.supplies, float("inf"))
        for demand in self.demands.values():
            for backend, fleet in demand.fleets.items():
                patience[fleet] = min(patience[fleet], demand.choices.patience.get(backend, patience[fleet]))
        return {
            name: max(LEAST_UTILIZATION, 1 / (1 + 2 / max(1e-9, (supply.concurrency or 1) * patience[name])))
            for name, supply in self.supplies.items()
        }


@dataclass(frozen=True)
class Sizing:
    replicas: Mapping[str, int]
    losses: Mapping[str, float]  # by workflow: quality below its normal plan's; a refused run has none
    busy: Mapping[str, float]  # by fleet: mean slots that the workflows are to fill
    peak: Mapping[str, float]  # and those at the highest level of demand
    short: Sequence[str]  # workflows that cannot be kept within their `maxQualityLoss`


Allotments = Mapping[str, Allotment]  # by workflow
