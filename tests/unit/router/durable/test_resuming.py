"""A durable run goes on in another router, and repeats nothing that it must not."""

import asyncio
import json
from collections import Counter

import aiohttp
from aiohttp import web

from shunter.load.backend_state import BackendState, Outage, Pressure
from shunter.simulation.mock.answers import Call
from shunter.spec.formats.durable import Append, NewRun, Release
from shunter.spec.formats.plans import Level
from tests.support.durable import approval, durable, write
from tests.support.factories import a_workflow, llm, tool
from tests.support.files import CONTRACTS
from tests.support.waiting import eventually


def paths(rig):
    return [call.target for call in rig.tool.calls]


async def crashed_at_hold(rig, replica, inputs=None, **body):
    """Crashes a router while the tool holds a call, and gives the run as another router ends it."""
    first = await replica()
    run = await first.begin(inputs, **body)
    await eventually(lambda: "/hold" in paths(rig))
    await first.stored()
    await first.crash()
    rig.tool.release.set()
    return await (await replica()).ended(run)


def three_steps(rig, **spec):
    return durable(
        llm("draft", "{{ inputs.message }}"),
        tool("look", rig.tool_url + "/hold", after=["draft"]),
        llm("reply", "{{ steps.draft.output }} {{ steps.look.output.path }}"),
        **spec,
    )


async def test_a_finished_step_is_not_paid_for_again(rig, replica):
    rig.apply(three_steps(rig))
    run = await crashed_at_hold(rig, replica, {"message": "hi"})
    assert run.body["outputs"] == {"reply": "hi /hold"}
    assert rig.model_calls == 2


async def test_the_trajectory_is_that_of_a_run_that_was_never_stopped(rig, replica):
    rig.apply(three_steps(rig))
    resumed = (await crashed_at_hold(rig, replica, {"message": "hi"}, language="de")).body
    router = await replica()
    whole = (await router.ended(await router.begin({"message": "hi"}, language="de"))).body
    assert resumed["steps"][0]["startSeconds"] < resumed["steps"][2]["startSeconds"]
    for run in (resumed, whole):
        for timed in (run, *run["steps"]):
            for name in ("id", "startedAt", "seconds", "startSeconds"):
                timed.pop(name, None)
    assert resumed == whole


async def test_templates_see_the_same_start_after_a_resume(rig, replica):
    before = llm("before", "{{ run.startedAt }}")
    held = tool("look", rig.tool_url + "/hold", after=["before"])
    after = llm("after", "{{ run.startedAt }}", after=["look"])
    rig.apply(durable(before, held, after, outputs=["before", "after"]))
    outputs = (await crashed_at_hold(rig, replica)).body["outputs"]
    assert outputs["before"] == outputs["after"]


async def test_what_was_spent_before_counts_against_the_limit(rig, replica):
    rig.apply(three_steps(rig))
    run = await crashed_at_hold(rig, replica, {"message": "hi"}, spendLimit=1e-9)
    assert run.body["error"]["code"] == "spend_limit_reached"


async def test_a_write_whose_reply_was_not_stored_is_not_sent_again(rig, replica):
    rig.apply(durable(write("refund", rig.tool_url + "/hold")))
    run = await crashed_at_hold(rig, replica)
    assert run.body["error"]["code"] == "outcome_unknown"
    assert run.body["steps"][0]["sideEffects"]
    assert paths(rig) == ["/hold"]


async def test_a_run_that_is_cancelled_after_a_crash_shows_the_write_that_may_have_been_sent(rig, replica):
    rig.apply(durable(write("refund", rig.tool_url + "/hold")))
    first = await replica()
    run = await first.begin()
    await eventually(lambda: rig.tool.calls)
    await first.crash()
    await rig.store.cancel(run)
    ended = await (await replica()).ended(run)
    assert ended.body["status"] == "cancelled"
    assert ended.body["steps"][0]["sideEffects"]


async def test_an_idempotent_write_is_sent_again_with_the_same_key(rig, replica):
    rig.apply(durable(write("refund", rig.tool_url + "/hold", using={"idempotent": True})))
    assert (await crashed_at_hold(rig, replica)).body["status"] == "succeeded"
    first, second = (call.headers["Idempotency-Key"] for call in rig.tool.calls)
    assert first == second


