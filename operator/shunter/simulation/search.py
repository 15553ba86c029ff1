"""Finds a fixed fleet that meets every objective in simulation, and has no cheaper neighbour that does.

The fleet's ILP proposes, for ever longer calls until a proposal holds. Then replicas are removed or swapped.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from shunter.planner.fleet import ilp
from shunter.planner.fleet.problem import FleetProblem, Limits
from shunter.simulation.summary import Service

MAX_SIMULATIONS = 60
GROWTH, GROWTHS = 1.15, 30

Counts = Mapping[str, int]  # replicas, by fleet


@dataclass(frozen=True)
class Trial:
    replicas: Counts
    service: Service
    workflows: Mapping[str, Service]
    breaches: Mapping[str, list[str]]  # of the workflows that have any
    hosted_cost: float = 0.0  # an hour


class Search:
    def __init__(self, problem: FleetProblem, simulate: Callable[[Counts], Trial]) -> None:
        self.supplies = {name: one for name, one in problem.supplies.items() if one.concurrency}
        self.trials: list[Trial] = []
        self.is_cut_short = False
        self._problem, self._simulate = problem, simulate

    def gpus(self, counts: Counts, namespace: str | None = None) -> int:
        return sum(s.gpus * counts[n] for n, s in self.supplies.items() if namespace in (None, s.namespace))

    def excesses(self, counts: Counts) -> dict[str | None, int]:
        """GPUs over each namespace's share, and, under None, over the budget."""
        limits = self._problem.limits
        bounds = [(None, limits.gpus), *limits.gpus_by_namespace.items()]
        over = {space: self.gpus(counts, space) - most for space, most in bounds if most is not None}
        return {space: gpus for space, gpus in over.items() if gpus > 0}

    def cheapest(self) -> Trial:
        """If it has breaches, it is the largest fleet allowed. It may be over the limits on GPUs."""
        best = self._enough()
        while not best.breaches and (cheaper := self._cheaper(best)):
            best = cheaper
        return best

    def next_step(self, best: Trial) -> Trial | None:
        """The one more replica that adds most goodput for each of its GPUs."""
        more = [
            (self.trial({**best.replicas, name: best.replicas[name] + 1}), supply.gpus)
            for name, supply in self.supplies.items()
            if supply.gpus and best.replicas[name] < supply.most and self._may_go_on()
        ]
        gains = [((one.service.goodput - best.service.goodput) / gpus, one) for one, gpus in more]
        return max(gains, key=lambda gain: gain[0])[1] if gains else None

    def trial(self, counts: Counts) -> Trial:
        if not (found := next((one for one in self.trials if one.replicas == counts), None)):
            self.trials.append(found := self._simulate(counts))
        return found

    def _may_go_on(self) -> bool:
        self.is_cut_short |= len(self.trials) >= MAX_SIMULATIONS
        return not self.is_cut_short

    def _enough(self) -> Trial:
        counts = {name: supply.least for name, supply in self.supplies.items()}
        largest = {name: supply.most for name, supply in self.supplies.items()}
        problem = replace(self._problem, limits=Limits(gpu_hour_price=self._problem.limits.gpu_hour_price))
        for growths in range(GROWTHS):
            longer = {n: replace(s, stretch=s.stretch * GROWTH**growths) for n, s in problem.supplies.items()}
            if sizing := ilp.size(replace(problem, supplies=longer)):
                counts = {name: max(count, sizing.replicas[name]) for name, count in counts.items()}
            if not (found := self.trial(counts)).breaches:
                return found
            if any(counts[name] == most for name, most in largest.items()) and self.trial(largest).breaches:
                break
        return self.trial(largest)

    def _cheaper(self, best: Trial) -> Trial | None:
        for counts in self._neighbours(best.replicas):
            failed = (one.replicas for one in self.trials if one.breaches)
            if any(all(counts[name] <= other[name] for name in counts) for other in failed):
                continue
            if not self._may_go_on():
                break
            if not (found := self.trial(counts)).breaches and self._rank(found) < self._rank(best):
                return found
        return None

    def _neighbours(self, counts: Counts) -> Iterator[Counts]:
        """With fewer of one fleet's replicas, then with one of them swapped for fewer GPUs of another's."""
        spare = [name for name, supply in self.supplies.items() if counts[name] > supply.least]
        spare.sort(key=lambda name: -self.supplies[name].gpus)
        for name in spare:
            room = counts[name] - self.supplies[name].least
            for fewer in dict.fromkeys((room // 4 or 1, room // 16 or 1, 1)):
                yield {**counts, name: counts[name] - fewer}
        for name in spare:
            for other, supply in self.supplies.items():
                more = min((self.supplies[name].gpus - 1) // (supply.gpus or 1), supply.most - counts[other])
                if other != name and more > 0:
                    yield {**counts, name: counts[name] - 1, other: counts[other] + more}

    def _rank(self, one: Trial) -> tuple[int, float, int]:
        cost = self.gpus(one.replicas) + one.hosted_cost / self._problem.limits.gpu_hour_price
        return sum(self.excesses(one.replicas).values()), cost, sum(one.replicas.values())
