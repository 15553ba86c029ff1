"""A bundle with a step put back on its reference."""

import pytest

from shunter.engine.loaded import LoadedWorkflow
from shunter.planner.rollback import rolled_back
from shunter.spec.formats.bundle import publish
from shunter.spec.formats.promises import promises_in
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import a_backend, compiled, llm
from tests.support.promises import (
    NEVER,
    a_cascade,
    a_measured_fleet,
    a_promise,
    a_promised_workflow,
    an_option,
)

CASCADE = an_option(a_cascade("small", "large", gates=[NEVER]), calls={"small": 1, "large": 0.1})


def bundle_of(workflow=None, *options):
    return compiled(workflow or a_promised_workflow(), *a_measured_fleet(*options)).release.bundle


def back(bundle, *steps):
    """As a router would read it."""
    return LoadedWorkflow(publish(rolled_back(bundle, steps or ["reply"]), 0)).bundle


def two_steps():
    steps = (llm(name, using=a_promise()) for name in ("reply", "twin"))
    options = (an_option(arm, step=step) for step in ("reply", "twin") for arm in ("large", "small"))
    return bundle_of(a_promised_workflow(*steps, outputs=["reply", "twin"]), *list(options)[1:])


def test_every_plan_of_every_tier_has_the_reference():
    bundle = bundle_of()
    assert bundle.main_plan.steps == {"reply": "small"}
    assert {plan.steps["reply"] for plan in back(bundle).plans} == {"large"}


def test_the_predicted_cost_is_the_reference_s():
    assert back(bundle_of()).main_plan.cost == pytest.approx(0.01)


def test_only_the_reference_is_left_on_the_menu():
    menu = back(bundle_of(None, an_option("small"), CASCADE)).menus_in(None)["reply"]
    assert [option.key for option in menu] == ["large"]


def test_other_steps_keep_their_options():
    bundle = two_steps()
    after = back(bundle)
    assert after.main_plan.steps == {"reply": "large", "twin": "small"}
    assert after.menus_in(None)["twin"] == bundle.menus_in(None)["twin"]


def test_one_step_after_another_gives_the_revision_of_both_at_once():
    bundle = two_steps()
    assert (
        publish(back(back(bundle), "twin"), 0).revision == publish(back(bundle, "twin", "reply"), 0).revision
    )


def test_a_cost_limit_that_the_reference_breaks_gives_way():
    after = back(bundle_of(a_promised_workflow(objective={"maxCost": 0.002})))
    assert after.workflow.objective.max_cost == after.main_plan.cost


def test_the_bundle_keeps_the_terms_that_were_broken():
    bundle = bundle_of()
    promised = promises_in(back(bundle))["reply"]
    assert promised.broken
    assert promised.terms == promises_in(bundle)["reply"].terms


def test_a_template_cannot_have_a_promise_since_nothing_would_audit_it():
    with pytest.raises(SpecError, match="cannot have a promise"):
        bundle_of(a_promised_workflow(templates=[llm("added", using=a_promise())]))


def terms(workflow=None, *others):
    bundle = compiled(workflow or a_promised_workflow(), *(others or a_measured_fleet())).release.bundle
    return promises_in(bundle)["reply"].terms


def test_terms_outlive_a_new_prompt_another_step_and_a_new_price():
    edited = a_promised_workflow(llm("first"), llm("reply", "other", using=a_promise(), after=["first"]))
    assert terms(edited, a_backend("large", 20), *a_measured_fleet()[1:]) == terms()


def test_terms_change_with_the_promise():
    assert terms(a_promised_workflow(promise=a_promise(0.1))) != terms()


def test_terms_change_when_the_same_option_is_measured_again():
    assert terms(None, *a_measured_fleet(an_option("small", measuredAt="2026-01-02"))) != terms()
