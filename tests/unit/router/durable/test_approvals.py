import json
import time

import aiohttp
import pytest
from aiohttp import web

from shunter.cli.local.once import run_once
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.running.remote import Remote
from shunter.router.app import Router
from shunter.router.callers import Callers
from shunter.simulation.mock.answers import Call
from shunter.spec.kinds.problems import SpecError
from tests.support.durable import approval, durable, write
from tests.support.factories import a_fleet, a_workflow, graph_of, llm, loaded_workflow, tool
from tests.support.profiling import echo, profile
from tests.support.scripted import Models
from tests.support.waiting import eventually

AMOUNT = {"value": "inputs.amount", "valueSchema": {"type": "number", "maximum": 100}}


def refunding(rig, using=AMOUNT, **spec):
    return durable(
        approval(prompt="Refund {{ inputs.amount }}?", using=using),
        write(
            "refund",
            rig.tool_url + "/refund",
            {"amount": "{{ steps.approve.output.value }}"},
            when="steps.approve.output.approved",
        ),
        outputs={"answer": "steps.approve.output", "refund": "steps.refund.output", "plain": "inputs.amount"},
        **spec,
    )


def bodies(rig):
    return [json.loads(call.body) for call in rig.tool.calls]


async def waiting(router):
    reply = await router.run({"amount": 40})
    assert reply.status == 202, reply.body
    return reply.body["id"]


async def test_a_run_waits_in_no_router_and_goes_on_in_any(rig, replica):
    rig.apply(refunding(rig))
    first, second = await replica(), await replica()
    run = await waiting(first)
    assert not first.holder.held
    (asked,) = (await second.request("GET", "/v1/approvals")).body["approvals"]
    assert (asked["run"], asked["step"], asked["prompt"], asked["value"]) == (
        run,
        "approve",
        "Refund 40?",
        40,
    )
    assert (await second.request("GET", f"/v1/runs/{run}")).steps() == {"approve": "waiting"}
    await second.answer(run, by="ana")
    answer = (await first.ended(run)).body["outputs"]["answer"]
    assert answer == {"approved": True, "value": 40, "by": "ana", "timedOut": False}
    assert bodies(rig) == [{"amount": 40}]


async def test_the_first_answer_stands(rig, router):
    rig.apply(refunding(rig))
    run = await waiting(router)
    await router.answer(run, approved=False)
    assert (await router.answer(run)).code == "approval_closed"
    assert (await router.ended(run)).steps()["refund"] == "skipped"


async def test_an_answer_may_edit_the_value_within_its_schema(rig, router):
    rig.apply(refunding(rig))
    run = await waiting(router)
    assert "breaks its schema" in (await router.answer(run, value=101)).message
    await router.answer(run, value=25)
    await router.ended(run)
    assert bodies(rig) == [{"amount": 25}]


async def test_an_answer_may_supply_a_value_that_turned_out_to_be_none(rig, router):
    rig.apply(refunding(rig))
    run = (await router.run({"amount": None})).body["id"]
    assert (await router.answer(run, value=5)).status == 200
    await router.ended(run)
    assert bodies(rig) == [{"amount": 5}]


async def test_bad_answers_are_refused_with_the_cause(rig, router):
    rig.apply(refunding(rig, using={}))
    run = await waiting(router)
    assert "proposes no value" in (await router.answer(run, value=1)).message
    assert "yes or no" in (await router.answer(run, approved="yes")).message
    assert 'did you mean "value"' in (await router.answer(run, vlaue=1)).message
    assert '"by" must be' in (await router.answer(run, by="")).message
    assert "it waits for approve" in (await router.answer(run, "aprove")).message
    assert (await router.answer("nothing")).code == "run_not_found"
    assert 'did you mean "workflow"' in (await router.request("GET", "/v1/approvals?workflw=a")).message


async def test_with_no_answer_in_time_it_is_not_approved(rig, router):
    rig.apply(refunding(rig, using={"timeout": "1ms"}))
    answer = (await router.ended(await router.begin({"amount": 40}))).body["outputs"]["answer"]
    assert answer == {"approved": False, "value": None, "by": None, "timedOut": True}


async def test_only_an_approval_that_is_demanded_is_asked_for(rig, router):
    rig.apply(refunding(rig))
    assert (await router.run({"amount": 40}, outputs=["plain"])).status == 200


