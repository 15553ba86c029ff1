"""`onError`."""

import pytest

from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.problems import SpecError
from tests.support import profiling
from tests.support.factories import a_fleet, a_workflow, compiled, graph_of, llm, tool
from tests.support.scripted import Models, Tools, echo, execute, statuses

SPARE = {"step": "spare"}


def post(name, body, method="GET", **step):
    return tool(name, f"http://t/{name}", using={"body": body, "method": method}, **step)


async def run(workflow, *others, models=None, tools=None, **inputs):
    models, tools = models or Models(large=[echo], small=[echo]), tools or Tools()
    return await execute(workflow, *others, models=models, tools=tools, inputs=inputs), tools.calls


def with_spare():
    spare = post("spare", "{{ steps.source.output }}")
    return a_workflow(post("source", "{{ inputs.other }}"), spare, post("a", "{{ inputs.q }}", onError=SPARE))


async def test_a_fallback_step_and_all_behind_it_run_only_after_a_failure():
    record, calls = await run(with_spare(), q="good")
    assert (record.outputs, calls) == ({"a": "good"}, [("a", "good")])
    assert statuses(record)["spare"] == "notDemanded"
    record, calls = await run(with_spare(), q="bad", other="S")
    assert (record.outputs, calls) == ({"a": "S"}, [("a", "bad"), ("source", "S"), ("spare", "S")])
    assert record.steps["a"].to_json().items() >= {"status": "succeeded", "fallback": "tool_rejected"}.items()


async def test_a_fallback_that_fails_fails_the_run():
    record, _ = await run(with_spare(), q="bad", other="bad")
    assert 'step "source"' in str(record.error)


@pytest.mark.parametrize(("method", "acted"), [("GET", False), ("POST", True)])
async def test_a_fallback_value_is_told_the_error_and_whether_a_write_may_have_acted(method, acted):
    class Broken(Tools):
        async def call(self, call):
            raise RunError(Code.TOOL_FAILED, "it broke")

    record, _ = await run(a_workflow(post("a", 1, method, onError={"value": "error"})), tools=Broken())
    assert record.outputs["a"] == {"code": "tool_failed", "message": "it broke", "mayHaveActed": acted}


@pytest.mark.parametrize(("text", "output"), [("[1]", [1]), ("{", [])])
async def test_a_value_falls_back_too(text, output):
    step = {"name": "a", "value": "inputs.q | fromjson", "onError": {"value": []}}
    assert (await run(a_workflow(step), q=text))[0].outputs == {"a": output}


async def test_a_fallback_must_meet_the_steps_schema():
    record, _ = await run(a_workflow(post("a", "bad", outputSchema={"type": "string"}, onError={"value": 0})))
    assert record.error.code == "invalid_output"


async def test_a_repair_comes_first_and_the_fallback_once_repairs_are_spent():
    steps = llm("w"), post("a", "{{ steps.w.output }}", retry={"repairs": 1}, onError={"value": False})
    record, calls = await run(a_workflow(*steps, backends=["large"]), models=Models(large=["bad"]))
    assert (record.outputs, len(calls)) == ({"a": False}, 2)


async def test_a_step_that_fell_back_is_tried_again_when_a_repair_changes_what_it_read():
    first = post("a", "{{ steps.w.output }}", retry={"repairs": 0}, onError={"value": "'nothing'"})
    steps = llm("w"), first, post("b", "{{ steps.w.output }}", after=["a"])
    workflow = a_workflow(*steps, outputs=["a", "b"], backends=["large"])
    record, _ = await run(workflow, models=Models(large=["bad", "good"]))
    assert record.outputs == {"a": "good", "b": "good"}
    assert record.steps["a"].fallback is None


async def test_the_runs_own_limits_are_not_caught():
    workflow = a_workflow(
        llm("a"), llm("b", after=["a"], onError={"value": 1}), objective={"spendLimit": 1e-6}
    )
    assert (await run(workflow))[0].error.code == "spend_limit_reached"


async def test_each_item_of_a_loop_around_a_workflow_falls_back_alone():
    steps = post("spare", "{{ inputs.x | length }}"), post("a", "{{ inputs.x }}", onError=SPARE)
    called = {"name": "inner", "inputs": {"x": "{{ item }}"}}
    outer = a_workflow({"name": "sub", "workflow": called, "forEach": {"items": "inputs.all"}})
    record, _ = await run(outer, a_workflow(*steps, name="inner"), *a_fleet(), all=["bad", "ok"])
    assert record.outputs["sub"] == [{"a": 3}, {"a": "ok"}]


async def test_an_added_step_falls_back_with_its_arguments():
    template = post("t", "{{ arguments.q }}", onError={"value": "arguments.q ~ steps.spare.output"})
    plan = {"steps": [{"name": "x", "template": "t", "arguments": {"q": "bad"}}], "result": "x"}
    step = {"name": "a", "value": "inputs.plan", "grow": {"templates": ["t"]}}
    record, _ = await run(a_workflow(post("spare", "!"), step, templates=[template]), plan=plan)
    assert record.outputs == {"a": "bad!"}


def test_the_plan_weighs_a_fallback_by_its_chance_and_leaves_time_for_it():
    workflow = a_workflow(llm("spare"), llm("a", onError=SPARE | {"probability": 0.1}))
    plan = compiled(workflow).release.bundle.main_plan
    assert plan.cost == pytest.approx(0.011)
    assert plan.latency_seconds == pytest.approx(8)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"name": "a", "workflow": {"name": "x"}, "onError": {"value": 1}}, "give it to those"),
        ({"name": "a", "llm": {}, "onError": {"value": 1}}, "the application makes its call"),
        (llm("a", onError={"step": "b"}), "steps.b"),
        (llm("a", onError={"step": "a"}), "cycle"),
        (llm("a", onError={}), "exactly one of"),
        (llm("a", onError={"value": {"why": "{{ error.status }}"}}), "error.status; an error has only code"),
        (llm("a", "{{ error }}", onError={"value": 1}), 'unknown name "error"'),
    ],
)
def test_validate_refuses(step, cause):
    with pytest.raises(SpecError, match=cause):
        graph_of(a_workflow(step))


async def test_the_profiler_measures_a_fallback_on_the_examples_that_need_it():
    first = post("a", "{{ 'bad' if inputs.n < 3 else 'ok' }}", onError=SPARE)
    models = Models(large=profiling.echo(), small=profiling.echo())
    workflow = a_workflow(llm("spare", "{{ inputs.n }}"), first)
    result = await profiling.profile(workflow, profiling.numbered(8, "spare"), models, verifiers=())
    assert result.row("small")["samples"] == 3
