"""Accuracy against cost. Between two points of a curve lies a random mix of them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

Point = tuple[float, float]  # cost as a share of the largest model's, and accuracy


def upper_hull(points: Iterable[Point]) -> list[Point]:
    hull: list[Point] = []
    for cost, accuracy in sorted(points):
        if hull and accuracy <= hull[-1][1]:
            continue
        while len(hull) > 1:
            (first_cost, first), (second_cost, second) = hull[-2:]
            if (second - first) * (cost - first_cost) > (accuracy - first) * (second_cost - first_cost):
                break
            hull.pop()
        hull.append((cost, accuracy))
    return hull


def accuracy_at(curve: Sequence[Point], cost: float) -> float:
    for (low_cost, low), (high_cost, high) in pairwise(curve):
        if low_cost <= cost < high_cost:
            return low + (high - low) * (cost - low_cost) / (high_cost - low_cost)
    return curve[0 if cost < curve[0][0] else -1][1]


def cost_of(curve: Sequence[Point], accuracy: float) -> float:
    """The least at which the curve reaches it; else that of its dearest point."""
    if curve[0][1] >= accuracy:
        return curve[0][0]
    for (low_cost, low), (high_cost, high) in pairwise(curve):
        if high >= accuracy:
            return low_cost + (high_cost - low_cost) * (accuracy - low) / (high - low)
    return curve[-1][0]
