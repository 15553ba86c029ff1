"""One program for the whole fleet: for replicas, or, with those fixed, for prices.

Demand is a few levels, from lulls to bursts, each with its share of the time. Every workflow has a mix of
plans at each level, and its `maxQualityLoss` binds over all levels together. A burst can therefore go to a
small model, if the lulls make up for it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from shunter.planner.fleet.choices import Choice
from shunter.planner.fleet.problem import SAMPLE_SECONDS, Allotments, Demand, FleetProblem, Sizing
from shunter.planner.fleet.solver import CutShort, Program
from shunter.spec.formats.load import Allotment, Share
from shunter.spec.kinds.workflow import DEFAULT_PRIORITY

TIME_LIMIT_SECONDS = 10.0  # a safety net; the search stops on its gap or its nodes, which repeat exactly
LEVELS = (0.0, 0.25, 0.5, 0.75, 0.93, 1.0)  # bounds, as shares of all work in order of demand
MANY, LEVELS_OF_MANY = 100, (0.0, 0.5, 0.9, 1.0)  # the sum of that many workflows' demand is smoother
SPAN = 1.5  # the time that a run works and may queue, over the time that it works
LEAST_SLOTS = 1e-3  # any use of a fleet must need a replica, whatever the solver's tolerances

# The objective is in GPUs. Quality within a workflow's allowance only breaks ties, and beyond it comes first.
QUALITY_WEIGHT = 0.5
EXCESS_WEIGHT = 1e5
SIZING_EXCESS_WEIGHT = 1e7  # so that TOLERANCE outweighs a large replica, at any share and priority
LEAST_SHARE = 0.01  # a workflow with little traffic still gets the replica that it needs
TOLERANCE = 5e-4  # of quality: a loss that is over its allowance by less counts as kept
TARGET_WEIGHT = 10.0  # for each replica that `targetUtilization` lacks; a target refuses no run
HOSTED_WEIGHT = 10.0  # with replicas fixed: of the most that hosted backends could cost


def size(problem: FleetProblem, seconds: float = TIME_LIMIT_SECONDS) -> Sizing | None:
    """The fewest GPUs that keep every workflow within its loss. None if the search was cut short."""
    with suppress(CutShort):
        return _Model(problem, sizing=True).sizing(seconds)
    return None


def allot(problem: FleetProblem, seconds: float = TIME_LIMIT_SECONDS) -> Allotments | None:
    """The best use of the ready replicas at the mean of the rates. None if the search was cut short."""
    supplies = {name: replace(s, least=s.ready, most=s.ready) for name, s in problem.supplies.items()}
    with suppress(CutShort):
        return _Model(FleetProblem(supplies, problem.demands), sizing=False).allotments(seconds)
    return None


@dataclass(frozen=True)
class _Level:
    time: float  # its share of it
    rates: Sequence[float]  # of each workflow


def _as_felt(demand: Demand) -> NDArray[np.float64]:
    """A burst that is shorter than a run is spread over the run's length. The samples are taken as a ring."""
    rates = np.array(demand.rates, dtype=float)
    span = min(max(1, round(SPAN * demand.choices.work / SAMPLE_SECONDS)), len(rates))
    return np.convolve(np.concatenate([rates[len(rates) - span + 1 :], rates]), np.ones(span) / span, "valid")


def _levels(demands: Sequence[Demand], bounds: Sequence[float]) -> list[_Level]:
    """Moments of like total work are taken together, so workflows that peak apart can share replicas."""
    if not demands:
        return []
    rates = np.array([_as_felt(demand) for demand in demands])
    work = np.array([demand.choices.work for demand in demands]) @ rates
    order = np.argsort(work, kind="stable")
    reached = (np.cumsum(work[order]) - work[order] / 2) / (work.sum() or 1.0)
    cuts = [0, *np.searchsorted(reached, bounds[1:-1]).tolist(), len(order)]
    return [
        _Level((end - start) / len(order), rates[:, order[start:end]].mean(axis=1).tolist())
        for start, end in pairwise(cuts)
        if end > start
    ]


@dataclass(frozen=True)
class _Column:
    """The share of a workflow's runs, at one level, that take one plan or are refused."""

    at: int
    level: int
    plan: Choice | None
    runs: float  # the level's share of all the workflow's runs
    slots: Mapping[str, float]


