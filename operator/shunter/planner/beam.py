"""Builds plans a step at a time, keeping the partial plans whose lower bounds are best.

A partial plan's bound is the best of several, each with the prices scaled differently. One that has spent
more than its share is thus judged by the higher prices that the remaining steps would face. A search that
never had to drop one for lack of room has found the optimum.
"""

import math
from bisect import insort
from collections import deque
from itertools import accumulate
from operator import itemgetter, le
from typing import Any, NamedTuple

from shunter.planner.grid import Cell, Grid
from shunter.planner.outlook import Outlook
from shunter.planner.prices import Prices

# Multiples of the price of cost and loss, and of the price of time.
_SCALES = ((1, 1), (1.6, 1), (0.6, 1), (1, 1.8), (1, 0.5), (1.7, 1.7), (0.5, 0.5), (5, 5), (0, 0))
_NEIGHBOURS = 40
_ROUNDING = 1 + 1e-13
_SPLITTER = 2.0**10 + 1


class BeamResult(NamedTuple):
    cells: list[Cell] | None  # one for each step, within the limits and below the ceiling
    dropped: float  # the best bound of any partial plan that there was no room for
    partials: int  # the work done


class _Partial(NamedTuple):
    value: float
    cost: float
    loss: float
    time: float  # used so far, waits included, at its price
    finishes: dict[int, float]  # of the steps that a later one follows
    trail: Any  # (the last cell, the trail before it)


