import json

import pytest

from shunter.spec.errors import Code, RunError
from tests.support.factories import a_workflow, llm, tool
from tests.support.scripted import Models, Tools, echo, execute, statuses

TEMPLATES = [
    tool(
        "fetch",
        "http://t/fetch",
        using={"body": "{{ arguments.q }}"},
        parameters={"required": ["q"]},
        description="Looks up.",
    ),
    llm("write", "{{ arguments.text }}"),
    {"name": "sign", "value": "{{ arguments.text }} {{ steps.policy.output }}"},
    {"name": "again", "value": "arguments.plan", "grow": {"templates": ["again", "fetch"], "maxSteps": 1000}},
]


def growing(max_steps=20, **spec):
    grow = {"templates": [template["name"] for template in TEMPLATES], "maxSteps": max_steps}
    policy = tool("policy", "http://t/policy", using={"body": "P"})
    return a_workflow(
        policy, {"name": "plan", "value": "inputs.plan", "grow": grow}, templates=TEMPLATES, **spec
    )


def added(name, template, **arguments):
    return {"name": name, "template": template, "arguments": arguments}


async def run(*steps, result=None, workflow=None):
    models, tools = Models(large=[echo], small=[echo]), Tools()
    plan = {"steps": list(steps), "result": result or steps[-1]["name"]}
    return (
        await execute(workflow or growing(), models=models, tools=tools, inputs={"plan": plan}),
        models,
        tools,
    )


async def test_only_the_added_steps_that_the_result_needs_run():
    record, _, tools = await run(
        added("a", "fetch", q="A"), added("idle", "sign", text="x"), added("b", "write", text={"from": "a"})
    )
    assert (record.outputs, tools.calls) == ({"plan": "A"}, [("fetch", "A")])
    assert statuses(record) == {
        "policy": "notDemanded",
        "plan": "succeeded",
        "plan.a": "succeeded",
        "plan.idle": "notDemanded",
        "plan.b": "succeeded",
    }


async def test_an_added_step_demands_what_its_template_reads():
    record, _, _ = await run(added("a", "sign", text="{{ 7 * 7 }}"))
    assert record.outputs == {"plan": "{{ 7 * 7 }} P"}


async def test_a_model_is_told_the_templates_and_held_to_them():
    workflow = a_workflow(llm("plan", grow={"templates": ["fetch"]}), templates=TEMPLATES[:1])
    models = Models(large=[json.dumps({"steps": [added("a", "fetch", q=1)], "result": "a"})])
    assert (await execute(workflow, models=models, tools=Tools())).outputs == {"plan": 1}
    assert "- fetch: Looks up." in models.requests[0]["messages"][0]["content"]
    assert '"enum": ["fetch"]' in json.dumps(models.requests[0]["response_format"])


@pytest.mark.parametrize(
    ("steps", "result", "cause"),
    [
        ([added("a", "fetch", q=1) | {"http": {"url": "http://127.0.0.1:1"}}], "a", 'field "http"'),
        ([added("a", "write", text="") | {"backend": "large"}], "a", 'field "backend"'),
        ([added("a", "policy")], "a", "it may use fetch"),
        ([added("a", ["fetch"])], "a", "it may use fetch"),
        ([added("a", "fetch")], "a", "'q' is a required property"),
        ([added("a", "fetch", q=1)] * 2, "a", "is repeated"),
        ([added("a.b", "fetch", q=1)], "a.b", "short word"),
        ([added("a", "fetch", q={"from": "policy"})], "a", "not among the steps"),
        ([added("a", "fetch", q={"from": "a"})], "a", "wait for each other"),
        ([added("first", "fetch", q=1)], "frist", 'did you mean "first"'),
        ([7], "a", "did not return"),
    ],
)
async def test_added_steps_are_checked_before_any_runs(steps, result, cause):
    record, models, tools = await run(*steps, result=result)
    assert (record.error.code, tools.calls, models.calls) == ("invalid_output", [], [])
    assert cause in str(record.error)


@pytest.mark.parametrize(("max_steps", "cause"), [(5, "maxSteps is 5"), (1000, "16 deep")])
async def test_runaway_growth_stops_at_a_limit(max_steps, cause):
    step = added("end", "fetch", q=1)
    for _ in range(20):
        step = added("more", "again", plan={"steps": [step], "result": step["name"]})
    record, _, _ = await run(step, workflow=growing(max_steps))
    assert (record.error.code, cause in str(record.error)) == ("limit_exceeded", True)


@pytest.mark.parametrize(("count", "calls"), [(1, ["large"]), (3, ["large", "small", "small"]), (13, [])])
async def test_added_steps_are_planned_with_the_budget_that_is_left(count, calls):
    chain = [added(f"s{at}", "write", text={"from": f"s{at - 1}"} if at else "x") for at in range(count)]
    record, models, _ = await run(*chain, workflow=growing(objective={"maxCost": 0.012}))
    assert sorted(models.calls) == calls
    assert record.status == ("succeeded" if calls else "failed")


async def test_a_later_step_cannot_spend_the_quality_that_added_steps_have_spent():
    """The floor leaves room for one step on `small`, and the added one has fallen there."""
    added = {"steps": [{"name": "x", "template": "part"}], "result": "x"}
    workflow = a_workflow(
        {"name": "grown", "value": added, "grow": {"templates": ["part"]}},
        llm("last", "{{ steps.grown.output }}", impact=1, retry={"attempts": 1}),
        templates=[llm("part", impact=1, retry={"attempts": 1})],
        objective={"minQuality": 0.6},
    )
    models = Models(large=[RunError(Code.BACKEND_FAILED, "gone", transient=True)], small=["poor"])
    record = await execute(workflow, models=models)
    assert (record.status, models.calls) == ("failed", ["large", "small", "large"])
