import json

import pytest

from shunter.planner.report import report
from shunter.planner.shape import shape
from shunter.spec.formats.plans import NORMAL
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.status import Reason
from tests.support.factories import (
    a_backend,
    a_fleet,
    a_profile,
    a_row,
    a_workflow,
    compiled,
    graph_of,
    llm,
    tool,
)


def plans(workflow, *others):
    entries = report(compiled(workflow, *others))["plans"]
    return {("+".join(p["outputs"]), p["language"]): p for p in entries if p["tier"] == NORMAL}


def main(workflow, *others):
    return next(iter(plans(workflow, *others).values()))


def backends(plan):
    return {name: choice["backend"] for name, choice in plan["steps"].items()}


@pytest.mark.parametrize(
    ("objective", "topic", "reply"),
    [
        ({}, "large", "large"),
        ({"maxCost": 0.011}, "small", "large"),
        ({"maxCost": 0.0109}, "small", "small"),
        ({"deadline": "5s"}, "small", "large"),
        ({"optimize": "Cost"}, "small", "small"),
        ({"optimize": "Cost", "minQuality": 0.8}, "small", "large"),
        ({"optimize": "Latency", "minQuality": 0.91}, "large", "large"),
    ],
)
def test_the_objective_and_its_limits_decide(objective, topic, reply):
    assert backends(main(a_workflow(objective=objective))) == {"topic": topic, "reply": reply}


def test_predictions_follow_the_documented_formulas():
    steps = [
        llm("topic", skill="classify", impact=0.5),
        tool("order", "http://t", using={"expectedLatency": "1.5s"}, after=["topic"]),
        llm("reply", "{{ steps.order.output }}", when="steps.topic.output", probability=0.25),
        llm("aside"),
    ]
    plan = main(a_workflow(*steps, outputs=["reply", "aside"]))
    assert plan["quality"] == pytest.approx((1 - 0.5 * 0.04) * (1 - 0.25 * 0.05) * 0.95)
    assert plan["cost"] == pytest.approx(0.01 * 2.25)
    assert plan["latencySeconds"] == pytest.approx(4 + 1.5 + 4)


def test_the_budget_goes_to_the_step_whose_errors_matter():
    def winner(first, second):
        steps = llm("a", impact=first), llm("b", "{{ steps.a.output }}", impact=second)
        return backends(main(a_workflow(*steps, objective={"maxCost": 0.011})))

    assert winner(0.9, 0.2) == {"a": "large", "b": "small"}
    assert winner(0.2, 0.9) == {"a": "small", "b": "large"}


def test_a_goal_spends_nothing_on_steps_that_it_does_not_demand():
    found = plans(a_workflow(outputs=["topic", "reply"], objective={"maxCost": 0.011}))
    assert backends(found["topic+reply", None]) == {"topic": "small", "reply": "large"}
    assert backends(found["topic", None]) == {"topic": "large"}


def test_latency_leaves_the_critical_path_cheap():
    steps = llm("a"), llm("b", "{{ steps.a.output }}"), llm("aside")
    fleet = [
        a_backend("large", 10),
        a_backend("small", 1),
        a_profile("large", a_row("write", 0.9), seconds=1),
        a_profile("small", a_row("write", 0.9), seconds=2),
    ]
    plan = main(a_workflow(*steps, outputs=["b", "aside"], objective={"optimize": "Latency"}), *fleet)
    assert backends(plan) == {"a": "large", "b": "large", "aside": "small"}


def test_a_branch_waits_for_its_condition_unless_another_output_needs_it_anyway():
    steps = llm("gate"), llm("facts"), llm("reply", "{{ steps.facts.output }}", when="steps.gate.output")
    found = plans(a_workflow(*steps, outputs=["reply", "facts"]))
    assert found["reply", None]["latencySeconds"] == 12
    assert found["reply+facts", None]["latencySeconds"] == 8


def test_waits_that_form_a_ring_still_give_an_order():
    steps = [
        llm("c"),
        llm("u"),
        llm("x", "{{ steps.u.output }}", when="steps.c.output"),
        llm("y", "{{ steps.u.output }}", when="steps.x.output"),
    ]
    assert main(a_workflow(*steps))["latencySeconds"] == 16


def test_chances_multiply_when_nested_add_when_apart_and_count_a_diamond_once():
    steps = [
        llm("shared"),
        llm("deep"),
        llm("left", "{{ steps.deep.output }}"),
        llm("right", "{{ steps.deep.output }}"),
        llm("inner", "{{ steps.left.output }}{{ steps.right.output }}", when="inputs.i", probability=0.5),
        llm("a", "{{ steps.inner.output }}{{ steps.shared.output }}", when="inputs.a", probability=0.4),
        llm("b", "{{ steps.shared.output }}", when="inputs.b", probability=0.3),
    ]
    chances = {p.name: p.chance for p in shape(graph_of(a_workflow(*steps, outputs=["a", "b"])), ["a", "b"])}
    assert (chances["deep"], chances["shared"]) == pytest.approx((0.2, 0.7))


