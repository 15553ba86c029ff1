"""Tests the frontier's options, by falling cost, until one fails. There is no I/O.

The order is fixed before the testing samples are seen, and testing stops at the first failure. So the chance
that any option which passes breaks the bound is no more than that of a single test.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from shunter.engine.record import Spending
from shunter.planner.problem import draw_for
from shunter.quality.optimizing.bounds import samples_needed, upper_bound
from shunter.quality.optimizing.frontier import sequence
from shunter.quality.optimizing.trials import Result, Trial, key_of
from shunter.spec.kinds.profile import Arm
from shunter.spec.kinds.step import Promise

LEAST_CHOOSING = 10
CHOOSING_SHARE = 1 / 3


@dataclass(frozen=True)
class Tested:
    arms: Sequence[Arm]
    estimate: float
    upper: float
    weighted: Sequence[tuple[float, Sequence[Result]]]  # each arm's share, and its result for each sample

    @property
    def cost(self) -> float:
        return sum(share * fmean(one.cost for one in results) for share, results in self.weighted)

    def usage(self) -> dict[str, tuple[float, float, float]]:
        """Mean calls, and tokens read and written, by backend."""
        spent = defaultdict[str, list[tuple[float, Spending]]](list)
        for share, results in self.weighted:
            for backend, one in (item for result in results for item in result.spending.items()):
                spent[backend].append((share / len(results), one))
        return {
            backend: (
                sum(weight * one.calls for weight, one in own),
                sum(weight * one.input_tokens for weight, one in own),
                sum(weight * one.output_tokens for weight, one in own),
            )
            for backend, own in spent.items()
        }


@dataclass(frozen=True)
class Verdict:
    passed: list[Tested] = field(default_factory=list)  # the reference first
    failed: Tested | None = None  # the one at which testing stopped


def least_samples(promise: Promise) -> int:
    return LEAST_CHOOSING + (samples_needed(0, promise.max_disagreement, promise.confidence) or 0)


def split(trials: Sequence[Trial], promise: Promise) -> tuple[Sequence[Trial], Sequence[Trial]]:
    """Those that choose, and those that test. With no bound to test, all choose and all give the figures."""
    if promise.max_disagreement >= 1:
        return trials, trials
    spare = len(trials) - least_samples(promise) + LEAST_CHOOSING
    choosing = max(LEAST_CHOOSING, min(int(len(trials) * CHOOSING_SHARE), spare))
    return trials[:choosing], trials[choosing:]


def verdict(step: str, hull: Sequence[Arm], trials: Sequence[Trial], promise: Promise) -> Verdict:
    tester = Tester(step, trials, promise)
    passed = [tester.test(hull[:1])]
    for arms in sequence(hull):
        if (tested := tester.test(arms)).upper > promise.max_disagreement:
            return Verdict(passed, tested)
        passed.append(tested)
    return Verdict(passed)


class Tester:
    def __init__(self, step: str, trials: Sequence[Trial], promise: Promise) -> None:
        self._trials, self._promise = trials, promise
        self._draws = [draw_for(trial.run, step) for trial in trials]
        self._results: dict[tuple[str, str], list[Result]] = {}

    def test(self, arms: Sequence[Arm]) -> Tested:
        """A call that goes to the reference cannot differ from it, so that arm adds no uncertainty."""
        weighted = [(arm.share, self._results_of(arm)) for arm in arms]
        others = [
            pair for arm, pair in zip(arms, weighted, strict=True) if key_of(arm) != self._promise.reference
        ]
        if len(others) == 2:  # each sample takes the arm that its run would
            share, taken = 1.0, [others[draw >= arms[0].share][1][at] for at, draw in enumerate(self._draws)]
        else:
            share, taken = others[0] if others else (0.0, weighted[0][1])
        differing = sum(result.differs for result in taken)
        upper = share * upper_bound(differing, len(taken), self._promise.confidence)
        if self._promise.max_disagreement >= 1 and others:  # these samples chose it, so they bound nothing
            upper = 1.0
        return Tested(arms, share * differing / len(taken), upper, weighted)

    def _results_of(self, arm: Arm) -> list[Result]:
        if (key := (key_of(arm), repr(arm.gates))) not in self._results:
            self._results[key] = [trial.result(arm) for trial in self._trials]
        return self._results[key]
