"""What a disagreement with the reference costs in right answers, where some samples have labels.

Agreement is no quality: the reference is often wrong where others differ from it. So a disagreement costs the
gap in accuracy over the rate of disagreement, which needs labels on only a few of the samples. A ridge
regression lets that vary a little with the backend, and with whether a second one takes its side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from shunter.planner.evidence import MIN_SAMPLES
from shunter.quality.optimizing.trials import Result, Trial

RIDGE = 10.0  # in labelled disagreements


@dataclass(frozen=True)
class Losses:
    """With no labels, a disagreement costs 1."""

    accuracy: float | None = None  # the reference's
    weights: Sequence[float] = ()

    @classmethod
    def measured(cls, trials: Sequence[Trial], reference: str) -> "Losses":
        labelled = [trial for trial in trials if trial.results[reference].right is not None]
        if len(labelled) < MIN_SAMPLES:
            return cls()
        pairs = [
            (trial, one) for trial in labelled for one in trial.features if trial.results[one].in_substance
        ]
        width = len(_signs(labelled[0], reference))
        # Two imagined disagreements, one each way, keep the fit sound where there are few real ones.
        signs = np.array([*[[1.0] + [0.0] * (width - 1)] * 2, *(_signs(*pair) for pair in pairs)])
        gaps = [0, 1, *(bool(t.results[reference].right) - bool(t.results[one].right) for t, one in pairs)]
        penalty = np.diag([0, *[RIDGE] * (width - 1)])
        weights = np.linalg.solve(signs.T @ signs + penalty, signs.T @ gaps).tolist()
        return cls(fmean(bool(trial.results[reference].right) for trial in labelled), weights)

    def of(self, trial: Trial, result: Result) -> float:
        if self.accuracy is None:
            return float(result.differs)
        if not result.in_substance:
            return 0.0
        signs = _signs(trial, result.answered_by)
        return max(0.0, sum(weight * sign for weight, sign in zip(self.weights, signs, strict=True)))


def _signs(trial: Trial, backend: str) -> list[float]:
    return [1.0, bool(trial.agrees[backend]), *(backend == one for one in trial.features)]
