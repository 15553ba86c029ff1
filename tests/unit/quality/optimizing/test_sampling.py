"""Samples, from runs that a real router recorded."""

from collections import Counter

import aiohttp
import pytest

from shunter.engine.disagreement import answer_to
from shunter.models.completion import Completion
from shunter.quality.optimizing.traffic import read_runs
from shunter.quality.router import Router
from shunter.runtime.errors import FatalError
from shunter.spec.formats.recording import Recording
from shunter.spec.formats.trajectory import Feedback
from shunter.spec.kinds.workflow import Capture
from tests.support.factories import a_workflow, llm, manifest
from tests.support.rig import a_rig
from tests.support.traffic import a_call, found_in, runs_of

SORT = a_call("Classify the ticket.")
SCHEMA = {"type": "object", "properties": {"topic": {"type": "string"}}, "required": ["topic"]}
SHOP = manifest("AgentWorkflow", "shop", {"backends": ["large"], "steps": [{"name": "agent", "llm": {}}]})


async def read(rig, limit=100, workflow=None, **options):
    async with aiohttp.ClientSession() as session:
        router = Router(session, rig.url)
        return await read_runs(router, since=None, workflow=workflow, limit=limit, progress=print, **options)


async def recorded_by_router(workflow, inputs, count=1):
    async with a_rig(collector=True) as rig:
        rig.apply(workflow)
        for _ in range(count):
            assert (await rig.run(inputs)).status == 200
        return await read(rig)


def edited(run, content=(), **fields):
    last = run.steps[-1]
    last = last.model_copy(update=fields | {"content": last.content.model_copy(update=dict(content))})
    return run.model_copy(update={"steps": [*run.steps[:-1], last]})


def step_of(runs, *workflows, at=0):
    return found_in(runs, *workflows).workflows[0].steps[at]


def tagged(content=(), count=1, **fields):
    runs = runs_of(lambda n: [SORT], count)
    return [
        edited(run, content, name="agent", **fields).model_copy(update={"workflow": "shop"}) for run in runs
    ]


def with_feedback(runs, **feedback):
    return [run.judged(Feedback(**feedback)) for run in runs]


def test_a_run_gives_one_sample_of_a_step_and_any_of_its_calls_may_be_that():
    step = step_of(runs_of(lambda n: [a_call("Classify the ticket.", word) for word in "ab"], 200))
    assert len({sample.run for sample in step.samples}) == len(step.samples) == 200
    assert (
        min(Counter(sample.request.body["messages"][-1]["content"] for sample in step.samples).values()) > 75
    )


def test_more_runs_leave_the_earlier_samples_in_their_order():
    fewer, more = (
        [one.run for one in step_of(runs_of(lambda n: [SORT], count)).samples] for count in (10, 20)
    )
    assert [run for run in more if run in fewer] == fewer


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        (tagged(status="failed"), "it failed"),
        (tagged({"cut": ["prompt"]}), "what was recorded of it is cut"),
        (tagged({"request": {"conversation": "c"}}), "part of its conversation is held by a server"),
        (
            tagged({"redacted": ["prompt"], "prompt": a_call("Be kind. " * 99, "[redacted]")["messages"]}),
            "too much of it was redacted",
        ),
    ],
)
def test_a_call_that_cannot_be_made_again_is_counted_by_its_cause(runs, cause):
    assert step_of(runs, SHOP).skipped == {cause: 1}


@pytest.mark.parametrize(
    "runs",
    [
        tagged(
            {"redacted": ["prompt"], "prompt": a_call("", "Send the lamp to [redacted] today")["messages"]}
        ),
        tagged({"redacted": ["output"]}),
        tagged(truncated=True),
        tagged(verifier="vote"),
    ],
)
def test_an_answer_that_is_not_one_models_whole_reply_to_the_request_is_not_kept(runs):
    assert [sample.answer for sample in step_of(runs, SHOP).samples] == [None]


def test_a_call_that_was_cut_counts_towards_its_step():
    runs = runs_of(lambda n: [SORT], 7)
    start = '[{"role":"system","content":"Classify the ticket."},{"role":"user","content":"Wh'
    runs[0] = edited(runs[0], {"prompt": start, "cut": ["prompt"]})
    assert step_of(runs).skipped == {"what was recorded of it is cut": 1}


USE, RESULT = {"type": "tool_use", "id": "1", "name": "f"}, {"type": "tool_result", "tool_use_id": "1"}
TURNS = {
    "chat": [{"role": "assistant", "tool_calls": [{"id": "1"}]}, {"role": "tool", "content": "x"}],
    "messages": [{"role": "assistant", "content": [USE]}, {"role": "user", "content": [RESULT]}],
    "responses": [{"type": "reasoning"}, {"type": "function_call"}, {"type": "function_call_output"}],
}


@pytest.mark.parametrize("api", TURNS)
def test_every_turn_of_an_applications_tool_loop_is_sampled_and_only_the_last_has_an_answer(api):
    opening, field = [{"role": "user", "content": "Hi"}], "input" if api == "responses" else "messages"
    content = {
        "api": api,
        "prompt": opening + TURNS["chat"] * 2,
        "request": {field: opening + TURNS[api] * 2},
    }
    samples = step_of(tagged(content, 30, iterations=3), SHOP).samples
    size = len(TURNS[api])
    assert {(len(one.request.body[field]), one.answer) for one in samples} == {
        (1, None),
        (1 + size, None),
        (1 + 2 * size, "ok"),
    }