async def test_a_loop_goes_on_from_its_first_unfinished_item(rig, replica):
    each = {"items": "['a', 'b', 'hold', 'c']", "concurrency": 1}
    rig.apply(durable(write("all", rig.tool_url + "/{{ item }}", using={"idempotent": True}, forEach=each)))
    run = await crashed_at_hold(rig, replica)
    assert paths(rig) == ["/a", "/b", "/hold", "/hold", "/c"]
    assert run.steps("iterations") == {"all": 4}
    assert len({call.headers["Idempotency-Key"] for call in rig.tool.calls}) == 4


async def test_a_repeat_goes_on_from_its_last_iteration(rig, replica):
    url = rig.tool_url + "/{{ ['a', 'hold', 'end'][index] }}"
    rig.apply(durable(tool("poll", url, repeat={"until": "output.path == '/end'"})))
    await crashed_at_hold(rig, replica)
    assert paths(rig) == ["/a", "/hold", "/hold", "/end"]


async def test_a_tool_loop_goes_on_from_its_last_turn(rig, replica):
    rig.answers |= {"hello": Call("refund", {}), '{"path": "/refund"}': Call("look", {})}
    tools = [
        {"name": "refund", "http": {"url": rig.tool_url + "/refund", "method": "POST"}},
        {"name": "look", "http": {"url": rig.tool_url + "/hold"}},
    ]
    rig.apply(durable(llm("agent", using={"tools": ["refund", "look"]}), tools=tools))
    run = await crashed_at_hold(rig, replica)
    assert run.body["outputs"] == {"agent": '{"path": "/hold"}'}
    assert paths(rig) == ["/refund", "/hold", "/hold"]
    assert rig.model_calls == 3
    assert run.steps("toolCalls") == {"agent": 2}


async def test_a_repair_is_not_made_again(rig, replica):
    rig.tool.script.append(web.Response(status=422, text="no"))
    sent = write("send", rig.tool_url + "/send", {"text": "{{ steps.draft.output }}"})
    rig.apply(durable(llm("draft"), sent, tool("look", rig.tool_url + "/hold", after=["send"])))
    run = await crashed_at_hold(rig, replica)
    assert run.body["status"] == "succeeded"
    assert paths(rig) == ["/send", "/send", "/hold", "/hold"]
    assert rig.model_calls == 2
    assert len(run.body["repairs"]) == 1


async def test_steps_that_were_added_are_found_again(rig, replica):
    added = [{"name": "a", "template": "pay"}, {"name": "b", "template": "look", "after": ["a"]}]
    grower = {
        "name": "plan",
        "value": {"steps": added, "result": "b"},
        "grow": {"templates": ["pay", "look"]},
    }
    templates = [write("pay", rig.tool_url + "/pay"), tool("look", rig.tool_url + "/hold")]
    rig.apply(durable(grower, templates=templates))
    run = await crashed_at_hold(rig, replica)
    assert paths(rig) == ["/pay", "/hold", "/hold"]
    assert run.steps("attempts")["plan.a"] == 1


async def test_a_run_keeps_its_plan_when_the_workflow_is_edited(rig, router):
    rig.apply(durable(approval(), llm("reply", "old", after=["approve"])))
    run = (await router.run()).body["id"]
    rig.apply(durable(approval(), llm("reply", "new", after=["approve"])))
    await router.answer(run)
    assert (await router.ended(run)).body["outputs"] == {"reply": "old"}


async def test_a_backend_that_is_withdrawn_is_not_called_by_a_run_that_waited(rig, router):
    rig.apply(durable(approval(), llm("reply", "old", after=["approve"]), backends=["large"]))
    run = (await router.run()).body["id"]
    rig.apply(durable(llm("reply"), backends=["small"]))
    rig.catalog.allow_only(["small"])
    await router.answer(run)
    assert (await router.ended(run)).body["error"]["code"] == "backend_withdrawn"
    assert rig.model_calls == 0


