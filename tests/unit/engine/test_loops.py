import asyncio

import pytest

from shunter.models.completion import Completion, ToolUse
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import a_backend, a_fleet, a_workflow, compiled, llm, tool
from tests.support.scripted import Models, Tools, echo, execute
from tests.support.waiting import eventually


def each(url, method="GET", **loop):
    return tool(
        "a", url, using={"method": method, "body": "{{ item }}"}, forEach={"items": "inputs.list"} | loop
    )


async def test_for_each_keeps_order_and_its_bound_on_concurrency(rig):
    rig.apply(a_workflow(each(rig.tool_url + "/hold?i={{ index }}", concurrency=3)))
    run = asyncio.create_task(rig.run({"list": list("abcdefg")}))
    await eventually(lambda: len(rig.tool.calls) == 3)
    assert (await rig.request("GET", "/healthz")).status == 200
    assert len(rig.tool.calls) == 3
    rig.tool.release.set()
    assert ((await run).steps("iterations"), len(rig.tool.calls)) == ({"a": 7}, 7)


@pytest.mark.parametrize(("items", "output"), [(["x", "y"], ["0x", "1y"]), ([], []), (None, [])])
async def test_for_each_gives_a_list_of_answers(items, output):
    workflow = a_workflow(llm("a", "{{ index }}{{ item }}", forEach={"items": "inputs.list"}))
    assert (await execute(workflow, models=Models(large=[echo]), inputs={"list": items})).outputs == {
        "a": output
    }


@pytest.mark.parametrize(
    ("items", "code", "cause", "calls"),
    [
        (list(range(4)), "limit_exceeded", "4 items and maxItems is 3", 0),
        ("abc", "template_failed", "do not give a list", 0),
        (["ok", "bad", "never sent"], "tool_rejected", "(item 1)", 2),
    ],
)
async def test_for_each_stops_at_its_limit_or_its_first_failure(items, code, cause, calls):
    tools = Tools()
    record = await execute(
        a_workflow(each("http://t/x", "POST", maxItems=3, concurrency=1)), tools=tools, inputs={"list": items}
    )
    assert (record.error.code, len(tools.calls), record.acted) == (code, calls, calls > 0)
    assert cause in str(record.error)


async def test_a_caller_that_leaves_stops_a_loop_of_side_effects_after_the_one_under_way(rig):
    rig.apply(a_workflow(each(rig.tool_url + "/hold", "POST", concurrency=1)))
    run = asyncio.create_task(rig.run({"list": [1, 2, 3]}))
    await eventually(lambda: rig.tool.calls)
    run.cancel()
    await eventually(lambda: rig.ports.stragglers)
    rig.tool.release.set()
    await eventually(lambda: not rig.ports.stragglers)
    assert (len(rig.tool.calls), rig.tool.finished) == (1, 1)


def test_a_fan_out_is_planned_by_its_expected_size():
    loop = {"items": "inputs.list", "expectedItems": 6, "concurrency": 4}
    plan = compiled(a_workflow(llm("a", forEach=loop))).release.bundle.main_plan
    assert (plan.cost, plan.latency_seconds, plan.quality) == pytest.approx((0.06, 8, 0.95**6))


async def test_repeat_sees_its_last_output_and_stops_at_its_condition_or_its_limit():
    workflow = a_workflow(
        llm("a", "{{ previous or '' }}{{ index }}", repeat={"until": "output | length >= inputs.size"})
    )
    record = await execute(workflow, models=Models(large=[echo]), inputs={"size": 3})
    assert (record.outputs, record.steps["a"].iterations) == ({"a": "012"}, 3)
    models = Models(large=[echo])
    record = await execute(workflow, models=models, inputs={"size": 99})
    assert (record.error.code, len(models.calls)) == ("limit_exceeded", 5)


def agent(**using):
    find = {
        "name": "find",
        "parameters": {"type": "object", "required": ["q"]},
        "http": {
            "url": "http://t/find",
            "method": "POST",
            "body": {"q": "{{ arguments.q }}", "user": "{{ inputs.user }}"},
        },
    }
    schema = using.pop("schema", None)
    return a_workflow(
        llm("a", using={"tools": ["find"]} | using, outputSchema=schema, retry={"attempts": 1}), tools=[find]
    )


