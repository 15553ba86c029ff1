"""Learns cascades: after each answer, a ridge regression says whether the next model is worth its price."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from shunter.quality.optimizing.losses import Losses
from shunter.quality.optimizing.trials import Trial, mean_cost
from shunter.spec.kinds.profile import Arm

LEAST_SAMPLES = 30
MOST_BACKENDS = 3  # besides the reference
RIDGE = 10.0
PRICES = tuple(0.005 * 1.5**at for at in range(15))  # the loss that one call to the reference is worth

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Learnt:
    """Its figures leave each sample out of the fit that decides it, so that luck does not favour cascades."""

    arm: Arm
    cost: float
    loss: float


def cascades(trials: Sequence[Trial], reference: str, losses: Losses) -> Iterator[Learnt]:
    """One for each chain of backends, from cheaper to dearer, at each price."""
    if len(trials) < LEAST_SAMPLES:
        return
    names = list(trials[0].features)
    loss = {name: np.array([losses.of(trial, trial.results[name]) for trial in trials]) for name in names}
    cost = {name: np.array([trial.results[name].cost for trial in trials]) for name in names}
    failed = {name: np.array([trial.results[name].answer is None for trial in trials]) for name in names}
    whole = mean_cost(trials, reference)
    cheaper = [name for name in names if cost[name].mean() < whole]
    best = sorted(cheaper, key=lambda name: cost[name].mean() / whole + loss[name].mean())[:MOST_BACKENDS]
    ladder = [*sorted(best, key=lambda name: cost[name].mean()), reference]
    for chain in (chain for length in range(2, len(ladder) + 1) for chain in combinations(ladder, length)):
        fits = [
            _Ridge(np.array([trial.seen(name, chain[:at]) for trial in trials]))
            for at, name in enumerate(chain[:-1])
        ]
        for price in PRICES:
            later_loss, later_cost, gates = loss[chain[-1]], cost[chain[-1]], list[list[float]]()
            for name, fit in reversed(list(zip(chain, fits, strict=False))):
                gain = loss[name] - later_loss - price * later_cost / whole
                weights, predicted = fit.of(gain)
                goes_on = (predicted > 0) | failed[name]
                later_loss = np.where(goes_on, later_loss, loss[name])
                later_cost = cost[name] + goes_on * later_cost
                gates.insert(0, [float(f"{weight:.4g}") for weight in weights])
            arm = Arm(backend=chain[0], verifier="cascade", partners=list(chain[1:]), gates=gates)
            yield Learnt(arm, float(later_cost.mean()), float(later_loss.mean()))


class _Ridge:
    def __init__(self, features: Array) -> None:
        penalty = RIDGE * np.eye(features.shape[1])
        penalty[0, 0] = 0  # the constant is free
        self._features = features
        self._solver = np.linalg.solve(features.T @ features + penalty, features.T)
        self._leverage = np.einsum("ij,ji->i", features, self._solver)

    def of(self, target: Array) -> tuple[Array, Array]:
        """The weights, and what would have been predicted for each sample had it been left out."""
        weights = self._solver @ target
        return weights, (self._features @ weights - self._leverage * target) / (1 - self._leverage)
