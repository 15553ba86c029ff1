"""What a disagreement with the reference costs in right answers, where some samples have labels.

Agreement is no quality: the reference is often wrong where others differ from it. So a disagreement costs the
gap in accuracy over the rate of disagreement, which needs labels on only a few of the samples. A ridge
regression takes that to grow with the logarithm of how much cheaper a backend is, and lets it vary a little
with the backend, and with whether a second one takes its side.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from shunter.planner.evidence import MIN_SAMPLES
from shunter.quality.optimizing.trials import Result, Trial, mean_cost

RIDGE = 30.0  # in labelled disagreements


@dataclass(frozen=True)
class Losses:
    """With no labels, a disagreement costs 1."""

    accuracy: float | None = None  # the reference's
    cheapness: Mapping[str, float] = field(default_factory=dict)  # by backend
    weights: Sequence[float] = ()

    @classmethod
    def measured(cls, trials: Sequence[Trial], reference: str) -> "Losses":
        labelled = [trial for trial in trials if trial.results[reference].right is not None]
        if len(labelled) < MIN_SAMPLES:
            return cls()
        whole = mean_cost(trials, reference)
        costs = {name: mean_cost(trials, name) for name in labelled[0].features}
        cheapness = {name: math.log(max(whole / cost, 1)) if cost else 0.0 for name, cost in costs.items()}
        pairs = [(trial, name) for trial in labelled for name in costs if trial.results[name].in_substance]
        # Two imagined disagreements, one each way, keep the fit sound where there are few real ones.
        imagined = [[max(1.0, *cheapness.values())] + [0.0] * (len(costs) + 1)] * 2
        signs = np.array([*imagined, *(_signs(trial, name, cheapness) for trial, name in pairs)])
        gaps = [0, 1, *(bool(t.results[reference].right) - bool(t.results[one].right) for t, one in pairs)]
        penalty = np.diag([0, *[RIDGE] * (len(costs) + 1)])
        weights = np.linalg.solve(signs.T @ signs + penalty, signs.T @ gaps).tolist()
        return cls(fmean(bool(trial.results[reference].right) for trial in labelled), cheapness, weights)

    def of(self, trial: Trial, result: Result) -> float:
        if self.accuracy is None:
            return float(result.differs)
        if not result.in_substance:
            return 0.0
        signs = _signs(trial, result.answered_by, self.cheapness)
        return max(0.0, sum(weight * sign for weight, sign in zip(self.weights, signs, strict=True)))


def _signs(trial: Trial, backend: str, cheapness: Mapping[str, float]) -> list[float]:
    return [cheapness[backend], bool(trial.agrees[backend]), *(backend == one for one in cheapness)]
