"""The chance of a try after failures, and the choice of the next."""

import random

import pytest

from shunter.engine.next_try import Chances, ranked
from shunter.planner.problem import Axis, Pick
from shunter.spec.formats.plans import Option

ACCURACIES = {"small": 0.3, "middle": 0.36, "large": 0.44}
PICKS = [Pick("small", 0, 1, 3), Pick("middle", 0, 2, 1), Pick("large", 0, 5, 5)]


def chances(accuracies=ACCURACIES, sampled=True, **after):
    options = (
        Option(backend=name, accuracy=accuracy, after_failure=after.get(name, {}), cost=0, seconds=0, uses=[])
        for name, accuracy in accuracies.items()
    )
    return Chances({option.key: option for option in options}, sampled)


def series(tries, optimize=Axis.COST, first="small", **room):
    failures = [first]
    for left in range(tries, 0, -1):
        limits = {Axis[axis]: limit for axis, limit in room.items()}
        failures.append(ranked(PICKS, chances(), failures, left, optimize, limits)[0].key)
    return failures[1:]


def test_each_miss_lowers_a_models_own_chance_as_in_a_beta_distribution():
    known = chances({"small": 0.25}, small={"small": 0.2})  # one right in four, before any miss
    assert [known.after("small", ["small"] * n) for n in (1, 2, 3)] == pytest.approx([1 / 5, 1 / 6, 1 / 7])


def test_with_no_measurement_half_of_the_misses_are_put_down_to_the_question():
    known = chances({"small": 0.6, "large": 0.8})
    assert known.after("small", ["small"]) == pytest.approx(0.3)
    assert known.after("large", ["small"]) == pytest.approx(0.65)
    assert known.after("small", ["large"]) == pytest.approx(0.3)


def test_the_same_miss_again_at_temperature_0_tells_nothing_new():
    known = chances(sampled=False)
    assert known.after("small", ["small"]) == 0
    assert known.after("large", ["small"] * 3) == pytest.approx(known.after("large", ["small"]))


def test_a_complaint_that_helps_is_credited_and_still_fades():
    known = chances({"small": 0.3}, small={"small": 0.6})
    assert [known.after("small", ["small"] * n) for n in (1, 2)] == pytest.approx([0.6, 0.4])


def test_any_figures_give_a_chance_and_a_ranking():
    rng = random.Random(0)
    for _ in range(300):
        figures = [rng.choice([0, 1, rng.random()]) for _ in range(12)]
        after = {name: {of: figures.pop() for of in ACCURACIES if rng.random() < 0.5} for name in ACCURACIES}
        known = chances({name: figures.pop() for name in ACCURACIES}, rng.random() < 0.5, **after)
        failures = rng.choices(list(ACCURACIES), k=rng.randint(1, 4))
        assert all(0 <= known.after(name, failures) <= 1 for name in ACCURACIES)
        assert ranked(
            PICKS, known, failures, 2, rng.choice([Axis.COST, Axis.LOSS]), {Axis.COST: rng.random() * 9}
        )


def test_few_tries_climb_and_many_stay_cheap():
    assert series(1) == ["large"]
    assert series(2) == ["middle", "large"]
    assert series(5)[:2] == ["small", "small"]
    assert "large" not in series(5)


def test_the_objective_decides_what_a_try_is_weighed_by():
    assert series(5, Axis.LATENCY)[0] == "middle"
    assert series(5, Axis.LOSS)[0] == "large"


def test_a_try_that_there_is_no_room_for_is_not_counted_on():
    assert series(1, COST=4) == ["middle"]


def test_no_try_is_less_accurate_than_the_first():
    assert "small" not in series(5, first="middle")
