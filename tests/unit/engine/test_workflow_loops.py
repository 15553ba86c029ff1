"""`forEach` and `repeat` around a workflow."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.engine import progress, step_executor
from shunter.engine.preview import preview
from shunter.engine.run import RunRequest
from shunter.quality.evaluation.example import Example
from shunter.spec.errors import RunError
from shunter.spec.kinds.problems import SpecError
from tests.support import profiling
from tests.support.factories import a_fleet, a_workflow, compiled, llm, loaded_workflow, tool
from tests.support.properties import seeded
from tests.support.scripted import Models, Tools, echo, execute, statuses


def post(name, body, **step):
    return tool(name, f"http://t/{name}", using={"body": body}, **step)


INNER = a_workflow(
    llm("draft", "<{{ inputs.x }}>"),
    post("check", "{{ inputs.policy | default(0) }}", when="inputs.x == 2", probability=0.5),
    llm("title", "T{{ steps.draft.output }}"),
    outputs=["draft", "check", "title"],
    name="inner",
)
DRAFTS = "steps.sub.output | map(attribute='draft') | list"


def each(name="inner", inputs=None, **loop):
    called = {"name": name, "inputs": inputs or {"x": "{{ item }}"}}
    return {"name": "sub", "workflow": called, "forEach": {"items": "inputs.all"} | loop}


def again(until="output.draft | length > 4", **loop):
    called = {"name": "inner", "inputs": {"x": "{{ previous.draft if previous else 'a' }}"}}
    return {"name": "sub", "workflow": called, "repeat": {"until": until} | loop}


async def run(workflow, *callees, tools=None, models=None, outputs=(), **inputs):
    models, tools = models or Models(large=[echo], small=[echo]), tools or Tools()
    others = *(callees or [INNER]), *a_fleet()
    record = await execute(workflow, *others, models=models, tools=tools, inputs=inputs, outputs=outputs)
    return record, sorted(map(echo, models.requests)), tools.calls


async def test_each_item_runs_the_workflow_and_takes_its_own_branch():
    record, _, calls = await run(a_workflow(each()), all=[1, 2])
    assert record.outputs["sub"] == [
        {"draft": "<1>", "check": None, "title": "T<1>"},
        {"draft": "<2>", "check": 0, "title": "T<2>"},
    ]
    assert calls == [("check", 0)]
    assert statuses(record)["sub__check[0]"] == "skipped"
    assert record.steps["sub"].iterations == 2


@pytest.mark.parametrize("items", [[], None])
async def test_no_items_make_no_call(items):
    record, asked, _ = await run(a_workflow(each()), all=items)
    assert (record.outputs, asked) == ({"sub": []}, [])


@pytest.mark.parametrize("value", [DRAFTS, "steps.sub.output[0].draft ~ steps.sub.output | length"])
async def test_only_the_outputs_that_a_request_reads_are_made(value):
    workflow = a_workflow(each(), outputs={"some": value, "whole": "steps.sub.output"})
    _, asked, calls = await run(workflow, outputs=["some"], all=[1, 2])
    assert (asked, calls) == (["<1>", "<2>"], [])


@pytest.mark.parametrize(("items", "called"), [([1, 3], []), ([2, 2], ["policy", "check", "check"])])
async def test_an_outer_step_runs_once_and_only_if_some_item_needs_it(items, called):
    step = each(inputs={"x": "{{ item }}", "policy": "{{ steps.policy.output }}"})
    _, _, calls = await run(a_workflow(post("policy", "P"), step), all=items)
    assert calls == [(name, "P") for name in called]


async def test_a_loop_that_is_skipped_demands_nothing():
    step = each(items="steps.listed.output") | {"when": "inputs.go"}
    record, asked, calls = await run(a_workflow(post("listed", [1]), step), go=False)
    assert (record.outputs, asked, calls) == ({"sub": None}, [], [])


async def test_a_slow_item_holds_one_place_and_no_more_than_concurrency_are_under_way():
    class Gated(Tools):
        active = most = 0
        others_done = asyncio.Event()

        async def call(self, call):
            self.active += 1
            self.most = max(self.most, self.active)
            body = await super().call(call)
            if body == 0:
                await self.others_done.wait()
            elif body == 4:
                self.others_done.set()
            self.active -= 1
            return body

    inner, tools = a_workflow(post("a", "{{ inputs.x }}"), name="inner"), Gated()
    record, _, _ = await run(a_workflow(each(concurrency=2)), inner, tools=tools, all=list(range(5)))
    assert [one["a"] for one in record.outputs["sub"]] == list(range(5))
    assert tools.most == 2


async def test_a_failure_names_its_item_and_no_further_one_starts():
    inner = a_workflow(post("a", "{{ inputs.x }}"), name="inner")
    record, _, calls = await run(a_workflow(each(concurrency=1)), inner, all=["ok", "bad", "late"])
    assert 'step "sub__a[1]"' in str(record.error)
    assert calls == [("a", "ok"), ("a", "bad")]


@seeded(15)
@given(st.lists(st.lists(st.integers(0, 9), max_size=3), max_size=3), st.integers(1, 3))
def test_nested_loops_give_what_a_comprehension_does(rows, concurrency):
    leaf = a_workflow(post("n", "{{ inputs.x * 10 + inputs.at }}"), name="leaf")
    cells = each("leaf", {"x": "{{ item }}", "at": "{{ index }}"}, concurrency=concurrency)
    middle = a_workflow(cells, outputs={"row": "steps.sub.output | map(attribute='n') | list"}, name="middle")
    outer = a_workflow(each("middle", {"all": "{{ item }}"}, concurrency=concurrency))
    record, _, _ = asyncio.run(run(outer, leaf, middle, all=rows))
    assert record.outputs["sub"] == [{"row": [n * 10 + at for at, n in enumerate(row)]} for row in rows]


async def test_a_repeat_hands_each_result_to_the_next_turn_and_makes_only_what_is_read():
    record, asked, _ = await run(a_workflow(again(), outputs={"last": "steps.sub.output.draft"}))
    assert record.outputs == {"last": "<<a>>"}
    assert asked == ["<<a>>", "<a>"]


async def test_a_repeat_that_does_not_end_fails():
    record, _, _ = await run(a_workflow(again("false", maxIterations=2)))
    assert 'step "sub": until is still false after maxIterations, 2' in str(record.error)


@pytest.mark.parametrize(
    "step", [again("index == 2", delay="7s"), post("poll", 1, repeat={"until": "index == 2", "delay": "7s"})]
)
async def test_a_delay_comes_between_iterations_only(step, monkeypatch):
    slept, sleep = [], asyncio.sleep
    monkeypatch.setattr(step_executor.asyncio, "sleep", lambda time: slept.append(time) or sleep(0))
    record, _, _ = await run(a_workflow(step))
    assert record.status == "succeeded"
    assert [time for time in slept if time] == [7, 7]


async def test_the_deadline_cuts_a_delay_short():
    step = post("poll", 1, repeat={"until": "false", "delay": "1h"})
    record, _, _ = await run(a_workflow(step, objective={"deadline": "20ms"}))
    assert record.error.code == "deadline_exceeded"


async def test_too_many_copies_are_refused(monkeypatch):
    record, asked, _ = await run(a_workflow(each(maxItems=5000)), all=[1] * 5000)
    assert (record.error.code, asked) == ("limit_exceeded", [])
    monkeypatch.setattr(progress, "MAX_COPIES", 20)
    record, _, _ = await run(a_workflow(again("false", maxIterations=50)))
    assert "loops around workflows" in str(record.error)


async def test_a_rejected_call_repairs_its_own_item_alone():
    inner = a_workflow(llm("a", "{{ inputs.x }}"), post("b", "{{ steps.a.output }}"), name="inner")
    mend = [lambda request: "mended" if request["messages"][1:] else echo(request)]
    models = Models(large=mend, small=mend)
    record, _, _ = await run(a_workflow(each()), inner, models=models, all=["ok", "bad"])
    assert record.outputs["sub"] == [{"b": "ok"}, {"b": "mended"}]
    assert record.repairs == [{"rejectedBy": "sub__b[1]", "redone": {"sub__a[1]": "large"}}]
    assert len(models.calls) == 3


async def test_a_repair_of_the_list_runs_the_loop_again():
    inner = a_workflow(post("b", "{{ inputs.x }}"), name="inner")
    listing = llm("listed", outputSchema={"type": "array"})
    models = Models(large=['["ok", "bad", "more"]', '["good"]'])
    workflow = a_workflow(listing, each(items="steps.listed.output"), backends=["large"])
    record, _, _ = await run(workflow, inner | {"spec": inner["spec"] | {"backends": []}}, models=models)
    assert record.outputs["sub"] == [{"b": "good"}]


async def test_a_repair_of_a_repeats_result_asks_until_again():
    models = Models(large=["bad one", "no", "good one"])
    steps = again(), post("send", "{{ steps.sub.output.draft }}")
    inner = a_workflow(llm("draft", "{{ inputs.x }}"), name="inner", backends=["large"])
    record, _, _ = await run(a_workflow(*steps), inner, models=models)
    assert record.outputs == {"send": "good one"}


def plan(step, value):
    return compiled(a_workflow(step, outputs={"o": value}), INNER, *a_fleet()).release.bundle.main_plan


def test_the_plan_counts_each_item_and_only_the_steps_that_are_read():
    found = plan(each(expectedItems=6, concurrency=3), DRAFTS)
    assert found.steps == {"sub__draft": "large"}
    assert found.cost == pytest.approx(6 * 0.01)
    assert found.latency_seconds == pytest.approx(2 * 4)
    assert found.quality == pytest.approx(plan(each(), DRAFTS).quality ** 6)


@pytest.mark.parametrize("step", [again(), llm("sub", repeat={"until": "true"})])
def test_the_plan_counts_delays(step):
    step = step | {"repeat": step["repeat"] | {"expectedIterations": 3, "delay": "10s"}}
    value = "steps.sub.output.draft"
    assert plan(step, value).latency_seconds == pytest.approx(3 * 4 + 2 * 10)


def test_a_dry_run_forecasts_the_body_and_a_step_of_it_cannot_be_given():
    loaded = loaded_workflow(a_workflow(each(expectedItems=2), outputs={"o": DRAFTS}), INNER, *a_fleet())
    forecast = preview(loaded, RunRequest({"all": [1, 2]}))
    assert forecast["expectedCost"] == pytest.approx(0.02)
    assert {step["name"]: step["forecast"] for step in forecast["steps"]}["sub__title"] == "notDemanded"
    with pytest.raises(RunError, match="runs in a loop"):
        loaded.check_given({"sub__draft": "x"})


async def test_the_loops_own_output_can_be_given():
    record = await execute(a_workflow(again()), INNER, *a_fleet(), given={"sub": {"draft": "x"}})
    assert record.outputs == {"sub": {"draft": "x"}}


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"name": "a", "llm": {}}, "called by the application"),
        (llm("a", using={"promise": {"reference": "large"}}), "get no audit"),
        (llm("a", grow={"templates": ["t"]}), "grows"),
    ],
)
def test_a_step_that_cannot_be_in_a_loop_is_refused_with_the_reason(step, cause):
    inner = a_workflow(step, name="inner", templates=[llm("t")])
    with pytest.raises(SpecError, match=cause):
        compiled(a_workflow(each()), inner, *a_fleet())


@pytest.mark.parametrize(
    ("workflow", "cause"),
    [
        (a_workflow(each(), outputs={"o": "steps.sub.output.draft"}), "gives a list"),
        (a_workflow(again(), outputs={"o": "steps.sub.output.drift"}), 'has no output "drift"'),
        (a_workflow(each(), llm("sub__x", after=["sub"])), 'rename "sub__x"'),
        (a_workflow(each(inputs={"policy": "1"})), 'needs the input "x"'),
        (a_workflow(again("output.drift")), 'has no output "drift"; did you mean "draft"'),
        (a_workflow(each(), outputs={"o": DRAFTS.replace("draft", "drift")}), 'has no output "drift"'),
        (a_workflow(each() | {"timeout": "1s"}), "can have no timeout"),
        (a_workflow(each() | {"retry": {"attempts": 5}}), "can have no retry"),
        (a_workflow(again(delay="0s")), "longer than zero"),
    ],
)
def test_validate_refuses(workflow, cause):
    with pytest.raises(SpecError, match=cause):
        compiled(workflow, INNER, *a_fleet())


@pytest.mark.parametrize("labelled", [True, False])
async def test_the_profiler_measures_each_items_question_and_sends_no_write(labelled):
    write = tool("save", "http://t/save", using={"method": "POST", "body": "{{ steps.a.output }}"})
    inner = a_workflow(llm("a", "{{ inputs.x }}"), write, outputs=["a", "save"], name="inner")
    examples = [
        Example(n, {"all": [n, n + 1]}, {"sub__a": [n, n + 1]} if labelled else {}) for n in (0, 2, 4, 6)
    ]
    models, tools = Models(large=profiling.echo(), small=profiling.echo(lambda n: n % 4 == 1)), Tools()
    result = await profiling.profile(
        a_workflow(each()), examples, models, inner, *profiling.FLEET, tools=tools, verifiers=()
    )
    row = result.row("small")
    assert (row["accuracy"], row["samples"]) == (0.75, 8)
    assert ("reference" in row) is not labelled
    assert tools.calls == []
    assert 'Step "sub__save" may have a side effect' in result.notes


async def test_the_profiler_measures_each_turn_of_a_repeat_and_what_comes_before_it():
    step = again("index == 1")
    step["workflow"]["inputs"] = {"x": "{{ previous.draft if previous else steps.seed.output }}"}
    workflow = a_workflow(
        llm("seed", "{{ inputs.n }}", "classify"), step, outputs={"o": "steps.sub.output.draft"}
    )
    models = Models(large=[echo], small=[echo])
    result = await profiling.profile(
        workflow, profiling.numbered(3, None), models, INNER, *profiling.FLEET, verifiers=()
    )
    assert result.row("small", skill="write")["samples"] == 6
    assert result.steps("impact") == {"seed": 1}
