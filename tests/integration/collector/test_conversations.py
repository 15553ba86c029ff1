"""Values that carry over between runs, through a router and its collector."""

import asyncio

import pytest

from shunter.client import AsyncClient
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import a_workflow, graph_of, llm, tool
from tests.support.rig import a_rig
from tests.support.waiting import eventually

INPUTS = [{"name": "message"}, {"name": "said", "default": [], "schema": {"items": {"maxLength": 200}}}]
OUTPUTS = {"reply": "steps.reply.output", "said": "inputs.said + [inputs.message]"}


def a_chat(step=None, conversation=None, **spec):
    step = step or llm("reply", "{{ inputs.said | join(' ') }}/{{ inputs.message }}")
    kept = {"values": ["said"]} | (conversation or {})
    return a_workflow(step, **{"outputs": OUTPUTS, "inputs": INPUTS, "conversation": kept} | spec)


async def say(rig, message, conversation="c", **body):
    return await rig.run({"message": message}, outputs=["reply"], conversation=conversation, **body)


async def said(rig, conversation="c"):
    reply = await rig.request("GET", f"/v1/workflows/support/conversations/{conversation}")
    return reply.body["values"].get("said")


@pytest.mark.parametrize("durable", [False, True])
async def test_a_run_sees_only_the_earlier_turns_of_its_own_conversation(rig, durable):
    rig.apply(a_chat(durable=durable))
    await say(rig, "{{ one }}")
    assert (await say(rig, "two")).body["outputs"]["reply"] == "{{ one }}/two"
    for other in ({"conversation": "d"}, {"tenant": "t"}, {"conversation": None}):
        assert (await say(rig, "new", **other)).body["outputs"]["reply"] == "/new"
    async with AsyncClient(rig.url) as client:
        await client.forget("support", "c")
        assert (await client.run("support", {"message": "three"}, conversation="c")).outputs["said"] == [
            "three"
        ]
        run = await client.run("support", {"message": "again"}, conversation="c", tenant="t")
        assert run.outputs["reply"] == "new/again"


async def test_runs_that_overlap_lose_no_turn(rig):
    rig.apply(a_chat(tool("reply", f"{rig.tool_url}/hold")))
    turns = asyncio.gather(*(say(rig, str(n)) for n in range(8)))
    await eventually(lambda: len(rig.tool.calls) == 8)
    rig.tool.release.set()
    assert {reply.status for reply in await turns} == {200}
    assert sorted(await said(rig)) == list("01234567")


@pytest.mark.parametrize(("length", "code"), [(100, "limit_exceeded"), (201, "invalid_output")])
async def test_a_run_whose_values_cannot_be_kept_fails_and_changes_nothing(rig, length, code):
    rig.apply(a_chat(conversation={"maxBytes": 64}))
    await say(rig, "one")
    assert (await say(rig, "x" * length)).code == code
    assert await said(rig) == ["one"]


async def test_a_dry_run_a_replay_and_a_repeated_key_add_no_turn(rig):
    rig.apply(a_chat(durable=True))
    await say(rig, "one")
    body = {"inputs": {"message": "two"}, "conversation": "c"}
    for _ in range(2):
        run = await rig.request(
            "POST", "/v1/workflows/support/runs", json=body, headers={"Idempotency-Key": "k"}
        )
    assert (await say(rig, "three", dryRun=True)).status == 200
    replay = await rig.request("POST", f"/v1/runs/{run.body['id']}/replays", json={})
    assert replay.body["outputs"]["reply"] == "one/two"
    assert await said(rig) == ["one", "two"]


async def test_values_expire(rig):
    rig.apply(a_chat(conversation={"expiry": "1ms"}))
    assert (await say(rig, "one")).status == 200

    async def is_gone():
        return await said(rig) is None

    await eventually(is_gone)


@pytest.mark.parametrize(("durable", "kept"), [(False, None), (True, ["one"])])
async def test_only_a_durable_run_waits_for_a_collector_that_fails_at_its_end(
    rig, monkeypatch, durable, kept
):
    rig.apply(a_chat(durable=durable))
    link, failures = type(rig.recorder.outbox.link), ["unsent", "reply lost"]
    call = link.call

    async def failing(self, method, *rest):
        if method != "PUT" or not failures:
            return await call(self, method, *rest)
        if failures.pop(0) == "reply lost":
            await call(self, method, *rest)
        raise RunError(Code.COLLECTOR_UNAVAILABLE, "the collector cannot be reached")

    monkeypatch.setattr(link, "call", failing)
    assert (await say(rig, "one")).status == (200 if durable else 503)
    assert await said(rig) == kept


async def test_a_request_that_cannot_be_honoured_is_refused_before_any_call(rig):
    rig.apply(a_chat())
    assert (
        "comes from the conversation"
        in (await rig.run({"message": "", "said": []}, conversation="c")).message
    )
    for bad in ("", 5, "x" * 256):
        assert '"conversation" must be' in (await say(rig, "one", bad)).message
    rig.apply(a_workflow())
    assert "no spec.conversation" in (await say(rig, "one")).message
    assert rig.model_calls == 0
    async with a_rig() as alone:
        alone.apply(a_chat())
        assert (await say(alone, "one")).code == "no_collector"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"outputs": {"reply": "steps.reply.output"}}, "not an output"),
        ({"inputs": []}, "not a declared input"),
        ({"inputs": [{"name": "message"}, {"name": "said"}]}, "needs a default"),
        ({"conversation": {"expiry": "0s"}}, "longer than zero"),
    ],
)
def test_a_value_must_be_an_output_and_an_input_with_a_default(change, cause):
    with pytest.raises(SpecError, match=cause):
        graph_of(a_chat(**change))


async def test_a_model_call_can_name_a_conversation_that_calls_its_history_messages(rig):
    step = {
        "name": "reply",
        "llm": {"messages": [{"history": "inputs.messages"}], "prompt": "{{ inputs.message }}"},
    }
    turn = 'inputs.messages + [{"role": "user", "content": inputs.message}]'
    inputs = [{"name": "message"}, {"name": "messages", "default": []}]
    outputs = {"reply": "steps.reply.output", "messages": turn}
    rig.apply(a_chat(step, {"values": ["messages"]}, inputs=inputs, outputs=outputs))

    async def call(content):
        body = {"model": "workflow:support", "messages": [{"role": "user", "content": content}]}
        return await rig.request(
            "POST", "/v1/chat/completions", json=body | {"shunter": {"conversation": "c"}}
        )

    assert [(await call(text)).status for text in ("one", "two")] == [200, 200]
    assert [message["content"] for message in rig.large.requests[-1]["messages"]] == ["one", "two"]
    unseen = await call([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])
    assert "would see only its text" in unseen.message
