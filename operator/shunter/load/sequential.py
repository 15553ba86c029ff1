"""Pure: a test that a rate is within a limit, which may be read after every count.

While the rate is at most `limit`, the chance that it ever rejects is at most 1 - `confidence`. It is a bet
against the limit: a capital of 1 is spread over a few higher rates, and over the moments at which the rate
may have risen. Each stake is multiplied by its likelihood ratio, so the whole is a supermartingale, and by
Ville's inequality it seldom reaches 1 / (1 - confidence). A long good history loses only the stakes that
were placed in it, which is why a late change is still noticed.
"""

import math
from dataclasses import dataclass

ODDS_RATIOS = (1.5, 2.25, 3.5, 7.0, 25.0)  # of the higher rates to the limit

_AT_THE_START = 0.5  # the share of the capital that bets on a rate which was never within the limit
_SCALE = 100  # samples; from there on, the capital left falls as one over the logarithm of their number
_MAX_EXPONENT = 200.0


@dataclass(slots=True)
class SequentialTest:
    limit: float
    confidence: float
    samples: int = 0
    stakes: tuple[float, ...] = (_AT_THE_START,) * len(ODDS_RATIOS)

    @property
    def evidence(self) -> float:
        """The capital: 1 at first, and large only if the rate has been over the limit."""
        return sum(self.stakes) / len(self.stakes) + _unplaced(self.samples)

    @property
    def rejected(self) -> bool:
        return self.evidence * (1 - self.confidence) >= 1

    def add(self, samples: int, hits: int) -> bool:
        """Takes a batch, of which `hits` count towards the rate, and says whether it has rejected.

        That is final. New stakes are placed after a batch, so its size may depend on what is in it.
        """
        if not 0 <= hits <= samples:
            raise ValueError(f"{hits} hits among {samples} samples")
        if not self.rejected:
            placed = _unplaced(self.samples) - _unplaced(self.samples + samples)
            self.samples += samples
            self.stakes = tuple(
                stake * self._likelihood_ratio(odds, samples, hits) + placed
                for stake, odds in zip(self.stakes, ODDS_RATIOS, strict=True)
            )
        return self.rejected

    def _likelihood_ratio(self, odds: float, samples: int, hits: int) -> float:
        exponent = hits * math.log(odds) - samples * math.log1p(self.limit * (odds - 1))
        return math.exp(min(exponent, _MAX_EXPONENT))


def _unplaced(samples: int) -> float:
    return (1 - _AT_THE_START) / (1 + math.log1p(samples / _SCALE))
