import itertools
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.planner.ilp import solve
from shunter.planner.problem import MEASURES, Axis, Pick, Problem, Task
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, compiled, llm
from tests.support.properties import seeded


def a_problem(rng, steps, options):
    """Few distinct values, so that ties are common."""
    tasks = []
    for at in range(steps):
        follows = tuple(task.name for task in tasks if rng.random() < 0.4)
        choices = tuple(
            Pick(f"b{index}", rng.randint(0, 8) / 20, rng.randint(0, 8) * 1e-4, rng.randint(1, 8) / 2)
            for index in range(rng.randint(0, options))
        )
        tasks.append(Task(f"s{at}", follows, choices, rng.choice([0, 0.5])))
    problem = Problem(tuple(tasks), rng.choice(MEASURES))
    sample = problem.predict({task.name: rng.choice(task.picks) for task in tasks if task.picks})
    limits = tuple(
        (axis, sample[axis] * rng.choice([0.8, 1, 1, 1.2])) for axis in MEASURES if rng.random() < 0.7
    )
    return replace(problem, limits=limits)


def totals(problem, picks):
    """Worked out apart from `Problem.predict`, by walking every path."""
    tasks = {task.name: task for task in problem.tasks}

    def finish(name):
        own = picks[name].latency if name in picks else tasks[name].fixed_latency
        return own + max(map(finish, tasks[name].follows), default=0)

    return {
        Axis.LOSS: round(sum(option.loss for option in picks.values()), 9),
        Axis.COST: round(sum(option.cost for option in picks.values()), 12),
        Axis.LATENCY: max(map(finish, tasks)),
    }


@seeded(400)
@given(st.integers(0, 2**32))
def test_the_ilp_agrees_with_brute_force(seed):
    problem = a_problem(random.Random(seed), steps=1 + seed % 6, options=4)
    choosing = [task for task in problem.tasks if task.picks]
    everything = (
        totals(problem, {task.name: option for task, option in zip(choosing, picks, strict=True)})
        for picks in itertools.product(*(task.picks for task in choosing))
    )
    feasible = [t for t in everything if all(t[axis] <= limit + 1e-12 for axis, limit in problem.limits)]

    solution = solve(problem)

    assert (solution is not None) == bool(feasible)
    if solution:
        found = totals(problem, solution.assignment)
        assert found in feasible
        assert [found[axis] for axis in problem.priorities] == min(
            [t[axis] for axis in problem.priorities] for t in feasible
        )


def test_a_search_that_runs_out_of_time_keeps_a_plan_and_says_so():
    rng = random.Random(1)
    tasks = tuple(
        Task(
            f"s{at}",
            (),
            tuple(Pick(f"b{n}", 1 / (n + 1 + rng.random()), n + rng.random(), 1) for n in range(9)),
        )
        for at in range(60)
    )
    problem = Problem(tasks, Axis.LOSS, ((Axis.COST, 200.0),))
    solution = solve(problem, safety_seconds=1e-9)
    assert solution.cut_short
    assert not problem.broken(solution.assignment)


@seeded(40)
@given(st.integers(0, 2**32))
def test_the_advice_for_an_infeasible_workflow_works(seed):
    rng = random.Random(seed)
    fleet = []
    for name in ("large", "small"):
        rows = [a_row(skill, rng.uniform(0.5, 0.99)) for skill in "xy"]
        fleet += [a_backend(name, rng.uniform(1, 10)), a_profile(name, *rows, seconds=rng.uniform(0.5, 4))]
    steps = [llm("a", skill="x"), llm("b", "{{ steps.a.output }}", "y"), llm("c", skill="y")]
    objective = {
        "deadline": f"{rng.uniform(1, 6):.2f}s",
        "maxCost": rng.uniform(0.003, 0.02),
        "minQuality": 0.98,
    }

    with pytest.raises(SpecError) as caught:
        compiled(a_workflow(*steps, outputs=["b", "c"], objective=objective), *fleet)

    for remedy in str(caught.value).split("; ")[1].split(", or "):
        changes = re.findall(r"(\w+) to ([\d.]+s?)", remedy)
        mended = objective | {name: value if value.endswith("s") else float(value) for name, value in changes}
        assert compiled(a_workflow(*steps, outputs=["b", "c"], objective=mended), *fleet).release
