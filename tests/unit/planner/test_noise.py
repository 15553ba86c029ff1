"""A lead in accuracy that may be luck moves no step."""

import pytest

from shunter.planner.report import warnings_about
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, compiled, llm


def row(right, samples, **fields):
    return a_row("write", right / (samples or 1), samples=samples, **fields)


def planned(large, small, **objective):
    fleet = (
        a_backend("large", 10),
        a_backend("small", 1),
        a_profile("large", *large),
        a_profile("small", *small),
    )
    return compiled(a_workflow(llm("a"), objective=objective), *fleet)


def options(*rows, **objective):
    bundle = planned(*rows, **objective).release.bundle
    return {goal.language: bundle.plans[goal.plans[0]].steps["a"] for goal in bundle.goals}


@pytest.mark.parametrize(
    ("large", "small", "chosen"),
    [
        ((3, 24), (6, 24), "large"),
        ((3, 24), (12, 24), "small"),
        ((50, 400), (100, 400), "small"),
        ((0.125, None), (0.13, None), "small"),
        ((0.125, None), (5, 24), "large"),
        ((3, 24), (7, 24), "large"),
        ((0.125, None), (7, 24), "small"),  # only one of the two figures has noise
    ],
)
def test_a_step_leaves_its_default_only_for_a_lead_that_the_samples_support(large, small, chosen):
    assert options([row(*large)], [row(*small)]) == {None: chosen}


def test_a_verifier_does_not_carry_a_step_off_by_luck():
    assert options([row(12, 24)], [row(9, 24), row(16, 24, verifier="vote")]) == {None: "large"}


@pytest.mark.parametrize(
    ("general", "japanese", "chosen"),
    [
        ((320, 200), (3, 6), "large"),
        ((320, 200), (3, 12), "small"),
        ((200, 320), (6, 3), "small"),
        ((200, 320), (3, 6), "small"),
        ((200, 320), (12, 3), "large"),
    ],
)
def test_a_language_leaves_the_general_plan_only_for_such_a_lead(general, japanese, chosen):
    rows = (
        [row(right, 400), row(few, 24, language="ja")] for right, few in zip(general, japanese, strict=True)
    )
    assert options(*rows)["ja"] == chosen


def test_a_step_still_moves_to_save_cost():
    assert options([row(3, 24)], [row(6, 24)], optimize="Cost") == {None: "small"}


def test_the_plan_says_which_lead_it_left_out():
    (note,) = warnings_about(planned([row(3, 24)], [row(6, 24)]))
    assert note.startswith("For write, the lead of small over large is within noise")