async def test_an_earlier_plan_sends_no_secret_where_no_current_plan_does(rig, router):
    rig.secrets["shop", "key"] = "s3cret-value"
    keyed = {"secretHeaders": [{"name": "X-Key", "secretKeyRef": {"name": "shop", "key": "key"}}]}
    rig.apply(durable(approval(), write("pay", rig.tool_url + "/pay", using=keyed, after=["approve"])))
    run = (await router.run()).body["id"]
    rig.apply(durable(llm("reply")))
    await router.answer(run)
    assert (await router.ended(run)).body["error"]["code"] == "secret_unavailable"
    assert paths(rig) == []


def two_writes(rig):
    return durable(write("one", rig.tool_url + "/hold"), write("two", rig.tool_url + "/two", after=["one"]))


async def test_a_drain_lets_a_write_finish_and_hands_the_run_on(rig, replica):
    rig.apply(two_writes(rig))
    first = await replica()
    run = await first.begin()
    await eventually(lambda: paths(rig))
    stopping = asyncio.create_task(first.stop())
    await first.holder.leaving.wait()
    rig.tool.release.set()
    await stopping
    assert paths(rig) == ["/hold"]
    assert (await (await replica()).ended(run)).body["status"] == "succeeded"
    assert paths(rig) == ["/hold", "/two"]


async def test_a_caller_whose_write_outlasts_the_drain_is_told_where_the_run_is(rig, replica):
    rig.apply(two_writes(rig))
    first = await replica(drain_seconds=0.2)
    async with aiohttp.ClientSession(first.url) as http:
        calling = asyncio.create_task(http.post("/v1/workflows/support/runs"))
        await eventually(lambda: paths(rig))
        stopping = asyncio.create_task(first.stop())
        reply = await calling
        assert reply.status == 202  # an error would have it start the run again
        run = (await reply.json())["id"]
    rig.tool.release.set()
    await stopping
    assert (await (await replica()).ended(run)).body["status"] == "succeeded"
    assert paths(rig) == ["/hold", "/two"]


async def test_nothing_is_repeated_when_the_collectors_replies_are_lost(rig, replica):
    each = write("each", rig.tool_url + "/{{ item }}", forEach={"items": "[1, 2, 3]"}, after=["draft"])
    last = write("last", rig.tool_url + "/last", after=["approve"])
    rig.apply(durable(llm("draft"), each, approval(after=["each"]), last))
    router, sent = await replica(), Counter()

    def every_other(path):
        sent[path] += 1
        return sent[path] % 2 and path.endswith(("/runs", "/entries", "/release", "/finish"))

    router.cable.loses_reply = every_other
    run = (await router.run()).body["id"]
    await router.answer(run)
    assert (await router.ended(run)).body["status"] == "succeeded"
    assert sorted(paths(rig)) == ["/1", "/2", "/3", "/last"]
    assert rig.model_calls == 1


async def test_a_router_that_lost_its_lease_sends_nothing(rig, replica):
    held = tool("look", rig.tool_url + "/hold")
    rig.apply(durable(held, write("pay", rig.tool_url + "/pay", after=["look"])))
    first = await replica(lease_seconds=1)
    run = await first.begin()
    await eventually(lambda: paths(rig))
    first.cable.is_cut, before = True, len(paths(rig))
    second = await replica()
    await eventually(lambda: len(paths(rig)) > before)  # its lease has lapsed, and the other has the run
    first.cable.is_cut = False
    rig.tool.release.set()
    assert (await second.ended(run)).body["status"] == "succeeded"
    await eventually(lambda: not first.holder.held)
    assert paths(rig).count("/pay") == 1


async def test_a_run_waits_while_the_collector_is_down_and_others_do_not(rig, router, monkeypatch):
    monkeypatch.setattr("shunter.router.durable.journal.PATIENCE_SECONDS", 0.1)
    rig.apply(two_writes(rig))
    rig.apply(a_workflow(llm("reply"), name="plain"))
    run = await router.begin()
    await eventually(lambda: paths(rig))
    router.cable.is_cut = True
    rig.tool.release.set()
    await eventually(lambda: router.holder.held[run][0].journal.stalled)
    assert (await router.request("POST", "/v1/workflows/plain/runs")).status == 200
    assert paths(rig) == ["/hold"]
    router.cable.is_cut = False
    assert (await router.ended(run)).body["status"] == "succeeded"
    assert paths(rig) == ["/hold", "/two"]