async def test_waiting_does_not_count_against_the_deadline(rig, router, monkeypatch):
    rig.apply(refunding(rig, objective={"deadline": "1m"}))
    run = await waiting(router)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    await router.answer(run)
    ended = (await router.ended(run)).body
    assert ended["status"] == "succeeded"
    assert ended["seconds"] > 3600


async def test_the_notifying_call_is_made_once_and_names_the_approval(rig, router):
    notify = {"url": rig.tool_url + "/chat", "method": "POST", "body": "{{ approval }}"}
    steps = approval("one", using={"notify": notify}), approval("two")
    rig.apply(durable(*steps, outputs=["one", "two"]))
    run = await waiting(router)
    await router.answer(run, "two")  # so that the run is executed again while `one` is open
    await router.until(run, "waiting")
    await router.answer(run, "one")
    await router.ended(run)
    assert bodies(rig) == [{"run": run, "step": "one", "prompt": "Go on?", "value": None}]


async def test_a_notifying_call_that_fails_fails_the_step(rig, router):
    rig.tool.script.append(web.Response(status=400))
    rig.apply(durable(approval(using={"notify": {"url": rig.tool_url, "method": "POST"}})))
    assert "its notifying call failed" in (await router.run()).message


async def test_an_answer_is_heard_while_another_branch_runs(rig, router):
    pay = write("pay", rig.tool_url + "/pay", after=["approve"])
    rig.apply(durable(tool("slow", rig.tool_url + "/hold"), approval(), pay, outputs=["slow", "pay"]))
    run = await router.begin()
    await eventually(lambda: _open(router))
    await router.answer(run)
    await eventually(lambda: len(rig.tool.calls) == 2)
    rig.tool.release.set()
    assert (await router.ended(run)).body["status"] == "succeeded"


async def _open(router):
    return [one["step"] for one in (await router.request("GET", "/v1/approvals")).body["approvals"]]


async def test_each_item_of_a_loop_has_an_approval_of_its_own(rig, router):
    rig.apply(durable(approval(using={"value": "item"}, forEach={"items": "[7, 8]", "concurrency": 1})))
    run = await waiting(router)
    assert sorted(await _open(router)) == ["approve:0", "approve:1"]
    await router.answer(run, "approve:1")
    await router.answer(run, "approve:0", approved=False)
    answers = (await router.ended(run)).body["outputs"]["approve"]
    assert [(one["approved"], one["value"]) for one in answers] == [(False, 7), (True, 8)]


async def test_what_a_repair_has_rewritten_needs_a_new_approval(rig, router):
    rig.tool.script.append(web.Response(status=422))
    send = write("send", rig.tool_url, "{{ steps.draft.output }}", when="steps.approve.output.approved")
    rig.apply(durable(llm("draft"), approval(prompt="{{ steps.draft.output }}"), send))
    run = await waiting(router)
    await router.answer(run)
    assert await eventually(lambda: _open(router)) == ["approve~1"]
    assert len(rig.tool.calls) == 1
    await router.answer(run, "approve~1")
    assert (await router.ended(run)).body["status"] == "succeeded"
    assert len({call.headers["Idempotency-Key"] for call in rig.tool.calls}) == 2


def an_agent(rig, amount, **asking):
    rig.answers["hello"] = Call("refund", {"amount": amount})
    refund = {
        "name": "refund",
        "parameters": {"type": "object", "properties": {"amount": {"type": "number"}}},
        "http": {"url": rig.tool_url, "method": "POST", "body": {"amount": "{{ arguments.amount }}"}},
        "approval": {"when": "arguments.amount > 10", "prompt": "Refund {{ arguments.amount }}?"} | asking,
    }
    return durable(llm("agent", using={"tools": ["refund"]}), tools=[refund])


@pytest.mark.parametrize(
    ("answer", "sent", "told"),
    [
        ({}, [{"amount": 40}], '{"path"'),
        ({"value": {"amount": 5}}, [{"amount": 5}], 'A person changed the arguments to {"amount": 5}'),
        ({"approved": False}, [], "Error: the call was not made, since a person declined it"),
    ],
)
async def test_a_models_call_waits_for_a_person(rig, router, answer, sent, told):
    rig.apply(an_agent(rig, 40))
    run = await waiting(router)
    await router.answer(run, "agent:approval-0", **answer)
    assert (await router.ended(run)).body["outputs"]["agent"].startswith(told)
    assert bodies(rig) == sent
    assert rig.model_calls == 2


