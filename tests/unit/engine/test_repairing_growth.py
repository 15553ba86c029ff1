"""A rejected call is repaired although steps were added on the way to it."""

import json

from tests.support.factories import a_workflow, llm, tool
from tests.support.scripted import Models, Tools, execute

TEMPLATES = [
    tool("fetch", "http://t/fetch", using={"body": "{{ arguments.q }}"}),
    tool("pay", "http://t/pay", using={"method": "POST", "body": "{{ arguments.q }}"}),
    llm("write", "{{ arguments.q }}"),
]
PLANNER = llm("plan", grow={"templates": ["fetch", "pay", "write"], "maxSteps": 2})


def plan(**steps):
    listed = [{"name": name, "template": kind, "arguments": {"q": q}} for name, (kind, q) in steps.items()]
    return json.dumps({"steps": listed, "result": listed[-1]["name"]})


async def run(*answers, steps=(PLANNER,)):
    models, tools = Models(large=answers), Tools()
    workflow = a_workflow(*steps, templates=TEMPLATES, backends=["large"])
    return await execute(workflow, models=models, tools=tools), models, tools


async def test_an_added_model_step_is_asked_again_and_the_growth_stands():
    record, models, _ = await run(plan(a=("write", "?"), b=("fetch", {"from": "a"})), "bad", "good")
    assert record.outputs == {"plan": "good"}
    assert record.repairs == [{"rejectedBy": "plan.b", "redone": {"plan.a": "large"}}]
    assert len(models.calls) == 3


async def test_the_model_that_wrote_the_arguments_grows_again_with_the_complaint():
    first = plan(a=("fetch", "ok"), b=("fetch", ["bad", {"from": "a"}]))
    record, models, _ = await run(first, plan(b=("fetch", "good"), c=("fetch", {"from": "b"})))
    assert record.outputs == {"plan": "good"}
    *_, said, complaint = models.requests[1]["messages"]
    assert json.loads(said["content"]) == json.loads(first)
    assert "no such value" in complaint["content"]
    assert record.steps["plan.a"].status == "notDemanded"


async def test_new_names_earn_no_more_repairs():
    record, models, _ = await run(*(plan(**{name: ("fetch", "bad")}) for name in "abcdef"))
    assert record.error.code == "tool_rejected"
    assert len(models.calls) == 3


async def test_growth_that_has_acted_is_not_taken_back():
    record, _, tools = await run(plan(a=("pay", 5), b=("fetch", ["bad", {"from": "a"}])))
    assert record.error.code == "tool_rejected"
    assert [name for name, _ in tools.calls] == ["pay", "fetch"]


async def test_a_later_step_repairs_the_added_step_that_gave_the_result():
    send = tool("send", "http://t/send", using={"body": "{{ steps.plan.output }}"})
    record, _, _ = await run(plan(a=("write", "?")), "bad", "good", steps=(PLANNER, send))
    assert record.outputs == {"send": "good"}


async def test_growth_that_used_a_rejected_answer_is_made_again():
    planner = PLANNER | {"llm": {"prompt": "{{ steps.topic.output }}"}}
    send = tool("send", "http://t/send", using={"body": "{{ steps.topic.output }}"}, after=["plan"])
    last = {"name": "both", "value": "[steps.plan.output, steps.send.output]"}
    answers = "bad", plan(a=("fetch", "old")), "good", plan(a=("fetch", "new"))
    record, _, _ = await run(*answers, steps=(llm("topic"), planner, send, last))
    assert record.outputs == {"both": ["new", "good"]}