async def test_values_come_back_exactly(rig, router):
    odd = {"z": 2**70, "a": "nul\x00 and\nline", "f": 1.0}
    rig.tool.script.append(web.Response(text=json.dumps(odd), content_type="application/json"))
    outputs = {
        "said": "{{ steps.look.output | tojson }} {{ inputs.odd | tojson }}",
        "ok": "steps.approve.output",
    }
    rig.apply(durable(tool("look", rig.tool_url + "/x"), approval(after=["look"]), outputs=outputs))
    run = (await router.run({"odd": odd})).body["id"]
    await router.answer(run)
    text = json.dumps(odd)
    assert (await router.ended(run)).body["outputs"]["said"] == f"{text} {text}"


async def test_a_result_that_is_too_large_to_store_fails_the_run(rig, router, monkeypatch):
    monkeypatch.setattr("shunter.router.durable.journal.MAX_PUT_BYTES", 1 << 20)
    rig.tool.script.append(web.Response(text="x" * (1 << 20)))
    rig.apply(durable(tool("look", rig.tool_url + "/x")))
    reply = await router.run()
    assert reply.code == "limit_exceeded"
    assert "at most 1 MiB" in reply.message


async def test_a_run_that_keeps_stopping_routers_is_given_up(rig, router, monkeypatch):
    monkeypatch.setattr("shunter.router.durable.held.MAX_LAPSES", 0)
    rig.apply(durable(llm("reply")))
    assert (await router.run()).code == "run_abandoned"


async def test_growth_is_not_refused_for_what_was_spent_after_it(rig, router):
    added = {"steps": [{"name": "a", "template": "say"}], "result": "a"}
    grower = {"name": "plan", "value": added, "grow": {"templates": ["say"]}}
    say = llm("say", "{{ inputs.message }}", using={"backend": "small"})
    rig.apply(durable(grower, approval(after=["plan"]), templates=[say], objective={"maxCost": 0.002}))
    waiting = (await router.run({"message": "word " * 5000})).body
    assert waiting["cost"] > 0.002
    await router.answer(waiting["id"])
    assert (await router.ended(waiting["id"])).body["status"] == "succeeded"


async def test_a_step_that_fell_back_stays_so_although_it_could_now_succeed(rig, router):
    rig.tool.script.append(web.Response(status=500))
    notify = {"url": rig.tool_url + "/chat", "method": "POST"}
    first = approval("first", using={"notify": notify}, onError={"value": "'unasked'"})
    rig.apply(durable(first, approval(after=["first"]), outputs=["first", "approve"]))
    run = (await router.run()).body["id"]
    await router.answer(run, "first")
    await router.answer(run)
    assert (await router.ended(run)).body["outputs"]["first"] == "unasked"


async def test_a_run_that_wakes_to_a_backend_that_is_starting_waits_for_it(rig, router, monkeypatch):
    monkeypatch.setattr("shunter.engine.plan_selector.START_RETRY_SECONDS", 0)
    rig.apply(durable(approval(), llm("reply", after=["approve"]), backends=["large"]))
    run = (await router.run()).body["id"]
    with monkeypatch.context() as patched:
        patched.setattr(BackendState, "is_calm", lambda *_: False)
        patched.setattr(BackendState, "pressure", lambda *_: Pressure(Level.DOWN, 0, Outage.NO_REPLICA))
        await router.answer(run)
        assert (await router.until(run, "waiting", "failed")).body["status"] == "waiting"
    assert (await router.ended(run)).body["outputs"] == {"reply": "hello"}


async def test_a_run_that_was_stored_in_the_first_format_goes_on(rig, router):
    """Its model step, tool loop and first write are done, and it waits for an approval."""
    stored = json.loads((CONTRACTS / "journal-format-1.json").read_text())
    rig.apply(durable(llm("reply")))
    await rig.store.create(NewRun(**stored["run"], holder="gone"), stored["bundle"])
    await rig.store.append("r1", Append(fence=1, entries=stored["entries"], questions=stored["questions"]))
    await rig.store.release("r1", Release(fence=1))
    await router.answer("r1")
    run = (await router.ended("r1")).body
    assert run["outputs"] == {"all": ["hi", '{"path": "/pay"}', {"path": "/pay"}, True]}
    assert run["cost"] > 0
    assert rig.model_calls == 0
