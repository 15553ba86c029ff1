import itertools
import random

import pytest

from benchmarks import problems
from shunter.planner import ilp
from shunter.planner.effort import Effort
from shunter.planner.problem import Axis
from shunter.planner.replan import estimate, replan
from shunter.planner.swaps import Swaps
from tests.unit.planner.test_ilp import a_problem, totals


def test_small_problems_are_solved_exactly_ties_included():
    for seed in range(600):
        problem = a_problem(random.Random(seed), steps=1 + seed % 6, options=4)
        choosing = [task for task in problem.tasks if task.picks]
        everything = (
            totals(problem, {task.name: pick for task, pick in zip(choosing, picks, strict=True)})
            for picks in itertools.product(*(task.picks for task in choosing))
        )
        feasible = [t for t in everything if all(t[axis] <= limit + 1e-12 for axis, limit in problem.limits)]

        fast, solution = replan(problem), Effort().solve(problem)

        assert (fast is not None) == (solution is not None) == bool(feasible), seed
        if solution:
            found = totals(problem, solution.assignment)
            assert totals(problem, fast) in feasible, seed
            assert (found in feasible, solution.bound) == (True, None), seed
            best = min([t[axis] for axis in problem.priorities] for t in feasible)
            assert [found[axis] for axis in problem.priorities] == best, seed


@pytest.mark.parametrize("objective", Axis)
def test_the_replanner_stays_near_the_ilp_and_its_bounds_hold(objective):
    gaps = []
    for seed in range(12):
        problem = problems.a_problem(seed, 5 + seed % 4, objective)
        best = problem.predict(ilp.solve(problem, break_ties=False).assignment)[objective]

        fast, compiled = estimate(problem), Effort().solve(problem)

        assert not problem.broken(fast.assignment)
        assert not problem.broken(compiled.assignment)
        assert fast.bound <= best * (1 + 1e-6)
        assert problem.predict(compiled.assignment)[objective] == pytest.approx(best, rel=2e-6)
        gaps.append(problem.gap(fast.assignment, best))
    assert sorted(gaps)[-2] <= 0.02


def test_a_search_stopped_by_its_node_limit_has_a_plan_and_a_bound():
    problem = problems.a_problem(1, 32)
    solution = ilp.solve(problem, max_nodes=1, break_ties=False)
    assert not problem.broken(solution.assignment)
    assert not solution.cut_short
    assert 0 < solution.bound < problem.predict(solution.assignment)[Axis.LOSS]


def test_a_swap_is_predicted_as_the_whole_plan_would_be():
    for seed in range(100):
        rng = random.Random(seed)
        problem = a_problem(rng, steps=8, options=3)
        chosen = {task.name: rng.choice(task.picks) for task in problem.tasks if task.picks}
        swaps = Swaps(problem, chosen)
        for step in chosen:
            for rival in swaps.rivals(step):
                assert swaps.predict(step, rival) == pytest.approx(problem.predict(chosen | {step: rival}))
