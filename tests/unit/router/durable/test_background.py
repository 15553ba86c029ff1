"""Starting, following and cancelling durable runs, and Idempotency-Key."""

import asyncio
from unittest.mock import ANY

import aiohttp
import pytest
from aiohttp import web

from shunter.quality.evaluation.running.remote import Remote
from shunter.quality.evaluation.scoring import CaseRun
from shunter.quality.router import Router, RouterError
from shunter.spec.formats.runs import LiveRun
from tests.support.durable import approval, durable, events_of, write
from tests.support.factories import a_workflow, llm, tool
from tests.support.rig import a_rig
from tests.support.simulator import a_chat
from tests.support.waiting import eventually


def held_then_paid(rig):
    return durable(
        llm("draft"),
        tool("look", rig.tool_url + "/hold", after=["draft"]),
        write("pay", rig.tool_url + "/pay", after=["look"]),
    )


async def test_any_router_shows_how_a_background_run_stands(rig, replica):
    rig.apply(held_then_paid(rig))
    first, second = await replica(), await replica()
    run = await first.begin()
    await eventually(lambda: rig.tool.calls)
    live = await second.request("GET", f"/v1/runs/{run}")
    assert LiveRun.model_validate(live.body).status == "running"
    assert live.steps() == {"draft": "succeeded", "look": "running"}
    assert live.body["cost"] > 0
    async with aiohttp.ClientSession() as session:
        with pytest.raises(RouterError, match="has no trajectory until it ends"):
            await Router(session, second.url).kept(run)
    rig.tool.release.set()
    assert (await second.ended(run)).body["outputs"] == {"pay": {"path": "/pay"}}


async def test_a_result_is_shown_while_its_trajectory_still_waits_in_the_spool(rig, router, monkeypatch):
    monkeypatch.setattr("shunter.router.recording.outbox.BATCHES_PATH", "/nowhere")
    rig.apply(durable(llm("reply")))
    run = LiveRun.model_validate((await router.ended(await router.begin())).body)
    assert run.outputs == {"reply": "hello"}
    async with aiohttp.ClientSession() as session:
        with pytest.raises(RouterError, match="has ended, but the collector has no trajectory"):
            await Router(session, router.url).kept(run.id)


async def test_an_evaluation_waits_for_a_trajectory_that_is_late(rig, router, monkeypatch):
    monkeypatch.setattr("shunter.quality.evaluation.running.remote.SPOOL_SECONDS", 0)
    rig.apply(durable(llm("reply")))
    fetch, missed = router.router.archive.fetch, []

    async def late(*asked):
        missed.append(asked)
        return await fetch(*asked) if len(missed) > 2 else None

    monkeypatch.setattr(router.router.archive, "fetch", late)
    async with aiohttp.ClientSession() as session:
        await (remote := Remote(session, router.url, None)).connect()
        remote.release("support")
        assert await remote.run("support", {}) == CaseRun(ANY, {"reply": "hello"})


async def test_events_can_be_rejoined_at_another_router(rig, replica):
    rig.apply(held_then_paid(rig))
    first, second = await replica(), await replica()
    path, seen = f"/v1/runs/{await first.begin()}/events", []
    async with first.http.get(path) as reply:
        async for event in events_of(reply):
            seen += [event] if event[0] else []
            if event[2].get("name") == "look":
                break
    rig.tool.release.set()
    async with second.http.get(path, headers={"Last-Event-ID": seen[-1][0]}) as reply:
        _, *rest, (_, last, result) = [event async for event in events_of(reply)]
    assert [(said["name"], said["status"]) for _, _, said in seen + rest] == [
        (step, status) for step in ("draft", "look", "pay") for status in ("running", "succeeded")
    ]
    assert (last, result["outputs"]) == ("done", {"pay": {"path": "/pay"}})
    refused = await second.request("GET", path, headers={"Last-Event-ID": "999"})
    assert "has got only to" in refused.message


async def streamed(router):
    async with router.http.post("/v1/workflows/support/runs", json={"stream": True}) as reply:
        return [event async for event in events_of(reply)]


async def test_a_streamed_run_has_its_tokens(rig, router):
    rig.apply(durable(llm("reply", "one two")))
    events = await streamed(router)
    assert "".join(said["text"] for _, name, said in events if name == "token") == "one two"
    assert [name for _, name, _ in events if name != "token"] == ["run", "step", "step", "done"]


