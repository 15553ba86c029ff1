"""The fast re-planner: a good plan in milliseconds, with no solver, for the router and for large workflows.

It never returns a plan that breaks a limit, though it may miss one that only just fits. Its work is counted,
not timed, and grows in line with the number of options, so equal problems give equal plans.
"""

import math
from dataclasses import dataclass, replace

from shunter.planner.beam import Beam
from shunter.planner.grid import Cell, Grid
from shunter.planner.outlook import Outlook
from shunter.planner.prices import prices_for
from shunter.planner.problem import TOLERANCE, Assignment, Axis, Problem

ROUNDS = 14  # of pricing, and more for a larger graph
WIDTH = 16
MAX_PARTIALS = 8000  # steps times width, in the first search
HALVINGS = 7
MAX_DESCENTS = 8
_BETTER = 1 - 1e-13
_EQUAL = 1 + 1e-11
_SOONER = 1 - 1e-7


@dataclass(frozen=True)
class Estimate:
    assignment: Assignment | None
    bound: float  # no plan within the limits does better on the objective
    proven: bool = False  # that the assignment is the best, ties included, or that there is none
    partials: int = 0  # the work spent on the proof


_IMPOSSIBLE = Estimate(None, math.inf, proven=True)


def replan(problem: Problem) -> Assignment | None:
    """A plan within the limits and near the best, or None if none was found."""
    return estimate(problem).assignment


def estimate(problem: Problem, proof_width: int = 0, *, thorough: bool = False) -> Estimate:
    """The same, with a bound on the best. A second search, `proof_width` wide, tries to close the gap.

    A `thorough` one looks ahead, which pays where the graph is small enough for the search to finish.
    """
    found = (_fastest if problem.optimize is Axis.LATENCY else _least)(problem, proof_width, thorough)
    if found.assignment is not None and problem.broken(found.assignment):  # a limit on the objective itself
        found = replace(found, assignment=None)
    if found.bound > dict(problem.limits).get(problem.optimize, math.inf) * (1 + 2 * TOLERANCE):
        return replace(_IMPOSSIBLE, partials=found.partials)
    return found


def _least(problem: Problem, proof_width: int, thorough: bool) -> Estimate:
    grid = Grid(problem)
    if not grid.possible:
        return _IMPOSSIBLE
    unbound = [row[0] for row in grid.rows]
    bound = _value(unbound)
    if grid.fits(unbound):
        return Estimate(grid.assignment(unbound), bound - grid.tie_trace, proven=True)
    count = len(grid.rows)
    allowed = dict(problem.limits).get(problem.optimize, math.inf) + grid.tie_trace
    worst = min(_value([row[-1] for row in grid.rows]), allowed)
    for effort in (1, 4):
        prices = prices_for(grid, effort * (min(ROUNDS, 6 + count) + min(count // 4, 2 * ROUNDS)))
        if prices.bound > worst * (1 + 1e-6) + 1e-12:
            return _IMPOSSIBLE
        bound, beam = max(bound, prices.bound), Beam(grid, prices)
        if cells := beam.search(effort * max(2, min(WIDTH, MAX_PARTIALS // count)), varied=True).cells:
            cells = _topped_up(grid, cells)
            break
    proven, partials = False, 0
    if proof_width:
        ceiling = _value(cells) * _BETTER
        if thorough and grid.deadline < math.inf:
            beam.outlook = Outlook(grid, prices, ceiling)
            if good := beam.search(WIDTH, ceiling, varied=True).cells:
                # The ceiling stays just above it, so that the proof chooses among it and its equals.
                cells, ceiling = good, min(ceiling, _value(good) * _EQUAL)
        better, dropped, partials = beam.search(proof_width, ceiling)
        cells = _topped_up(grid, better) if better else cells
        proven, bound = dropped >= _value(cells) * _BETTER, max(bound, min(dropped, _value(cells)))
    return Estimate(grid.assignment(cells) if cells else None, bound - grid.tie_trace, proven, partials)


def _value(cells: list[Cell] | None) -> float:
    return math.inf if cells is None else sum([cell.value for cell in cells])


def _topped_up(grid: Grid, cells: list[Cell]) -> list[Cell]:
    """Spends what the plan leaves of its limits, in one pass."""
    spare_cost = grid.max_cost - sum(cell.cost for cell in cells)
    spare_loss = grid.max_loss - sum(cell.loss for cell in cells)
    tails = grid.tails([cell.latency for cell in cells])
    finishes: list[float] = []
    for at, own in enumerate(cells):
        start = max([finishes[parent] for parent in grid.parents[at]], default=0.0)
        for cell in grid.rows[at]:
            cost, loss = cell.cost - own.cost, cell.loss - own.loss
            in_time = start + cell.latency + tails[at] <= grid.deadline
            if cell is own or (in_time and cost <= spare_cost and loss <= spare_loss):
                cells[at], spare_cost, spare_loss = cell, spare_cost - cost, spare_loss - loss
                break
        finishes.append(start + cells[at].latency)
    return cells


def _fastest(problem: Problem, proof_width: int, thorough: bool) -> Estimate:
    """Halves its way to the shortest deadline that the other limits allow, with the cheapest plan for it."""
    others = tuple(limit for limit in problem.limits if limit[0] is not Axis.LATENCY)
    max_cost = dict(others).get(Axis.COST, math.inf)
    partials = 0

    def within(deadline: float, width: int) -> Estimate:
        nonlocal partials
        found = _least(
            Problem(problem.tasks, Axis.COST, (*others, (Axis.LATENCY, deadline))), width, thorough
        )
        partials += found.partials
        if found.bound > max_cost * (1 + 2 * TOLERANCE):
            return _IMPOSSIBLE
        if found.assignment is not None and replace(problem, limits=others).broken(found.assignment):
            return replace(found, assignment=None)
        return found

    def latency(assignment: Assignment) -> float:
        return problem.predict(assignment)[Axis.LATENCY]

    low = bound = latency(problem.best_on(Axis.LATENCY))
    if (found := within(low, proof_width)).assignment is not None:
        return Estimate(found.assignment, bound, found.proven, partials)
    found = within(dict(problem.limits).get(Axis.LATENCY, math.inf), proof_width)
    if (best := found.assignment) is None:
        return Estimate(None, math.inf if found.proven else bound, found.proven, partials)
    for _ in range(HALVINGS):
        middle = (low + latency(best)) / 2
        if (found := within(middle, 0)).assignment is None:
            low, bound = middle, middle if found.proven else bound
        else:
            best = found.assignment
    if not proof_width:
        return Estimate(best, bound)
    for _ in range(MAX_DESCENTS):
        if (found := within(latency(best) * _SOONER, proof_width)).assignment is None:
            break
        best = found.assignment
    if found.assignment is not None or not found.proven:
        return Estimate(best, bound, partials=partials)
    cheapest = within(latency(best), proof_width)
    return Estimate(cheapest.assignment or best, latency(best) * _SOONER, cheapest.proven, partials)