def test_a_step_that_was_called_side_by_side_gives_its_last_call():
    assert {sample.answer for sample in step_of(tagged(count=10, iterations=3), SHOP).samples} == {"ok"}


@pytest.mark.parametrize(
    ("feedback", "labels"),
    [
        ({"ok": True}, ["ok", "ok"]),
        ({"ok": False}, [None, None]),
        ({"ok": False, "expected": {"reply": "No."}}, [None, "No."]),
        ({"ok": False, "expected": {"reply": "To [redacted]."}}, [None, None]),
    ],
)
def test_feedback_labels_an_applications_calls(feedback, labels):
    runs = with_feedback(runs_of(lambda n: [SORT, a_call("Draft a reply to it.")], 6), **feedback)
    assert [step.samples[0].label for step in found_in(runs).workflows[0].steps] == labels


async def test_a_step_that_the_router_ran_is_asked_again_as_it_was():
    using = {"system": "Sort.", "maxTokens": 50}
    workflow = a_workflow(llm("topic", "{{ inputs.text }}", using=using, outputSchema=SCHEMA))
    (sample,) = step_of(await recorded_by_router(workflow, {"text": "Hi"}), workflow).samples
    assert sample.request.body == {
        "messages": [{"role": "system", "content": "Sort."}, {"role": "user", "content": "Hi"}],
        "max_tokens": 50,
        "response_format": {"type": "json_schema", "json_schema": {"name": "topic", "schema": SCHEMA}},
    }
    assert sample.answer.startswith('{"topic"')


@pytest.mark.parametrize("value", ["shipping", "12", 12, ["a"]])
async def test_a_recorded_answer_still_meets_its_schema(value):
    workflow = a_workflow(llm("topic", "Sort.", outputSchema={"enum": [value]}))
    (sample,) = step_of(await recorded_by_router(workflow, {}), workflow).samples
    assert answer_to(sample.request, Completion(sample.answer)) == value


async def test_a_sample_has_what_its_check_reads_and_the_label_of_the_output_that_it_is():
    workflow = a_workflow()
    runs = with_feedback(
        await recorded_by_router(workflow, {"message": "Hi"}), ok=False, expected={"reply": "Bye"}
    )
    first, last = (step.samples[0] for step in found_in(runs, workflow).workflows[0].steps)
    assert (last.scope.inputs, last.scope.steps) == ({"message": "Hi"}, {"topic": {"output": "Hi"}})
    assert (first.label, last.label) == (None, "Bye")


async def test_any_item_of_a_loop_is_sampled_with_no_answer():
    workflow = a_workflow(llm("each", "Say {{ item }}", forEach={"items": "inputs.words"}))
    (run,) = await recorded_by_router(workflow, {"words": ["a", "b"]})
    step = step_of([run.model_copy(update={"id": str(number)}) for number in range(12)], workflow)
    assert step.calls == 24
    assert {(one.request.body["messages"][0]["content"], one.answer) for one in step.samples} == {
        ("Say a", None),
        ("Say b", None),
    }


async def test_a_tool_loop_that_the_router_ran_is_sampled_at_each_turn_with_its_tools():
    plain = a_workflow(llm("agent", "Hi"))
    tools = [{"name": "find", "description": "Finds.", "http": {"url": "http://127.0.0.1:1/"}}]
    workflow = a_workflow(llm("agent", "Hi", using={"tools": ["find"]}), tools=tools)
    (run,) = await recorded_by_router(plain, {})
    run = edited(run, {"prompt": run.steps[0].content.prompt + TURNS["chat"]}, tool_calls=1)
    samples = step_of([run.model_copy(update={"id": str(number)}) for number in range(12)], workflow).samples
    assert {(len(one.request.body["messages"]), one.answer) for one in samples} == {(1, None), (3, "Hi")}
    assert {one.request.body["tools"][0]["function"]["name"] for one in samples} == {"find"}


async def test_the_latest_runs_are_read_and_replays_are_not():
    async with a_rig(collector=True) as rig:
        rig.apply(a_workflow())
        ids, notes = [(await rig.run({"message": "Hi"})).body["id"] for _ in range(3)], []
        assert (await rig.request("POST", f"/v1/runs/{ids[0]}/replays", json={})).status == 200
        assert [run.id for run in await read(rig, limit=2, notes=notes)] == ids[:0:-1]
    assert notes == ["Only the latest 2 runs were read."]


async def test_reading_stops_when_the_runs_fill_their_room():
    async with a_rig(collector=True) as rig:
        rig.apply(a_workflow())
        for _ in range(10):
            await rig.run({"message": "Hi"})
        assert len(await read(rig, max_bytes=1)) == 8


async def test_with_no_runs_or_no_content_the_error_says_what_to_turn_on():
    async with a_rig(collector=True, recording=Recording(Capture(content=False))) as rig:
        with pytest.raises(FatalError, match=r"has no runs.*--record content"):
            await read(rig)
        rig.apply(a_workflow(capture={"content": False}))
        await rig.run({"message": "Hi"})
        with pytest.raises(FatalError, match=r"spec\.capture\.content: true` in support"):
            await read(rig)
        await rig.request("POST", "/v1/chat/completions", json=SORT)
        with pytest.raises(FatalError, match=r"has a prompt recorded.*--record content"):
            await read(rig, workflow="(untagged)")