async def test_a_stream_ends_by_saying_that_the_run_waits(rig, router):
    rig.apply(durable(approval()))
    assert [name for _, name, _ in await streamed(router)] == ["run", "step", "approval", "waiting"]


async def test_a_run_goes_on_when_its_caller_leaves(rig, router):
    rig.apply(held_then_paid(rig))
    calling = asyncio.create_task(router.run())
    await eventually(lambda: rig.tool.calls)
    ((run, (held, _)),) = router.holder.held.items()
    calling.cancel()
    await eventually(lambda: not held.journal.attended)
    rig.tool.release.set()
    assert "outputs" in (await router.ended(run)).body


async def test_a_run_is_cancelled_through_any_router(rig, replica):
    rig.apply(held_then_paid(rig))
    first, second = await replica(), await replica()
    run = await first.begin()
    await eventually(lambda: rig.tool.calls)
    await second.request("POST", f"/v1/runs/{run}/cancel")
    ended = await second.ended(run)
    assert ended.body["status"] == "cancelled"
    assert ended.steps() == {"draft": "succeeded", "look": "cancelled", "pay": "cancelled"}
    assert len(rig.tool.calls) == 1


async def test_a_waiting_run_is_cancelled_and_keeps_its_trajectory(rig, router):
    rig.apply(durable(llm("draft"), approval(after=["draft"]), write("pay", rig.tool_url, after=["approve"])))
    run = (await router.run()).body["id"]
    await router.request("POST", f"/v1/runs/{run}/cancel")
    ended = await router.ended(run)
    assert ended.steps() == {"draft": "succeeded", "approve": "cancelled", "pay": "cancelled"}
    assert ended.body["cost"] > 0
    assert (await router.answer(run)).code == "approval_closed"
    assert rig.model_calls == 1


async def test_a_run_of_a_deleted_workflow_can_be_cancelled(rig, router):
    rig.apply(durable(llm("draft"), approval(after=["draft"]), write("pay", rig.tool_url, after=["approve"])))
    run = (await router.run()).body["id"]
    rig.catalog.drop("support")
    await router.answer(run)
    await router.request("POST", f"/v1/runs/{run}/cancel")
    ended = await router.until(run, "cancelled")
    assert ended.steps() == {"draft": "succeeded", "approve": "succeeded", "pay": "cancelled"}
    assert not rig.tool.calls


async def test_a_run_whose_outputs_cannot_be_stored_is_shown_as_failed(rig, router, monkeypatch):
    monkeypatch.setattr("shunter.router.recording.link.MAX_MESSAGE_BYTES", 100_000)
    rig.apply(durable(llm("reply"), outputs={"all": "[inputs.text] * 20", "reply": "steps.reply.output"}))
    ended = await router.ended(await router.begin({"text": "x" * 10_000}))
    assert (ended.body["status"], ended.body["error"]["code"]) == ("failed", "limit_exceeded")
    assert "the request must be stored first" in (await router.run({"text": "x" * 100_000})).message


async def test_the_same_key_names_the_same_run(rig, replica):
    rig.apply(durable(write("pay", rig.tool_url + "/hold", {"to": "{{ inputs.to }}"})))
    routers = [await replica(), await replica()]
    calls = [asyncio.create_task(one.run({"to": "a", "n": 1}, key="k")) for one in routers * 2]
    await eventually(lambda: rig.tool.calls)
    rig.tool.release.set()
    replies = [*await asyncio.gather(*calls), await routers[0].run({"n": 1, "to": "a"}, key="k")]
    assert {(reply.status, reply.body["id"]) for reply in replies} == {(200, replies[0].body["id"])}
    assert all(reply.body["outputs"] == {"pay": {"path": "/hold"}} for reply in replies)
    assert len(rig.tool.calls) == 1
    assert (await routers[0].run({"to": "b"}, key="k")).code == "idempotency_conflict"


async def test_a_failure_is_repeated_for_its_key_too(rig, router):
    rig.tool.script.append(web.Response(status=500))
    rig.apply(durable(write("pay", rig.tool_url)))
    first, second = await router.run(key="k"), await router.run(key="k")
    assert (second.status, second.message) == (502, first.message)
    assert len(rig.tool.calls) == 1


async def test_outputs_that_nobody_can_ask_for_again_are_not_kept(rig, router):
    rig.apply(durable(llm("reply", "private words"), capture={"content": False}))
    reply = await router.run()
    assert reply.body["outputs"] == {"reply": "private words"}
    run = reply.body["id"]
    assert "private" not in repr([await rig.store.get(run), await rig.store.entries(run)])


