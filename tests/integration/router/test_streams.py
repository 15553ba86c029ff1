"""Workflows as models, streams of runs, and looking a run up afterwards."""

import json

from shunter.models.sse import SseParser
from shunter.simulation.mock.settings import Fault
from tests.support.factories import a_workflow, llm

HI = [{"role": "user", "content": "one two three"}]


async def test_a_workflow_answers_as_a_model_whole_or_token_by_token(rig, sdk):
    rig.apply(a_workflow(outputs=["topic", "reply"]))
    parts = [{"role": "user", "content": [{"type": "text", "text": "one two three"}]}]
    whole = await sdk.chat.completions.create(model="workflow:support", messages=parts)
    assert (whole.choices[0].message.content, whole.usage.total_tokens > 0) == ("one two three", True)
    texts = [
        c.choices[0].delta.content or ""
        async for c in await sdk.chat.completions.create(model="workflow:support", messages=HI, stream=True)
    ]
    assert ("".join(texts), len(texts) > 2) == ("one two three", True)
    before = rig.model_calls
    await sdk.chat.completions.create(
        model="workflow:support", messages=HI, extra_body={"shunter": {"outputs": ["topic"]}}
    )
    assert rig.model_calls == before + 1


async def events(rig):
    async with rig.http.post(
        "/v1/workflows/support/runs", json={"inputs": {"message": "a b"}, "stream": True}
    ) as reply:
        wire = await reply.read()
    names = [line[7:].decode() for line in wire.splitlines() if line.startswith(b"event: ")]
    return list(zip(names, map(json.loads, SseParser().feed(wire)), strict=True))


async def test_a_run_streams_its_steps_and_the_final_steps_tokens_without_reasoning(rig):
    rig.answers["a b"] = "<think>hm hm</think>\nx y z"
    rig.apply(a_workflow(llm("topic", "t"), llm("reply", "{{ inputs.message }}", after=["topic"])))
    seen = await events(rig)
    steps = [(data["name"], data["status"]) for name, data in seen if name == "step"]
    assert steps == [
        ("topic", "running"),
        ("topic", "succeeded"),
        ("reply", "running"),
        ("reply", "succeeded"),
    ]
    assert (
        "".join(data["text"] for name, data in seen if name == "token")
        == seen[-1][1]["outputs"]["reply"]
        == "x y z"
    )
    assert (seen[0][0], seen[-1][0]) == ("run", "done")


async def test_a_streamed_step_is_not_retried_after_its_first_token_and_a_verified_one_is_buffered(rig):
    rig.apply(a_workflow(llm("a", "one two three four")))
    rig.large.inject(Fault(kind="truncate", after_tokens=2))
    name, last = (await events(rig))[-1]
    assert (name, last["error"]["code"], rig.model_calls) == ("error", "backend_failed", 1)
    rig.apply(a_workflow(llm("a", using={"verifiers": ["vote"]})))
    assert [name for name, _ in await events(rig)] == ["run", "step", "step", "done"]


async def test_a_run_can_be_looked_up_and_given_feedback_and_keeps_no_content(rig):
    rig.apply(a_workflow())
    run = (await rig.run({"message": "private"})).body["id"]
    await rig.request(
        "POST", f"/v1/runs/{run}/feedback", json={"ok": False, "expected": {"reply": "private"}}
    )
    record = (await rig.request("GET", f"/v1/runs/{run}")).body
    assert (record["feedback"], record["workflow"], "private" in json.dumps(record)) == (
        {"ok": False},
        "support",
        False,
    )
    assert (await rig.request("POST", f"/v1/runs/{run}/feedback", json={"ok": "no"})).status == 400
    assert (await rig.request("GET", "/v1/runs/other")).code == "run_not_found"
