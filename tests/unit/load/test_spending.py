"""A budget by the hour."""

import pytest

from shunter.load.spending import BURST_SECONDS, HourlyBudget


@pytest.mark.parametrize("cost", [0.001, 0.05, 0.4])
def test_steady_demand_spends_the_budget_and_at_most_a_burst_and_a_call_more(cost):
    budget, spent = HourlyBudget(), 0
    for second in range(2 * 3600):
        if budget.allows(1, second):
            budget.spend(cost)
            spent += cost
    assert 2 <= spent <= 2 + BURST_SECONDS / 3600 + cost


def test_with_no_limit_nothing_is_held_back():
    (budget := HourlyBudget()).spend(1e9)
    assert budget.allows(None, 0)