class Beam:
    def __init__(self, grid: Grid, prices: Prices) -> None:
        self.grid, self.prices = grid, prices
        self.outlook: Outlook | None = None  # a second bound, dearer and tighter
        floors = [_floors(grid, prices, *scales) for scales in _SCALES]
        self._planes = [
            [(a, b, floor) for (a, b), floor in zip(_SCALES, own, strict=True)]
            for own in zip(*floors, strict=True)
        ]
        self._cost_ahead, self._loss_ahead = _ahead(grid.least_cost), _ahead(grid.least_loss)

    def search(self, width: int, ceiling: float = math.inf, *, varied: bool = False) -> BeamResult:
        """With `varied`, keeps one of each set with equal bounds: better for a narrow beam, but no proof."""
        beam, partials = [_Partial(0.0, 0.0, 0.0, 0.0, {}, None)], 0
        dropped = -math.inf if varied else math.inf
        for at in range(len(self.grid.rows)):
            partials += len(beam)
            kept = self._best_extensions(at, beam, width + 1, ceiling, varied)
            if len(kept) > width:
                dropped = min(dropped, kept.pop()[0])
            if not kept:
                return BeamResult(None, dropped, partials)
            beam = self._extended(at, beam, kept)
            beam = beam if varied else self._undominated(at, beam)
        cells, trail = [], min(beam, key=lambda partial: partial.value).trail
        while trail:
            cell, trail = trail
            cells.append(cell)
        return BeamResult(cells[::-1], dropped, partials)

    def _best_extensions(
        self, at: int, beam: list[_Partial], most: int, cutoff: float, varied: bool
    ) -> list[tuple[float, int, int, float, float]]:
        """Each is its bound, its place in the beam, its option, its priced time and its finish."""
        grid, prices, planes = self.grid, self.prices, self._planes[at]
        per_cost, per_loss, flow = prices.cost, prices.loss, prices.time[at]
        inflows = [(p, flow * share) for p, share in zip(grid.parents[at], prices.shares[at], strict=True)]
        # Time that a last step leaves unused is of use to no other, so it is charged up to the deadline.
        per_second, unused = (flow, 0.0) if grid.children[at] or not flow else (0.0, flow * grid.deadline)
        options = sorted(
            (c.value + per_cost * c.cost + per_loss * c.loss + per_second * c.latency, index, c)
            for index, c in enumerate(grid.rows[at])
        )
        max_cost, max_loss = grid.max_cost - self._cost_ahead[at], grid.max_loss - self._loss_ahead[at]
        latest = grid.deadline - grid.least_tail[at]

        kept: list[tuple[float, int, int, float, float]] = []
        seen = set()
        for place, (value, cost, loss, time, finishes, _) in enumerate(beam):
            start = 0.0
            for parent, inflow in inflows:
                time -= inflow * finishes[parent]
                start = max(start, finishes[parent])
            time += per_second * start + unused
            base = value + per_cost * cost + per_loss * loss + time + planes[0][2]
            judge = None
            for priced, index, cell in options:
                if base + priced >= cutoff:
                    break
                own_value, own_cost, own_loss, latency, _ = cell
                if start + latency > latest or cost + own_cost > max_cost or loss + own_loss > max_loss:
                    continue
                spent = per_cost * (cost + own_cost) + per_loss * (loss + own_loss)
                taken = time + per_second * latency
                bound = value + own_value + max([a * spent + b * taken + floor for a, b, floor in planes])
                if bound >= cutoff:
                    continue
                if self.outlook:
                    judge = judge or self.outlook.judge(at, value, cost, loss, finishes)
                    if (tighter := judge(cell, start + latency)) >= cutoff:
                        continue
                    # In a proof the order settles which of equal plans is found, so the outlook only prunes.
                    bound = max(bound, tighter) if varied else bound
                if varied:
                    if (likeness := _coarse(bound)) in seen:
                        continue
                    seen.add(likeness)
                insort(kept, (bound, place, index, taken, start + latency))
                if len(kept) >= most:
                    del kept[most:]
                    cutoff = kept[-1][0]
        return kept

    def _extended(
        self, at: int, beam: list[_Partial], kept: list[tuple[float, int, int, float, float]]
    ) -> list[_Partial]:
        grid = self.grid
        over = [parent for parent in grid.parents[at] if grid.children[parent][-1] == at]
        grown = []
        for _, place, index, time, finish in kept:
            (value, cost, loss, _, finishes, trail), cell = beam[place], grid.rows[at][index]
            finishes = {**finishes, at: finish} if grid.children[at] else finishes.copy()
            for parent in over:
                finishes.pop(parent, None)
            grown.append(
                _Partial(
                    value + cell.value, cost + cell.cost, loss + cell.loss, time, finishes, (cell, trail)
                )
            )
        return grown

    def _undominated(self, at: int, beam: list[_Partial]) -> list[_Partial]:
        """Drops each that is beaten by one with the same start times ahead, or by one near it in value."""
        grid = self.grid
        waiting = {child for step in beam[0].finishes for child in grid.children[step] if child > at}
        awaited = {tuple(parent for parent in grid.parents[child] if parent <= at) for child in waiting}
        readers = [itemgetter(parents[0], *parents) for parents in awaited]
        twins: dict[tuple[float, ...], tuple[float, float]] = {}
        neighbours: deque[tuple[float, float, tuple[float, ...]]] = deque(maxlen=_NEIGHBOURS)
        kept = []
        for partial in sorted(beam, key=itemgetter(0, 1, 2)):
            starts = tuple([max(read(partial.finishes)) for read in readers])
            cost, loss = partial.cost * _ROUNDING, partial.loss * _ROUNDING
            if (twin := twins.get(starts)) and twin[0] <= cost and twin[1] <= loss:
                continue
            twins[starts] = partial.cost, partial.loss
            for other_cost, other_loss, other_starts in neighbours:
                if other_cost <= cost and other_loss <= loss and all(map(le, other_starts, starts)):
                    break
            else:
                neighbours.appendleft((partial.cost, partial.loss, starts))
                kept.append(partial)
        return kept


def _coarse(number: float) -> float:
    """Rounds away the last ten bits, in which sums differ by their order (Veltkamp's splitting)."""
    scaled = number * _SPLITTER
    return scaled - (scaled - number)


def _floors(grid: Grid, prices: Prices, spending: float, timing: float) -> list[float]:
    """For each step, the least that those after it can add at the scaled prices, less the allowances."""
    per_cost, per_loss = prices.cost * spending, prices.loss * spending
    least = [
        min([value + per_cost * c + per_loss * q + per_time * t for value, c, q, t, _ in row])
        for row, per_time in zip(grid.rows, [price * timing for price in prices.time], strict=True)
    ]
    allowed = prices.allowance * spending + prices.time_allowance * timing
    return [ahead - allowed for ahead in _ahead(least)]


def _ahead(amounts: list[float]) -> list[float]:
    """For each step, the sum over those after it."""
    return list(accumulate(reversed(amounts[1:]), initial=0.0))[::-1]
