"""95% intervals that stay honest on a dozen samples, where a mean of 0 or 1 is common."""

import math
from collections.abc import Sequence
from statistics import fmean

from shunter.quality.evaluation.results import Estimate

_Z = 1.96


def share(scores: Sequence[float], independent: int | None = None) -> Estimate | None:
    """Wilson's interval, which errs wide for partial scores.

    One task in eight languages is not eight tries, so `independent` may give a smaller number.
    """
    if not scores:
        return None
    mean, count = fmean(scores), independent or len(scores)
    centre = (mean + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    reach = _Z * math.sqrt(mean * (1 - mean) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return _rounded(mean, max(0, centre - reach), min(1, centre + reach), len(scores))


def paired(differences: Sequence[float]) -> Estimate:
    """Agresti and Min's interval: half an imagined pair for each way in which a pair can turn out."""
    count = len(differences) + 2
    centre = sum(differences) / count
    reach = _Z * math.sqrt(((sum(d * d for d in differences) + 1) / count - centre**2) / count)
    mean = fmean(differences)
    return _rounded(mean, max(-1, min(mean, centre - reach)), min(1, max(mean, centre + reach)), count - 2)


def unpaired(one: Estimate, other: Estimate) -> Estimate:
    """Newcombe's interval for `one` less `other`."""
    gap = one.mean - other.mean
    below = math.hypot(one.mean - one.low, other.high - other.mean)
    above = math.hypot(one.high - one.mean, other.mean - other.low)
    return _rounded(gap, gap - below, gap + above, other.samples)


def kappa(pairs: Sequence[tuple[bool, bool]]) -> float | None:
    """Cohen's: agreement beyond chance. None if both always say the same one thing."""
    if not pairs:
        return None
    ours, theirs = fmean(one for one, _ in pairs), fmean(other for _, other in pairs)
    chance = ours * theirs + (1 - ours) * (1 - theirs)
    return None if chance == 1 else round((fmean(a == b for a, b in pairs) - chance) / (1 - chance), 6)


def _rounded(mean: float, low: float, high: float, samples: int) -> Estimate:
    return Estimate(mean=round(mean, 6) + 0.0, low=round(low, 6), high=round(high, 6), samples=samples)