async def test_a_model_does_not_go_on_past_an_open_question_that_could_not_be_notified(rig, router):
    rig.apply(an_agent(rig, 40, notify={"url": rig.tool_url + "/{{ approval.value.absent }}"}))
    reply = await router.run()
    assert reply.code == "template_failed"
    assert "notifying call" in reply.message
    assert rig.model_calls == 1


async def test_a_call_that_does_not_meet_the_condition_asks_nobody(rig, router):
    rig.apply(an_agent(rig, 3))
    assert (await router.run()).status == 200


async def test_a_caller_cannot_supply_an_approval(rig, router):
    rig.apply(refunding(rig))
    assert "cannot be in" in (await router.run({"amount": 1}, given={"approve": {"approved": True}})).message


async def test_a_replay_keeps_the_recorded_answer_and_asks_nobody(rig, router):
    rig.apply(refunding(rig))
    run = await waiting(router)
    await router.answer(run, by="ana")
    await router.ended(run)
    replayed = (await router.request("POST", f"/v1/runs/{run}/replays", json={})).body
    assert replayed["outputs"]["answer"]["by"] == "ana"
    assert replayed["reused"] == ["approve", "refund"]
    assert len(rig.tool.calls) == 1


async def test_with_no_router_an_approval_must_be_given(rig):
    loaded, asked = loaded_workflow(refunding(rig), *rig.fleet()), {"inputs": {"amount": 4}}
    assert (await run_once(loaded, asked, {}))["error"]["code"] == "approval_required"
    given = {"given": {"approve": {"approved": True, "value": 4}}}
    assert (await run_once(loaded, asked | given, {}))["status"] == "succeeded"


@pytest.mark.parametrize(
    ("workflow", "cause"),
    [
        (a_workflow(approval()), "needs spec.durable"),
        (durable(approval(using={"timeout": "0s"})), "longer than zero"),
        (durable(approval(using={"timeout": "9000h"})), "at most 8760h"),
        (durable(approval(using={"valueSchema": {}})), "proposes no value"),
        (durable(approval(outputSchema={})), "see approval.valueSchema"),
        (durable(approval(cache={"ttl": "1m"})), "cannot be cached"),
    ],
)
def test_an_approval_that_could_not_work_is_refused(workflow, cause):
    with pytest.raises(SpecError, match=cause):
        graph_of(workflow)


def test_a_durable_workflow_is_a_step_only_of_a_durable_one():
    inner = durable({"name": "a", "value": 1}, name="inner")
    with pytest.raises(SpecError, match="is durable, so this one must"):
        loaded_workflow(a_workflow({"name": "sub", "workflow": {"name": "inner"}}), inner, *a_fleet())


async def test_on_a_shared_router_the_callers_key_says_who_answered(rig, replica, tmp_path):
    (tmp_path / "console").write_text(key := "a-key-of-some-length")
    rig.apply(refunding(rig))
    run, router = await waiting(await replica()), Router(rig.catalog, rig.ports, recorder=rig.recorder)
    (app := router.app()).middlewares.insert(0, Callers(tmp_path, router.metrics).admit)
    async with aiohttp.ClientSession(await rig.serve(app), headers={"x-api-key": key}) as http:
        reply = await http.post(f"/v1/runs/{run}/approvals/approve", json={"approved": False, "by": "ana"})
        assert (await reply.json())["answer"]["by"] == "console/ana"


async def test_the_profiler_asks_nobody_and_measures_what_comes_before():
    steps = llm("a", "{{ inputs.n }}"), approval(prompt="{{ steps.a.output }}")
    after = llm("b", "{{ steps.approve.output.by }}", "classify")
    examples = [Example(n, {"n": n}, {}) for n in range(4)]
    result = await profile(durable(*steps, after), examples, Models(large=echo(), small=echo()), verifiers=())
    assert [row["skill"] for one in result.profiles for row in one["spec"]["skills"]] == ["write", "write"]


async def test_an_evaluation_through_a_router_leaves_no_run_waiting(rig, router):
    rig.apply(refunding(rig))
    async with aiohttp.ClientSession() as session:
        case = await Remote(session, router.url, None).run("support", {"inputs": {"amount": 4}})
    assert "approval_required" in repr(case)
    assert await _open(router) == []
