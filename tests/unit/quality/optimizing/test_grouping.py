"""Which untagged calls make one step, and what its match quotes."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.optimize.prompts import PREAMBLE, QUESTIONS, prose
from benchmarks.optimize.purity import is_sorted, measure
from benchmarks.optimize.styles import STYLES
from shunter.spec.graph.build import build_graph
from tests.support.properties import seeded
from tests.support.traffic import a_call, claimants, each_alone, found_in, runs_of, steps_in

USERS = "Ann Lee", "Bo Chen", "Cy Diaz", "Di Evans", "Ed Fox"
DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
JOBS = "Classify the ticket by its topic.", "Summarise the thread for a manager."
DOCUMENTS = [prose(random.Random(number), 4) for number in range(12)]


def text(number, sentences=3):
    return prose(random.Random(1000 + number), sentences)


def quoted(steps):
    return " ".join(f"{step.llm.match.system} {step.llm.match.user}" for step in steps.values())


VALUES = {
    "users and weekdays": lambda n: f"You are talking to {USERS[n % 5]}. It is {DAYS[n % 7]}.",
    "a user in a role": lambda n: f"You are an assistant for {USERS[n % 5].lower()} today.",
    "a user's details": lambda n: (
        f"User: {USERS[n % 2]} (u{n % 2}@example.com, {('free', 'gold')[n % 2]} plan)"
    ),
    "a user's story": lambda n: f"{USERS[n % 2]} {('keeps bees on a roof', 'has just moved house')[n % 2]}.",
    "a greeting": lambda n: f"Hello {('ann', 'bo')[n % 2]}.",
    "a tone": lambda n: f"Write in a {('formal', 'warm')[n % 2]} tone for {USERS[n % 5]}.",
    "a few long documents": lambda n: DOCUMENTS[n % 6],
    "long new text": lambda n: text(n, 40),
    "three labelled documents": lambda n: f"Context:\n{DOCUMENTS[n % 3]}",
    "documents in a tag": lambda n: f"<docs>{DOCUMENTS[n % 4]}</docs>",
    "one of many documents": lambda n: DOCUMENTS[n % 12],
    "several documents": lambda n: "\n".join(random.Random(n).sample(DOCUMENTS[:6], 3)),
}


@pytest.mark.parametrize("layout", ["{0}\n\n{1}\n\n{2}", "{2}\n\n{0}\n\n{1}"])
@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
def test_one_sentence_parts_two_steps_and_no_value_splits_them(value, layout):
    runs = each_alone(lambda n: [a_call(layout.format(PREAMBLE, job, value(n))) for job in JOBS], 60)
    found = found_in(runs).workflows[0]
    assert {step.name: step.calls for step in found.steps} == {"classify_ticket": 60, "summarise_thread": 60}


@pytest.mark.parametrize("template", ["Classify the {} of the message.", "You are the {} agent."])
def test_one_word_parts_two_steps_if_it_names_the_job(template):
    calls = [a_call(f"{PREAMBLE}\n{template.format(word)}") for word in ("mood", "urgency")]
    assert len(steps_in(each_alone(lambda n: calls))) == 2


def test_steps_in_a_script_without_spaces_are_told_apart_whoever_the_user_is():
    def call(job, user):
        return a_call(f"你是客服助手。当前用户是{user}。{job}")

    jobs = "请分类这张工单。", "请总结这张工单。"
    steps = steps_in(each_alone(lambda n: [call(job, ("王伟", "欧阳娜娜", "李娜")[n % 3]) for job in jobs]))
    assert sorted(name for job in jobs for name in claimants(steps, call(job, "张敏"))) == sorted(steps)


@pytest.mark.parametrize("system", ["", "You are a helpful assistant."])
def test_an_instruction_in_the_users_message_makes_a_step(system):
    steps = steps_in(each_alone(lambda n: [a_call(system, f"{job}\n\n{text(n)}") for job in JOBS]))
    assert sorted(step.llm.match.user for step in steps.values()) == sorted(JOBS)


@pytest.mark.parametrize("system", ["", "You are a helpful assistant.", PREAMBLE])
def test_questions_that_people_repeat_make_no_steps(system):
    steps = steps_in(each_alone(lambda n: [a_call(system, one.format(id=n)) for one in QUESTIONS]))
    assert [step.llm.match.user for step in steps.values()] == [None]


@pytest.mark.parametrize(
    "other",
    [
        {"model": "medium"},
        {"tools": ["refund"]},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "Verdict", "schema": {}}}},
    ],
)
def test_one_prompt_makes_two_steps_if_the_rest_of_the_request_differs(other):
    calls = [a_call(PREAMBLE, tools=["find"]), a_call(PREAMBLE, **other)]
    steps = steps_in(each_alone(lambda n: calls))
    assert sorted(name for call in calls for name in claimants(steps, call)) == sorted(steps)


def test_a_word_parts_two_steps_if_their_settings_differ_too():
    calls = [a_call(f"{PREAMBLE} Tone: {tone}.", temperature=t) for tone, t in (("dry", 0), ("warm", 1))]
    assert len(steps_in(each_alone(lambda n: calls))) == 2


def test_tools_that_are_picked_for_each_call_do_not_split_a_step():
    runs = each_alone(lambda n: [a_call(PREAMBLE, tools=["search", f"tool_{n}"])])
    assert [step.llm.match.tools for step in steps_in(runs).values()] == [["search"]]


def test_a_rare_step_is_found_among_thousands_of_calls_of_another():
    runs = each_alone(lambda n: [a_call(f"{PREAMBLE} {JOBS[n % 500 == 0]}")], 3000)
    assert sorted(step.calls for step in found_in(runs).workflows[0].steps) == [6, 2994]


def test_many_steps_behind_one_preamble_are_all_found():
    jobs = [f"Classify {text(number, 1).lower()}" for number in range(40)]
    assert len(steps_in(each_alone(lambda n: [a_call(f"{PREAMBLE} {job}") for job in jobs], 6))) == 40


@pytest.mark.parametrize(
    "value", ["Ann", "Lee", "ann@", "2026", "Monday", "March", "redacted", "bo_7", "王伟"]
)
def test_a_value_is_not_quoted_even_if_every_call_has_it(value):
    system = (
        "Help Ann Lee (ann@example.com) with bills on Monday, 2 March 2026.\nAccount: bo_7\n"
        "The card is [redacted] and must stay secret. 当前用户是王伟。"
    )
    assert value not in quoted(steps_in(each_alone(lambda n: [a_call(system)])))


def test_braces_in_a_prompt_stay_text():
    call = a_call("Fill in {{ name }} and keep {% raw %} or {{ as it is.")
    steps = steps_in(each_alone(lambda n: [call]))
    assert claimants(steps, call) == list(steps)


WRAPPER = "## Problem\n{}{}\n\n## Instruction\nReason first, and then give your answer."
PARAGRAPH = "Complete the table that a clerk began, leaving no cell of it empty."
SCHEMA = {"type": "json_schema", "json_schema": {"name": "Verdict", "schema": {}}}


def wrapped(number, *, system="", message="", **more):
    who = f"You are talking to {USERS[number % 5]}. It is {DAYS[number % 7]}."
    return a_call(f"{PREAMBLE} {who}\n{system}", WRAPPER.format(f"{message}\n", text(number)), **more)


@pytest.mark.parametrize(
    ("more", "unless"),
    [
        ({"system": JOBS[0]}, {"system": JOBS[0]}),
        ({"message": PARAGRAPH}, {"user": PARAGRAPH}),
        ({"tools": ["refund"]}, {"tools": ["refund"]}),
        ({"response_format": SCHEMA}, {"responseSchema": "Verdict"}),
        ({"system": "Be very strict.", "temperature": 0}, {"system": "Be very strict."}),
    ],
)
def test_calls_that_only_add_to_others_are_a_step_which_the_other_rules_out(more, unless):
    steps = steps_in(each_alone(lambda n: [wrapped(n), wrapped(n + 100, **more)]))
    (plain,), (added,) = claimants(steps, wrapped(999)), claimants(steps, wrapped(999, **more))
    assert plain != added
    assert steps[plain].llm.match.to_json()["unless"] == [unless]


def test_each_of_a_chain_of_additions_is_a_step():
    systems = "", JOBS[0], f"{JOBS[0]} {JOBS[1]}"
    found = found_in(each_alone(lambda n: [wrapped(n, system=one) for one in systems]))
    assert [step.calls for step in found.workflows[0].steps] == [30, 30, 30]


OPTIONS = {
    "retrieved text": lambda n: {"system": f"Context:\n{text(n + 500)}" * (n % 2)},
    "a lead-in that names it": lambda n: {"system": f"Answer from these passages.\n{DOCUMENTS[0]}" * (n % 2)},
    "a lead-in that does not": lambda n: {"system": f"Check this first.\n{text(n + 500)}" * (n % 2)},
    "a lead-in in the message": lambda n: {"message": f"{PARAGRAPH}\n{text(n + 500, 12)}" * (n % 2)},
    "a memory": lambda n: {"system": "<memory>\nSuggest the oak range first.\n</memory>" * (n % 2)},
    "a notice": lambda n: {"system": "The warehouse is closed for stocktaking." * (n % 2)},
    "a manner of answering": lambda n: {"system": "Reply in short sentences." * (n % 2)},
    "one user's wish": lambda n: {"system": "Suggest the oak range first." * (n % 5 == 0)},
    "two users' wish": lambda n: {"system": "Suggest the oak range first." * (n % 5 < 2)},
    "what people often type": lambda n: {"message": "Explain it to a child." * (n % 2)},
    "a person's signature": lambda n: {
        "message": "Please write back to me before noon, since I leave the office early." * (n % 2)
    },
}


@pytest.mark.parametrize("option", OPTIONS.values(), ids=OPTIONS)
def test_optional_text_splits_no_step(option):
    found = found_in(each_alone(lambda n: [wrapped(n, **option(n))], 60))
    assert [step.calls for step in found.workflows[0].steps] == [60]


def test_an_instruction_that_was_taken_to_be_optional_is_noted():
    findings = found_in(each_alone(lambda n: [wrapped(n, **OPTIONS["a manner of answering"](n))]))
    assert "part them with `match.unless`" in findings.notes[0]


@pytest.mark.parametrize("style", STYLES)
def test_prompts_laid_out_as_frameworks_do_are_sorted_into_their_steps(style):
    assert is_sorted(style, calls=150)


def test_a_few_calls_with_nothing_of_their_own_do_not_blur_the_other_steps():
    findings = found_in(
        each_alone(lambda n: [a_call(job) for job in JOBS] + [a_call("", text(n))] * (n < 10))
    )
    assert [step.calls for step in findings.workflows[0].steps] == [30, 30]
    assert findings.notes[0].startswith("10 calls were left out: a match for them would claim")


def test_a_group_that_few_runs_have_is_left_out_with_a_note():
    findings = found_in(runs_of(lambda n: [a_call(JOBS[0])] + [a_call(JOBS[1])] * 9 * (n == 0)))
    assert findings.notes == ["9 calls were left out: fewer than 5 runs have a call like each."]


def test_the_order_of_the_runs_changes_nothing():
    runs = each_alone(lambda n: [a_call(f"{job} {VALUES['users and weekdays'](n)}") for job in JOBS])
    assert found_in(runs) == found_in(runs[::-1])


PARTS = st.sampled_from(
    [*JOBS, "Be brief.", "{{", "}}", "Context:", "\n", "请总结。", "<a>", "Ann"]
) | st.text(max_size=8)
PROMPTS = st.lists(PARTS, max_size=4).map(" ".join)
KINDS = st.tuples(PROMPTS, PROMPTS, st.lists(st.sampled_from("fg"), unique=True))


@seeded(60)
@given(st.lists(KINDS, min_size=1, max_size=4))
def test_any_draft_is_valid_and_each_step_alone_claims_its_samples(kinds):
    runs = each_alone(lambda n: [a_call(one, f"{other} {n}", tools=tools) for one, other, tools in kinds], 6)
    for found in found_in(runs).workflows:
        build_graph(found.workflow.spec)
        steps = {step.name: step for step in found.workflow.spec.steps}
        for step in found.steps:
            bodies = [sample.request.body | {"model": "large"} for sample in step.samples]
            assert {tuple(claimants(steps, body)) for body in bodies} == {(step.name,)}


def test_the_benchmarks_mixed_traffic_is_sorted_into_its_steps():
    assert min(measure(seed=7, applications=2, calls=600).values()) >= 0.95
