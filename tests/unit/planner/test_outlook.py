import itertools
import math
import random
from dataclasses import replace

import pytest

from benchmarks import problems
from shunter.planner import ilp, outlook
from shunter.planner.effort import Effort
from shunter.planner.grid import Grid
from shunter.planner.outlook import Outlook
from shunter.planner.prices import prices_for
from shunter.planner.problem import Axis
from shunter.planner.replan import estimate
from tests.unit.planner.test_ilp import a_problem


def value_of(cells):
    return sum(cell.value for cell in cells)


def bounds_along(grid, ahead, cells):
    """The bound on each partial plan on the way to `cells`."""
    latencies = [cell.latency for cell in cells]
    finishes = [start + own for start, own in zip(grid.starts(latencies), latencies, strict=True)]
    for at, cell in enumerate(cells):
        value, cost, loss = (sum(done[field] for done in cells[:at]) for field in range(3))
        yield ahead.judge(at, value, cost, loss, dict(enumerate(finishes[:at])))(cell, finishes[at])


@pytest.mark.parametrize("max_points", [2, outlook.MAX_POINTS])
def test_no_bound_exceeds_a_plan_that_fits_under_the_ceiling(max_points, monkeypatch):
    monkeypatch.setattr(outlook, "MAX_POINTS", max_points)
    checked = 0
    for seed in range(60):
        rng = random.Random(seed)
        problem = problems.a_problem(seed, 5, rng.choice([Axis.LOSS, Axis.COST]))
        tasks = tuple(replace(task, picks=tuple(rng.sample(task.picks, 5))) for task in problem.tasks)
        grid = Grid(replace(problem, tasks=tasks))
        plans = sorted(filter(grid.fits, itertools.product(*grid.rows)), key=value_of)[:20]
        if not plans:
            continue
        ceiling = rng.choice([math.inf, value_of(plans[-1])])
        ahead = Outlook(grid, prices_for(grid, rng.randint(1, 20)), ceiling)
        for cells in plans:
            assert max(bounds_along(grid, ahead, cells)) <= value_of(cells), seed
            checked += 1
    assert checked > 500


def test_looking_ahead_keeps_the_choice_among_equal_plans():
    for seed in range(200):
        problem = a_problem(random.Random(seed), steps=6 + seed % 7, options=5)
        plain, thorough = estimate(problem, 5000), estimate(problem, 5000, thorough=True)
        assert thorough.proven, seed
        assert thorough.assignment == plain.assignment, seed


@pytest.mark.parametrize("objective", [Axis.LOSS, Axis.COST])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_plan_proved_by_looking_ahead_is_as_good_as_the_ilps(seed, objective):
    problem = problems.a_problem(seed, 10, objective)
    found = estimate(problem, 1500, thorough=True)
    best = problem.predict(ilp.solve(problem, break_ties=False).assignment)[objective]

    assert found.proven
    assert not problem.broken(found.assignment)
    assert problem.predict(found.assignment)[objective] == pytest.approx(best, rel=2e-6)


@pytest.mark.parametrize("seed", [22, 34, 35, 41])
def test_sixteen_steps_with_many_in_parallel_need_no_ilp(seed, monkeypatch):
    monkeypatch.delattr(ilp, "solve")
    assert Effort().solve(problems.a_problem(seed, 16)).bound is None