def test_with_no_profile_steps_use_the_first_backend_and_guesses_refuse_nothing():
    tight = {"deadline": "1ms", "maxCost": 1e-9, "minQuality": 0.99}
    plan = main(a_workflow(objective=tight), *a_fleet()[:2])
    assert backends(plan) == {"topic": "large", "reply": "large"}
    assert plan["quality"] is None
    assert plan["reasons"]["reply"]["why"] == "unprofiled: large has no Profile for write"
    assert any("breaks deadline and maxCost" in note for note in plan["notes"])


@pytest.mark.parametrize(("large", "small"), [(None, 400), (5, 400), (400, 5), (400, None)])
def test_thin_or_missing_evidence_never_causes_a_downgrade(large, small):
    fleet = a_fleet()[:2]
    fleet += [a_profile("large", a_row("write", 0.2, samples=large))] if large else []
    fleet += [a_profile("small", a_row("write", 1.0, samples=small))] if small else []
    assert backends(main(a_workflow(llm("a"), objective={"optimize": "Cost"}), *fleet)) == {"a": "large"}


@pytest.mark.parametrize(
    ("lacking", "reason"),
    [
        ({"contextTokens": 999}, "its context is 999"),
        ({"capabilities": {"structuredOutput": False}}, "structured"),
    ],
)
def test_a_backend_that_cannot_run_a_step_is_never_planned(lacking, reason):
    workflow = a_workflow(llm("a", outputSchema={"type": "object"}), objective={"optimize": "Cost"})
    large, _, *profiles = a_fleet()
    plan = main(workflow, large, a_backend("small", 1, **lacking), *profiles)
    assert backends(plan) == {"a": "large"}
    assert reason in plan["reasons"]["a"]["why"]
    with pytest.raises(SpecError, match='no backend can run step "a"'):
        compiled(workflow, a_backend("large", **lacking), a_backend("small", **lacking), *profiles)


def test_a_pin_wins():
    assert backends(main(a_workflow(llm("a", using={"backend": "small"})))) == {"a": "small"}


def test_a_language_with_its_own_figures_gets_its_own_plan():
    japanese = a_profile("small", a_row("write", 0.3, language="JA"), name="small-ja")
    found = plans(
        a_workflow(llm("a"), objective={"optimize": "Cost", "minQuality": 0.6}), *a_fleet(), japanese
    )
    assert {language: backends(plan)["a"] for (_, language), plan in found.items()} == {
        None: "small",
        "ja": "large",
    }


def test_an_accuracy_of_zero_can_be_planned():
    plan = main(a_workflow(llm("a"), backends=["large"]), a_backend(), a_profile("large", a_row("write", 0)))
    assert plan["quality"] == pytest.approx(0, abs=1e-5)


def test_an_infeasible_limit_is_named_with_the_nearest_value():
    with pytest.raises(SpecError) as caught:
        compiled(a_workflow(objective={"maxCost": 0.001, "deadline": "20s"}))
    assert caught.value.reason is Reason.INFEASIBLE
    assert caught.value.problems[0].path == ("spec", "objective", "maxCost")
    assert str(caught.value) == 'no plan for output "reply" meets maxCost 0.001; raise maxCost to 0.002'


def test_the_plan_is_compared_with_one_model_everywhere():
    plan = main(a_workflow(objective={"maxCost": 0.011}))
    assert [(row["backend"], row["cost"], row["verdict"]) for row in plan["singleBackend"]] == [
        ("large", 0.02, "breaks maxCost"),
        ("small", 0.002, "within the limits"),
    ]
    assert plan["reasons"]["topic"]["why"] == "large is more accurate but breaks maxCost"


def test_equal_inputs_give_equal_bytes_in_any_order():
    workflow = a_workflow(objective={"maxCost": 0.011})
    resorted = json.loads(json.dumps(workflow, sort_keys=True))
    assert compiled(workflow, *a_fleet()).release.text == compiled(resorted, *a_fleet()[::-1]).release.text


def test_a_bundle_too_large_for_a_config_map_is_refused():
    steps = [llm(f"s{at}", "x" * 250_000) for at in range(5)]
    with pytest.raises(SpecError) as caught:
        compiled(a_workflow(*steps, outputs=[step["name"] for step in steps]))
    assert caught.value.reason is Reason.PLAN_TOO_LARGE


def test_a_limit_that_only_guesses_break_is_approached_and_not_dropped():
    bare = {"inputTokens": None, "outputTokens": None}
    profiles = [a_profile(name, a_row("write", q, **bare)) for name, q in (("large", 0.9), ("small", 0.8))]
    plan = main(a_workflow(llm("a"), objective={"maxCost": 1e-9}), *a_fleet()[:2], *profiles)
    assert backends(plan) == {"a": "small"}


@pytest.mark.parametrize("small_ja", [[], [a_row("write", 0.1, language="ja", samples=19)]])
def test_being_unmeasured_in_a_language_is_no_advantage(small_ja):
    rows = (
        a_profile("large", a_row("write", 0.6, language="ja"), name="ja"),
        a_profile("small", *small_ja, name="thin"),
    )
    found = plans(a_workflow(llm("a")), *a_fleet(), *rows)
    assert backends(found["a", "ja"]) == {"a": "large"}