async def test_a_durable_workflow_can_be_called_as_a_model(rig, router):
    rig.apply(durable(llm("reply", "{{ inputs.message }}")))
    body = a_chat(model="workflow:support")
    for _ in range(2):
        reply = await router.request(
            "POST", "/v1/chat/completions", json=body, headers={"Idempotency-Key": "k"}
        )
        assert reply.body["choices"][0]["message"]["content"] == "hi"
    assert rig.model_calls == 1
    rig.apply(durable(approval()))
    reply = await router.request("POST", "/v1/chat/completions", json=body)
    assert reply.code == "run_waiting"
    assert (await router.answer(reply.headers["Shunter-Run"])).status == 200


async def test_a_key_finds_its_run_after_an_edit_that_would_refuse_the_request(rig, router):
    chat = a_chat(model="workflow:support")

    async def ask(key):
        run = await router.run({"message": "hi"}, key=f"run-{key}")
        headers = {"Idempotency-Key": f"chat-{key}"}
        return run, await router.request("POST", "/v1/chat/completions", json=chat, headers=headers)

    rig.apply(durable(llm("reply", "{{ inputs.message }}")))
    first, _ = await ask("old")
    rig.apply(durable(llm("other", "{{ inputs.order }}"), inputs=[{"name": "order"}]))
    again, said = await ask("old")
    assert (again.body["id"], again.body["outputs"]) == (first.body["id"], {"reply": "hi"})
    assert said.body["choices"][0]["message"]["content"] == "hi"
    assert [reply.status for reply in await ask("new")] == [400, 400]
    assert (await router.run({"message": "bye"}, key="run-old")).code == "idempotency_conflict"
    assert rig.model_calls == 2


async def test_a_key_finds_its_run_after_the_workflow_stops_keeping_conversations(rig, router):
    chat = a_chat(model="workflow:support", conversation="c")

    def ask(key):
        return router.request("POST", "/v1/chat/completions", json=chat, headers={"Idempotency-Key": key})

    spec = {
        "inputs": [{"name": "message"}, {"name": "last", "default": ""}],
        "outputs": dict.fromkeys(("reply", "last"), "steps.reply.output"),
    }
    step = llm("reply", "{{ inputs.last }}{{ inputs.message }}")
    rig.apply(durable(step, conversation={"values": ["last"]}, **spec))
    first = await ask("old")
    rig.apply(durable(step, **spec))
    assert (await ask("old")).headers["Shunter-Run"] == first.headers["Shunter-Run"]
    assert (await ask("new")).message == 'a workflow keeps no conversation; send all of it as "input"'
    assert rig.model_calls == 1


async def test_a_workflow_that_is_not_durable_says_what_it_cannot_do(rig, router):
    rig.apply(a_workflow(llm("reply")))
    reply = await router.run(key="k")
    assert reply.status == 200
    assert reply.headers["Shunter-Warning"].startswith("idempotency_key_ignored")
    assert "spec.durable" in (await router.run(background=True)).message
    assert "spec.durable" in (await router.request("POST", f"/v1/runs/{reply.body['id']}/cancel")).message


async def test_a_bad_request_is_refused_before_anything_is_stored(rig, router):
    rig.apply(durable(llm("reply", "{{ inputs.message }}")))
    assert (await router.run(background=True)).code == "missing_input"
    assert "both" in (await router.run(background=True, stream=True)).message
    assert "1 to 255" in (await router.run({"message": "hi"}, key="k" * 256)).message


async def test_past_its_room_a_router_leaves_new_runs_to_be_claimed(rig, router, monkeypatch):
    monkeypatch.setattr("shunter.router.durable.holder.MAX_HELD", 1)
    rig.apply(durable(tool("look", rig.tool_url + "/hold")))
    runs = await asyncio.gather(router.begin(), router.begin())
    assert len(router.holder.held) == 1
    rig.tool.release.set()
    assert [(await router.ended(run)).body["status"] for run in runs] == ["succeeded"] * 2


async def test_with_no_collector_a_durable_workflow_is_refused():
    async with a_rig() as rig:
        rig.apply(durable(llm("reply")))
        assert (await rig.run()).code == "no_collector"
        assert (await rig.request("GET", "/v1/approvals")).code == "no_collector"
