"""The least that the steps still to come can add to a partial plan, given the time that is left for them.

Cost and loss are priced, but time is not: each step has a curve of the least priced value that it and those
after it can have, by the seconds left when it starts. A step's curve is divided among its parents, in the
shares in which the price of time flows to them. Any shares give a true lower bound. It is tighter than a
price of time, which lets a step take part of a slow option and part of a fast one.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import NamedTuple

from shunter.planner.grid import Cell, Grid
from shunter.planner.prices import Prices

MAX_POINTS = 400  # of a curve
_SCALES = (1, 0.6, 1.7)  # multiples of the price of cost and loss
_ROUNDING = 1 + 1e-12


class _Curve(NamedTuple):
    seconds: list[float]  # rising
    values: list[float]  # falling, from infinity: each but the first needs the seconds one place before it


_Shared = list[tuple[float, _Curve]]
Judge = Callable[[Cell, float], float]


class Outlook:
    """Its bounds hold for the plans whose value is below `ceiling`."""

    def __init__(self, grid: Grid, prices: Prices, ceiling: float) -> None:
        self._grid, self._prices = grid, prices
        self._end = grid.deadline * _ROUNDING
        rows = _promising(grid, prices, ceiling)
        self._earliest = grid.starts([min([c.latency for c in row], default=math.inf) for row in rows])
        self._curves = [self._curves_at(scale, rows) for scale in _SCALES]
        self._waiting = [self._waiting_after(at) for at in range(len(rows))]

    def judge(self, at: int, value: float, cost: float, loss: float, finishes: Mapping[int, float]) -> Judge:
        """For a plan of the steps before `at`: its bound, given that step's option and its finish."""
        prices, end = self._prices, self._end
        others, children = (
            [
                (step, share, end - max([self._earliest[step], *[finishes[p] for p in parents]]))
                for step, share, parents in waiting
            ]
            for waiting in self._waiting[at]
        )
        spent = prices.cost * cost + prices.loss * loss - prices.allowance * _ROUNDING
        bases = []
        for scale, curves in zip(_SCALES, self._curves, strict=True):
            base = value + scale * spent
            for step, share, left in others:
                seconds, values = curves[step]
                base += share * values[bisect_right(seconds, left)]
            bases.append((base, scale, curves))

        def bound(cell: Cell, finish: float) -> float:
            best, own, spare = -math.inf, prices.cost * cell.cost + prices.loss * cell.loss, end - finish
            for base, scale, curves in bases:
                total = base + scale * own
                for step, share, left in children:
                    seconds, values = curves[step]
                    total += share * values[bisect_right(seconds, min(left, spare))]
                best = max(best, total)
            return (best + cell.value) / _ROUNDING

        return bound

    def _waiting_after(self, at: int) -> tuple[list[tuple[int, float, list[int]]], ...]:
        """The later steps that do not follow `at`, then those that do, with the share of each one's curve
        that no other later step carries, and its parents before `at`."""
        others: list[tuple[int, float, list[int]]] = []
        children: list[tuple[int, float, list[int]]] = []
        for step in range(at + 1, len(self._grid.rows)):
            parents, shares = self._grid.parents[step], self._prices.shares[step]
            share = sum([s for p, s in zip(parents, shares, strict=True) if p <= at]) if parents else 1.0
            if share:
                (children if at in parents else others).append((step, share, [p for p in parents if p < at]))
        return others, children

    def _curves_at(self, scale: float, rows: list[list[Cell]]) -> dict[int, _Curve]:
        per_cost, per_loss = scale * self._prices.cost, scale * self._prices.loss
        after: list[_Shared] = [[] for _ in rows]
        curves = {}
        for at in range(len(rows) - 1, 0, -1):
            options = _falling(
                [(c.latency, c.value + per_cost * c.cost + per_loss * c.loss) for c in rows[at]]
            )
            onward, most = _summed(after[at]), self._end - self._earliest[at]
            points = [(s + t, v + w) for s, v in options for t, w in onward if s + t <= most]
            curves[at] = _thinned(_falling(points))
            for parent, share in zip(self._grid.parents[at], self._prices.shares[at], strict=True):
                after[parent].append((share, curves[at]))
        return curves


def _promising(grid: Grid, prices: Prices, ceiling: float) -> list[list[Cell]]:
    """Without each option that alone lifts the prices' bound above the ceiling (reduced-cost fixing)."""
    room = (ceiling + prices.allowance + prices.time_allowance) * _ROUNDING
    room -= prices.bound + prices.allowance + prices.time_allowance
    rows = []
    for row, per_second in zip(grid.rows, prices.time, strict=True):
        priced = [value + prices.cost * c + prices.loss * q + per_second * t for value, c, q, t, _ in row]
        most = min(priced) + room
        rows.append([cell for cell, own in zip(row, priced, strict=True) if own <= most])
    return rows


def _falling(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Those that are lower than all that need less time."""
    kept, least = [], math.inf
    for point in sorted(points):
        if point[1] < least:
            kept.append(point)
            least = point[1]
    return kept


def _summed(curves: _Shared) -> list[tuple[float, float]]:
    times = sorted({time for _, curve in curves for time in curve.seconds}) or [0.0]
    totals = [0.0] * len(times)
    for share, (seconds, values) in curves:
        totals = [
            total + share * values[bisect_right(seconds, time)]
            for time, total in zip(times, totals, strict=True)
        ]
    return list(zip(times, totals, strict=True))


def _thinned(points: list[tuple[float, float]]) -> _Curve:
    """Each run of points becomes one with its least time and its least value, so the curve can only sink."""
    run = len(points) // MAX_POINTS + 1
    firsts = range(0, len(points), run)
    return _Curve(
        [points[first][0] for first in firsts],
        [math.inf, *[points[min(first + run, len(points)) - 1][1] for first in firsts]],
    )