class _Model:
    def __init__(self, problem: FleetProblem, *, sizing: bool) -> None:
        self._problem, self._is_sizing = problem, sizing
        self._demands = {name: one for name, one in problem.demands.items() if any(one.rates) and one.plans}
        lowest = min([DEFAULT_PRIORITY, *(one.choices.priority for one in self._demands.values())])
        self._excess_weight = SIZING_EXCESS_WEIGHT * DEFAULT_PRIORITY / lowest if sizing else EXCESS_WEIGHT
        bounds = LEVELS if len(self._demands) <= MANY else LEVELS_OF_MANY
        self._levels = _levels(list(self._demands.values()), bounds if sizing else (0.0, 1.0))
        self._program = Program()
        self._columns: dict[str, list[_Column]] = {}
        self._allowances: dict[str, tuple[int, int, float]] = {}  # its row, its excess, its quality's weight
        self._capacities: dict[tuple[str, int], int] = {}
        self._hosted: dict[int, float] = {}
        self._replicas = {
            name: self._program.variable(supply.gpus or 1e-3, supply.least, supply.most, whole=True)
            for name, supply in problem.supplies.items()
            if supply.concurrency
        }
        self._add_workflows()
        self._add_capacities()
        self._add_hosted_costs()
        if sizing:
            self._add_starts()
            self._add_budgets()

    def sizing(self, seconds: float) -> Sizing:
        values, losses, short = self._program.solve(seconds).values, {}, []
        loads = {name: [0.0] * len(self._levels) for name in self._problem.supplies}
        for name, columns in self._columns.items():
            best = self._demands[name].choices.plans[0].quality
            losses[name] = sum(values[c.at] * c.runs * _loss(best, c.plan) for c in columns)
            refused = sum(values[c.at] * c.runs for c in columns if c.plan is None)
            if max(values[self._allowances[name][1]], refused) > TOLERANCE:
                short.append(name)
            for column in columns:
                for fleet, slots in column.slots.items():
                    loads[fleet][column.level] += values[column.at] * slots
        times = [level.time for level in self._levels]
        return Sizing(
            {name: round(values[at]) for name, at in self._replicas.items()},
            losses,
            {name: float(np.dot(times, load)) for name, load in loads.items()},
            {name: max(load, default=0.0) for name, load in loads.items()},
            short,
        )

    def allotments(self, seconds: float) -> Allotments:
        solution, found = self._program.solve(seconds), {}
        for name, demand in self._demands.items():
            rate = fmean(demand.rates)
            taken = [(c.plan, solution.values[c.at]) for c in self._columns[name] if c.plan]
            taken = [(plan, share) for plan, share in taken if share > 1e-4]
            row, _, weight = self._allowances[name]
            # What the objective gives for the logarithm of this workflow's quality, in which routers reckon.
            worth = (weight + abs(solution.duals[row])) * max(demand.choices.plans[0].quality, 1e-3)
            prices = {
                backend: abs(solution.duals[at]) * rate * self._problem.supplies[fleet].stretch / worth
                for backend, fleet in demand.fleets.items()
                if (at := self._capacities.get((fleet, 0))) is not None
            }
            served = sum(share for _, share in taken)
            found[name] = Allotment(
                mix=[Share(tier=dict(plan.tier), share=round(share / served, 4)) for plan, share in taken],
                prices={
                    backend: min(float(f"{price:.3g}"), 1e9) for backend, price in prices.items() if price
                },
            )
        return found

    def _add_workflows(self) -> None:
        means = [sum(one.time * one.rates[at] for one in self._levels) for at in range(len(self._demands))]
        total = sum(means)
        for at, (name, demand) in enumerate(self._demands.items()):
            choices, share, plans = demand.choices, means[at] / total, demand.plans
            rank, best = choices.priority / DEFAULT_PRIORITY, choices.plans[0].quality
            weight = QUALITY_WEIGHT * share * rank
            penalty = self._excess_weight * rank * (max(share, LEAST_SHARE) if self._is_sizing else share)
            columns = self._columns[name] = []
            for number, level in enumerate(self._levels):
                rate, first = level.rates[at], len(columns)
                runs = level.time * rate / means[at]
                for plan in (*plans, None) if rate else ():
                    # Of plans of equal quality the normal one goes first. No allowance covers a refusal.
                    cost = weight * (_loss(best, plan) + 1e-3 * (plan is not choices.plans[0]))
                    variable = self._program.variable(runs * (cost + penalty * best * (plan is None)))
                    slots = self._slots(demand, plan, rate) if plan else {}
                    columns.append(_Column(variable, number, plan, runs, slots))
                    if plan and choices.max_loss is not None:
                        self._hosted[variable] = level.time * rate * self._hosted_cost(demand, plan)
                if rate:
                    self._program.row({column.at: 1.0 for column in columns[first:]}, 1.0, 1.0)
            excess = self._program.variable(penalty)
            lost = {c.at: c.runs * _loss(best, c.plan) for c in columns if c.plan}
            self._allowances[name] = (
                self._program.row(lost | {excess: -1.0}, choices.max_loss or 0.0),
                excess,
                weight,
            )

    def _slots(self, demand: Demand, plan: Choice, rate: float) -> dict[str, float]:
        slots = defaultdict[str, float](float)
        for backend, seconds in plan.seconds.items():
            fleet = demand.fleets[backend]
            slots[fleet] += max(LEAST_SLOTS, rate * seconds * self._problem.supplies[fleet].stretch)
        return slots

    def _hosted_cost(self, demand: Demand, plan: Choice) -> float:
        return sum(cost for name, cost in plan.costs.items() if demand.fleets[name] not in self._replicas)

    def _add_hosted_costs(self) -> None:
        if self._is_sizing:
            scale = 3600 / self._problem.limits.gpu_hour_price
        else:
            most = sum(max(self._hosted.get(c.at, 0.0) for c in own) for own in self._columns.values())
            scale = HOSTED_WEIGHT / (most or 1.0)
        for at, cost in self._hosted.items():
            self._program.costs[at] += scale * cost

    def _add_capacities(self) -> None:
        loads = defaultdict[tuple[str, int], dict[int, float]](dict)
        for column in (column for own in self._columns.values() for column in own):
            for fleet, slots in column.slots.items():
                loads[fleet, column.level][column.at] = slots
        utilizations = self._problem.utilizations()
        for fleet, replicas in self._replicas.items():
            supply = self._problem.supplies[fleet]
            assert supply.concurrency
            each, mean = supply.concurrency * utilizations[fleet], dict[int, float]()
            other = min(supply.other, each * supply.most)  # others may fill it, and no more
            # Under a tight budget, there may be no room even for them.
            crowded = self._program.variable(
                10 * self._excess_weight / each, 0, max(0.0, other - each * supply.least)
            )
            for number, level in enumerate(self._levels):
                if load := loads.get((fleet, number)):
                    self._capacities[fleet, number] = self._program.row(
                        load | {replicas: -each, crowded: -1.0}, -other
                    )
                    mean |= {at: level.time * slots for at, slots in load.items()}
            if self._is_sizing and mean and supply.target_utilization < 1:
                each = supply.concurrency * supply.target_utilization
                beyond = self._program.variable(TARGET_WEIGHT / each)
                self._program.row(mean | {replicas: -each, beyond: -1.0}, -supply.other)

    def _add_starts(self) -> None:
        for fleet, replicas in self._replicas.items():
            supply = self._problem.supplies[fleet]
            started = self._program.variable(self._problem.start_cost * supply.gpus)
            self._program.row({replicas: 1.0, started: -1.0}, supply.replicas)

    def _add_budgets(self) -> None:
        limits, supplies = self._problem.limits, self._problem.supplies
        groups = [(limits.gpus, list(self._replicas))] + [
            (most, [name for name in self._replicas if supplies[name].namespace == namespace])
            for namespace, most in limits.gpus_by_namespace.items()
        ]
        for most, names in groups:
            if most is not None:
                # What cannot be given up may already be over the budget. Then nothing more is taken.
                least = sum(supplies[name].least * supplies[name].gpus for name in names)
                gpus = {self._replicas[name]: float(supplies[name].gpus) for name in names}
                self._program.row(gpus, max(most, least))


def _loss(best: float, plan: Choice | None) -> float:
    return best - plan.quality if plan else best
