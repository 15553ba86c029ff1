"""Drafts: their names and order, and how they meet the workflows that exist."""

from graphlib import TopologicalSorter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.factories import a_workflow, manifest
from tests.support.properties import seeded
from tests.support.traffic import a_call, each_alone, found_in, runs_of, steps_in

SORT, REPLY, RATE = map(
    a_call, ("Classify the ticket.", "Draft a reply to it.", "Rate the mood of the writer.")
)


def changed(run, **fields):
    return run.model_copy(update={"steps": [step.model_copy(update=fields) for step in run.steps]})


def tagged(workflow="shop", step="sort", backend="large", count=6):
    runs = runs_of(lambda n: [SORT], count, prefix=f"{workflow}-{backend}")
    return [
        changed(run, name=step, backend=backend).model_copy(update={"workflow": workflow}) for run in runs
    ]


def shop(**llm):
    steps = [{"name": "sort", "llm": llm}]
    return manifest("AgentWorkflow", "shop", {"backends": ["large", "medium"], "steps": steps})


def asking_for(name):
    return {"type": "json_schema", "json_schema": {"name": name, "schema": {"type": "object"}}}


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (a_call("You are a helpful assistant. Classify the following ticket."), "classify_ticket"),
        (a_call("You are a travel agent. Reply in one line."), "travel_agent"),
        (a_call("Classify the ticket.", response_format=asking_for("TicketTopic")), "ticket_topic"),
        (a_call("Classify the ticket.", response_format=asking_for("Response")), "classify_ticket"),
        (a_call(tools=["lookup-order"]), "use_lookup_order"),
        (a_call("Résume la demande."), "resume_la"),
        (a_call("请总结这张工单。"), "chat"),
    ],
)
def test_a_step_is_named_for_its_fixed_parts(call, name):
    assert list(steps_in(each_alone(lambda n: [call], 6))) == [name]


def test_steps_that_begin_alike_take_longer_names():
    calls = [
        a_call(f"Classify the ticket by {what}.", model=m)
        for what, m in (("topic", "large"), ("mood", "medium"))
    ]
    assert sorted(steps_in(each_alone(lambda n: calls, 6))) == [
        "classify_ticket_mood",
        "classify_ticket_topic",
    ]


def test_each_step_comes_after_those_that_it_directly_follows():
    steps = steps_in(runs_of(lambda n: [SORT, REPLY, RATE], 6))
    assert {name: step.after for name, step in steps.items()} == {
        "classify_ticket": [],
        "draft_reply": ["classify_ticket"],
        "rate_mood": ["draft_reply"],
    }


@pytest.mark.parametrize(
    "runs",
    [
        runs_of(lambda n: [SORT, REPLY] if n % 2 else [REPLY, SORT]),
        [changed(run, seconds=5) for run in runs_of(lambda n: [SORT, REPLY])],
    ],
    ids=["either first", "overlapping"],
)
def test_steps_that_do_not_wait_for_each_other_have_no_order(runs):
    assert [step.after for step in steps_in(runs).values()] == [[], []]


@seeded(25)
@given(
    st.lists(st.lists(st.sampled_from([SORT, REPLY, RATE]), min_size=1, max_size=4), min_size=1, max_size=3)
)
def test_no_order_of_calls_makes_a_cycle(orders):
    steps = steps_in(runs_of(lambda n: orders[n % len(orders)], 15))
    assert {*TopologicalSorter({name: step.after for name, step in steps.items()}).static_order()} == {*steps}


def test_a_drafts_step_has_only_the_backend_that_answered_it():
    steps = steps_in(each_alone(lambda n: [SORT, REPLY | {"model": "medium"}], 6))
    assert [step.llm.backends for step in steps.values()] == [["large"], ["medium"]]


def test_a_second_search_extends_the_earlier_draft():
    draft = found_in(runs_of(lambda n: [SORT], 6)).workflows[0].workflow
    (found,) = found_in(runs_of(lambda n: [SORT, REPLY], 8), draft).workflows
    assert not found.is_draft
    assert found.added == ["draft_reply"]
    assert [step.calls for step in found.steps] == [8, 8]
    assert found.workflow.spec.steps[1].after == ["classify_ticket"]


def test_a_new_step_rules_out_the_calls_of_an_existing_one_that_add_to_its_own():
    existing = shop(match={"system": "Classify the ticket.", "tools": ["find"]})
    runs = each_alone(lambda n: [SORT, a_call("Classify the ticket.", tools=["find"])], 6)
    (step,) = found_in(runs, existing).workflows[0].workflow.spec.steps
    assert step.llm.match.to_json()["unless"] == [{"tools": ["find"]}]


def test_no_step_is_added_whose_match_would_claim_an_existing_ones_calls():
    existing = shop(match={"system": "Classify the ticket. Context:"})
    findings = found_in(
        each_alone(lambda n: [SORT, a_call(f"Classify the ticket. Context: {n}")], 6), existing
    )
    assert [found.workflow.name for found in findings.workflows] == ["shop"]
    assert "would claim other steps' calls" in findings.notes[0]


def test_a_draft_does_not_take_the_name_of_a_workflow_that_the_router_runs():
    (found,) = found_in(runs_of(lambda n: [SORT], 6), a_workflow(name="app")).workflows
    assert found.workflow.name == "app-2"


def test_the_reference_of_a_tagged_step_gave_most_of_its_answers():
    runs = tagged(backend="large", count=2) + tagged(backend="medium", count=3)
    assert found_in(runs, shop()).workflows[0].steps[0].reference == "medium"


def test_a_promised_step_keeps_its_reference():
    (found,) = found_in(tagged(backend="medium"), shop(promise={"reference": "large"})).workflows
    assert found.steps[0].reference == "large"


def test_a_step_counts_for_its_workflow_in_a_run_that_is_listed_under_another():
    (found,) = found_in(tagged("other", "shop/sort"), shop()).workflows
    assert found.steps[0].calls == 6


@pytest.mark.parametrize(
    ("runs", "note"),
    [
        (tagged("other"), 'workflow "other", whose manifest was not given'),
        (tagged(step="srot"), "itself declares (srot)"),
        (tagged(backend="gone"), 'no ModelBackend "gone"'),
        (runs_of(lambda n: [SORT | {"model": "gone"}], 6), 'no ModelBackend "gone"'),
        ([changed(run, content=None) for run in runs_of(lambda n: [SORT], 6)], "--record content"),
    ],
)
def test_calls_that_cannot_be_placed_are_counted_in_a_note(runs, note):
    (said,) = found_in(runs, shop()).notes
    assert said.startswith("6 calls were left out")
    assert note in said


def test_a_draft_keeps_its_runs_no_longer_than_they_were_kept():
    runs = [run.model_copy(update={"retention_seconds": 3600}) for run in runs_of(lambda n: [SORT], 6)]
    assert found_in(runs).workflows[0].workflow.spec.capture.retention == "3600s"
