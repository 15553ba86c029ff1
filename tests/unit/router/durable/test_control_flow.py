"""Loops around workflows, fallbacks, delays, repaired growth and the run's start, across a resume."""

import json
import time
from urllib.parse import quote

import pytest
from aiohttp import web

from shunter.engine import checkpoints
from tests.support.durable import approval, durable, write
from tests.support.factories import a_workflow, llm, tool


def bodies(rig):
    return [json.loads(call.body) for call in rig.tool.calls]


async def waiting(router, **inputs):
    reply = await router.run(inputs)
    assert reply.status == 202, reply.body
    return reply.body["id"]


def an_hour_later(monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)


async def test_each_item_has_its_own_approval_and_nothing_is_paid_for_twice(rig, router):
    steps = (
        llm("draft", "{{ inputs.x }}"),
        approval(prompt="{{ steps.draft.output }}?"),
        write("pay", rig.tool_url, "{{ steps.draft.output }}", when="steps.approve.output.approved"),
    )
    called = {"name": "inner", "inputs": {"x": "{{ item }}"}}
    loop = {"name": "sub", "workflow": called, "forEach": {"items": "inputs.all"}}
    rig.apply(durable(loop), durable(*steps, name="inner"), *rig.fleet())
    run = await waiting(router, all=["one", "two", "three"])
    asked = (await router.request("GET", "/v1/approvals")).body["approvals"]
    assert {one["step"]: one["prompt"] for one in asked}["sub__approve[1]"] == "two?"
    for turn in range(3):
        assert (await router.answer(run, quote(f"sub__approve[{turn}]"), turn != 1)).status == 200
    assert (await router.ended(run)).body["status"] == "succeeded"
    assert sorted(bodies(rig)) == ["one", "three"]
    assert rig.model_calls == 3


async def test_a_step_that_fell_back_is_not_tried_again_and_the_start_stands(rig, router, monkeypatch):
    first = write("a", rig.tool_url, "{{ run.startedAt }}", onError={"value": "error.mayHaveActed"})
    outputs = {"a": "steps.a.output", "at": "run.startedAt", "go": "steps.approve.output.approved"}
    rig.apply(durable(first, approval(after=["a"]), outputs=outputs))
    rig.tool.script.append(web.Response(status=500))
    run = await waiting(router)
    an_hour_later(monkeypatch)
    await router.answer(run)
    ended = await router.ended(run)
    assert ended.body["outputs"] == {"a": True, "at": bodies(rig)[0], "go": True}
    assert len(rig.tool.calls) == 1


@pytest.mark.parametrize("around_a_workflow", [False, True])
async def test_a_long_delay_holds_no_router_and_is_not_begun_again(
    rig, router, monkeypatch, around_a_workflow
):
    poll = tool("poll", rig.tool_url)
    step = {"name": "sub", "workflow": {"name": "inner"}} if around_a_workflow else poll
    step = step | {"repeat": {"until": "index == 1", "delay": "50m"}}
    workflow = durable(step, approval(), outputs=[step["name"], "approve"])
    rig.apply(workflow, a_workflow(poll, name="inner"), *rig.fleet())
    run = await waiting(router)
    assert not router.holder.held
    assert len(rig.tool.calls) == 1
    an_hour_later(monkeypatch)
    await router.answer(run)  # which wakes it, since the database has a clock of its own
    assert (await router.ended(run)).body["status"] == "succeeded"
    assert len(rig.tool.calls) == 2


async def test_a_run_that_was_put_aside_for_a_delay_wakes_by_itself(rig, router, monkeypatch):
    monkeypatch.setattr(checkpoints, "LONGEST_SLEEP", 0)
    rig.apply(durable(tool("poll", rig.tool_url, repeat={"until": "index == 1", "delay": "50ms"})))
    assert (await router.ended(await router.begin())).body["status"] == "succeeded"
    assert len(rig.tool.calls) == 2


async def test_a_cancelled_run_does_not_sit_out_its_delay(rig, router, monkeypatch):
    rig.apply(durable(tool("poll", rig.tool_url, repeat={"until": "index == 1", "delay": "50m"})))
    run = await waiting(router)
    monkeypatch.setattr(checkpoints, "LONGEST_SLEEP", 3600)
    await router.request("POST", f"/v1/runs/{run}/cancel")
    assert (await router.ended(run)).body["status"] == "cancelled"


async def test_growth_that_was_repaired_is_found_again(rig, router):
    def plan(q):
        return json.dumps({"steps": [{"name": "a", "template": "t", "arguments": {"q": q}}], "result": "a"})

    class Answers(dict):
        def get(self, prompt, default):
            return plan("good" if "rejected" in prompt else "bad")

    rig.answers = Answers()
    rig.tool.script.append(web.Response(status=422))
    steps = llm("plan", grow={"templates": ["t"]}), approval(after=["plan"])
    rig.apply(durable(*steps, templates=[write("t", rig.tool_url, "{{ arguments.q }}")]))
    run = await waiting(router)
    await router.answer(run)
    assert (await router.ended(run)).body["status"] == "succeeded"
    assert bodies(rig) == ["bad", "good"]
    assert rig.model_calls == 2