def calling(*uses):
    return Completion("", tool_uses=[ToolUse(f"id{at}", *use) for at, use in enumerate(uses)])


async def test_a_model_calls_its_tools_and_hears_of_its_own_mistakes():
    uses = ("find", '{"q": "x"}'), ("fnd", "{}"), ("find", "{"), ("find", "{}"), ("find", '{"q": "bad"}')
    models, tools = Models(large=[calling(*uses), "done"]), Tools()
    record = await execute(agent(), models=models, tools=tools, inputs={"user": 7})
    assert (record.outputs, record.steps["a"].tool_calls) == ({"a": "done"}, 2)
    assert models.requests[0]["tools"][0]["function"]["name"] == "find"
    results = [
        (m["tool_call_id"], m["content"]) for m in models.requests[1]["messages"] if m["role"] == "tool"
    ]
    assert results == [
        ("id0", '{"q": "x", "user": 7}'),
        ("id1", 'Error: there is no such tool; did you mean "find"?'),
        ("id2", "Error: the arguments must be a JSON object"),
        ("id3", "Error: $: 'q' is a required property"),
        ("id4", "Error: no such value"),
    ]


async def test_a_tool_loop_stops_at_its_turn_limit():
    models, tools = Models(large=[calling(("find", '{"q": 1}'))]), Tools()
    record = await execute(agent(maxTurns=3), models=models, tools=tools, inputs={"user": 7})
    assert (record.error.code, len(models.calls), len(tools.calls)) == ("limit_exceeded", 3, 2)


async def test_a_model_is_not_told_that_a_call_which_was_made_has_failed():
    """It would make the call again."""
    pay = {"url": "http://t/pay", "method": "POST", "body": {"paid": 1}, "rejectedWhen": "response.error"}
    workflow = a_workflow(llm("a", using={"tools": ["pay"]}), tools=[{"name": "pay", "http": pay}])
    tools = Tools()
    record = await execute(workflow, models=Models(large=[calling(("pay", "{}"))]), tools=tools)
    assert (record.error.code, len(tools.calls), record.acted) == ("template_failed", 1, True)
    assert 'tool "pay": the tool answered, but rejectedWhen reads response.error' in str(record.error)


async def test_a_tool_loop_keeps_its_model_once_it_has_called_a_tool():
    gone = RunError(Code.BACKEND_FAILED, "gone", transient=True)
    before = await execute(
        agent(), models=Models(large=[gone], small=["done"]), tools=Tools(), inputs={"user": 7}
    )
    models = Models(large=[calling(("find", '{"q": 1}')), gone], small=["done"])
    after = await execute(agent(), models=models, tools=Tools(), inputs={"user": 7})
    assert (before.status, after.status, "small" in models.calls) == ("succeeded", "failed", False)


async def test_a_schema_is_imposed_only_once_the_model_has_finished_with_its_tools():
    models = Models(large=["seven", '{"n": 7}'])
    record = await execute(agent(schema={"type": "object"}), models=models, tools=Tools(), inputs={"user": 7})
    assert record.outputs == {"a": {"n": 7}}
    assert [("tools" in r, "response_format" in r) for r in models.requests] == [(True, False), (False, True)]


def test_a_backend_that_cannot_call_tools_is_not_planned_for_them():
    fleet = [a_backend("large", capabilities={"tools": False}), *a_fleet()[1:]]
    assert compiled(agent(), *fleet).release.bundle.main_plan.steps == {"a": "small"}


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (llm("a", "{{ item }}"), 'unknown name "item"'),
        (llm("a", forEach={"items": "item"}), 'unknown name "item"'),
        (llm("a", forEach={"items": "[]"}, repeat={"until": "true"}), "both forEach and repeat"),
        (llm("a", using={"tools": ["find"]}), "not in spec.tools"),
        (tool("a", "http://t", using={"method": "POST"}, cache={"ttl": "1m"}), "cannot be cached"),
        (llm("a", grow={"templates": ["x"]}), "not a template"),
        (llm("a", using={"keepFields": ["x"]}), "not a property"),
    ],
)
def test_a_misuse_is_refused_before_any_run(step, cause):
    with pytest.raises(SpecError, match=cause):
        compiled(a_workflow(step))
