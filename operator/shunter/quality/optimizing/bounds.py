"""Exact binomial bounds. They hold at any sample size, and for a count of nought."""

import math
from functools import lru_cache

MOST_SAMPLES = 100_000


@lru_cache(maxsize=4096)
def upper_bound(differing: int, samples: int, confidence: float) -> float:
    """Clopper and Pearson's, one-sided: the greatest rate at which so few would still be plausible."""
    low, high = differing / max(samples, 1), 1.0
    while differing < samples and high - low > 1e-7:
        middle = (low + high) / 2
        low, high = (middle, high) if _at_most(differing, samples, middle) > 1 - confidence else (low, middle)
    return high


def samples_needed(rate: float, limit: float, confidence: float) -> int | None:
    """About how many would show a rate within the limit, if they differ at that `rate`. None if too many."""
    if limit >= 1:
        return 0
    count = math.ceil(math.log(1 - confidence) / math.log(1 - limit))
    while _at_most(round(rate * count), count, limit) > 1 - confidence:
        if rate >= limit or (count := math.ceil(count * 1.03)) > MOST_SAMPLES:
            return None
    return count


def _at_most(count: int, samples: int, rate: float) -> float:
    ways = math.lgamma(samples + 1)
    return math.fsum(
        math.exp(
            ways
            - math.lgamma(at + 1)
            - math.lgamma(samples - at + 1)
            + at * math.log(rate)
            + (samples - at) * math.log1p(-rate)
        )
        for at in range(count + 1)
    )
