"""Which option should answer after a rejection. There is no I/O.

A try gains its chance of being right given the failures so far. That is far below its accuracy, since a
question that has been missed is probably a hard one, and it falls with each further miss.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

from shunter.planner.problem import TOLERANCE, Axis, Pick
from shunter.spec.formats.plans import Option

# With no measurement, this share of the misses is put down to the question, and the rest to luck.
DIFFICULTY = 0.5
_UNKNOWN_ACCURACY = 0.5
_WEIGHED = 3  # options that are combined into series, besides the likeliest; the search holds the event loop


@dataclass(frozen=True)
class Chances:
    """For one step. Options go by their keys."""

    options: Mapping[str, Option]
    sampled: bool  # False at temperature 0, where only the complaint can change an answer

    def accuracy(self, key: str) -> float:
        accuracy = self.options[key].accuracy
        return _UNKNOWN_ACCURACY if accuracy is None else accuracy

    def after_one(self, key: str, failed: str) -> float:
        if (measured := self.options[key].after_failure.get(failed)) is not None:
            return measured
        if key == failed and not self.sampled:
            return 0.0
        own, theirs = self.accuracy(key), self.accuracy(failed)
        beyond = (own - theirs) / (1 - theirs) if own > theirs else 0.0  # questions that only it can answer
        return DIFFICULTY * beyond + (1 - DIFFICULTY) * own

    def after(self, key: str, failures: Sequence[str]) -> float:
        """Each option that failed makes the question look harder, and their effects add up."""
        counts = Counter(failures)
        once = {failed: self.after_one(key, failed) for failed in counts}
        start = max(self.accuracy(key), *once.values())  # a complaint may be worth more than a miss costs
        hardness = 0.0
        for failed, count in counts.items():
            if failed == key:  # the mean of a beta distribution, after that many misses
                chance = once[failed] / (1 + (count - 1) * self._fading(failed))
            else:
                chance = start - (start - once[failed]) * count / (1 + (count - 1) * self._fading(failed))
            if chance <= 0:
                return 0.0
            hardness += start / chance - 1
        return start / (1 + hardness)

    def _fading(self, key: str) -> float:
        """The share of its own chance that one miss takes away. At 1, further misses tell nothing new."""
        accuracy, again = self.accuracy(key), self.after_one(key, key)
        return 1 - again / accuracy if again < accuracy else DIFFICULTY

    def of_series(self, keys: Sequence[str], failures: Sequence[str]) -> list[float]:
        """The chance that nothing is right yet: before the first try, and after each."""
        misses = [1.0]
        for at, key in enumerate(keys):
            misses.append(misses[-1] * (1 - self.after(key, [*failures, *keys[:at]])))
        return misses


def ranked(
    picks: Sequence[Pick],
    chances: Chances,
    failures: Sequence[str],
    tries: int,
    optimize: Axis,
    room: Mapping[Axis, float],
) -> list[Pick]:
    """The best next try, then what to fall back on. `tries` are left, and `room` of money and time.

    The best begins the best series of tries. For quality, that is the likeliest to succeed. For cost or
    latency, it spends the least for each success, among those as likely to succeed as a climb would be.
    """
    floor = chances.accuracy(failures[0])  # a tool may accept a poor answer, so none is worse than planned
    fit = [pick for pick in picks if chances.accuracy(pick.key) >= floor] or list(picks)
    gains = {pick.key: chances.after(pick.key, failures) for pick in fit}
    thrifty, axis = optimize is not Axis.LOSS, Axis.LATENCY if optimize is Axis.LATENCY else Axis.COST

    def merit(pick: Pick) -> tuple[float, ...]:
        gain, price = gains[pick.key], pick.on(axis)
        surest = -gain, -chances.accuracy(pick.key), price
        return (_per(price, gain), *surest) if thrifty else surest

    order = sorted(fit, key=merit)
    affordable = [pick for pick in order if _within([pick], room)] or order
    likeliest = max(affordable, key=lambda pick: gains[pick.key])
    weighed = [pick for at, pick in enumerate(affordable) if at < _WEIGHED or pick is likeliest]
    tolerated = 0.0
    if thrifty:
        climb = _climb(fit, chances, failures[0])[-(len(failures) - 1 + tries) :]
        so_far = chances.of_series(failures[1:], failures[:1])[-1]
        tolerated = chances.of_series(climb, failures[:1])[-1] / (so_far or 1) * (1 + TOLERANCE)

    def score(series: Sequence[Pick]) -> tuple[float, float]:
        series = _within(series, room)
        misses = chances.of_series([pick.key for pick in series], failures)
        spent = sum(miss * pick.on(axis) for miss, pick in zip(misses, series, strict=False))
        return round(max(misses[-1], tolerated), 12), _per(spent, 1 - misses[-1])

    best = min(combinations_with_replacement(weighed, tries), key=score)[0]
    return [best, *(pick for pick in order if pick is not best)]


def _climb(picks: Sequence[Pick], chances: Chances, first: str) -> list[str]:
    """Each more accurate backend once, weakest first; failing any, the most accurate option there is."""
    keys = sorted((pick.key for pick in picks), key=chances.accuracy)
    stronger = [key for key in keys if chances.accuracy(key) > chances.accuracy(first)]
    return [key for key in stronger if chances.options[key].verifier == "none"] or keys[-1:]


def _within(series: Sequence[Pick], room: Mapping[Axis, float]) -> Sequence[Pick]:
    """As many of the tries as there is room for."""
    while series and any(
        sum(p.on(axis) for p in series) > left * (1 + TOLERANCE) for axis, left in room.items()
    ):
        series = series[:-1]
    return series


def _per(price: float, gain: float) -> float:
    return price / gain if gain > 0 else math.inf
