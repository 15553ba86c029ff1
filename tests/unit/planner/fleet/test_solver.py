import math
import random

import highspy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.planner.fleet.solver import GAP, CutShort, Program
from tests.support.properties import seeded


def covering(seed):
    """Each need is met by whole things of several sizes, or left unmet at a price."""
    rng = random.Random(seed)
    costs, needs = [rng.randint(1, 8) for _ in range(4)], [rng.uniform(0, 20) for _ in range(3)]
    return costs, [(need, rng.uniform(1, 9), [rng.uniform(0, 5) for _ in costs]) for need in needs]


def ours(costs, needs, seconds=60):
    program = Program()
    things = [program.variable(cost, 0, 9, whole=True) for cost in costs]
    for need, price, sizes in needs:
        program.row(
            {at: -size for at, size in zip(things, sizes, strict=True)} | {program.variable(price): -1}, -need
        )
    return program.solve(seconds)


def by_highs(costs, needs):
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("threads", 1)
    things = [highs.addIntegral(0, 9, cost) for cost in costs]
    for need, price, sizes in needs:
        met = sum(size * thing for size, thing in zip(sizes, things, strict=True))
        highs.addConstr(met + highs.addVariable(obj=price) >= need)
    highs.run()
    return highs.getObjectiveValue()


@seeded(60)
@given(st.integers(0, 10**6))
def test_the_search_finds_what_the_solvers_own_does(seed):
    found = ours(*covering(seed))
    assert found.cost == pytest.approx(by_highs(*covering(seed)), rel=GAP, abs=GAP)
    assert all(math.isclose(value, round(value), abs_tol=1e-6) for value in found.values[:4])


def test_with_no_time_there_is_no_answer():
    with pytest.raises(CutShort):
        ours(*covering(0), seconds=0)
