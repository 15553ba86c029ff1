"""The options worth testing, from the reference down to the cheapest. It sees only the choosing samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from shunter.quality.optimizing.cascades import cascades
from shunter.quality.optimizing.losses import Losses
from shunter.quality.optimizing.trials import Trial, key_of
from shunter.spec.kinds.profile import Arm

SHARES = tuple(at / 10 for at in range(1, 10))
# A backend that differs more often than not is no way to answer a step, in however small a share.
MOST_DIFFERING = 0.5
_PLAINNESS = 1.5  # in samples: by how much a verifier or a cascade must beat a backend alone


@dataclass(frozen=True)
class Point:
    arm: Arm
    cost: float
    loss: float


def frontier(
    trials: Sequence[Trial], reference: str, arms: Iterable[Arm], losses: Losses, *, cascading: bool
) -> list[Arm]:
    """The lower hull of loss against cost, by falling cost. Between two neighbours, a mix does best."""

    def measured(arm: Arm) -> Point:
        pairs = [(trial, trial.results[key_of(arm)]) for trial in trials if key_of(arm) in trial.results]
        return Point(arm, fmean(one.cost for _, one in pairs), fmean(losses.of(*pair) for pair in pairs))

    own = measured(Arm(backend=reference))
    points = [measured(arm) for arm in arms]
    points += [Point(one.arm, one.cost, one.loss) for one in cascades(trials, reference, losses) if cascading]

    def expected(point: Point) -> float:
        """Of two that the samples cannot tell apart, the dearer and the plainer is taken to be better."""
        return point.loss + (
            (1 - point.cost / own.cost) ** 2 + (point.arm.verifier != "none") * _PLAINNESS
        ) / len(trials)

    hull = [own]
    worthy = (point for point in points if point.cost < own.cost and point.loss <= MOST_DIFFERING)
    for point in sorted(worthy, key=lambda point: (-point.cost, -expected(point))):
        while len(hull) > 1:
            first, second = hull[-2:]
            rise = (expected(second) - expected(first)) * (first.cost - point.cost)
            if rise < (expected(point) - expected(first)) * (first.cost - second.cost):
                break
            hull.pop()
        hull.append(point)
    return [point.arm for point in hull]


def sequence(hull: Sequence[Arm]) -> Iterator[list[Arm]]:
    """Each option after the reference, with the mixes that lead to it. A mix has its cheaper arm first."""
    for dearer, cheaper in pairwise(hull):
        for share in SHARES:
            yield [
                cheaper.model_copy(update={"share": share}),
                dearer.model_copy(update={"share": round(1 - share, 2)}),
            ]
        yield [cheaper]
