"""The tokens of a tool loop's last turn, and of an output that wraps a step's text."""

import json

import pytest

from shunter.engine.tokens import PREAMBLE
from shunter.models.sse import SseParser
from tests.parity.servers import Refuses, Says, Server
from tests.support.factories import a_backend, a_workflow, llm

CALL = {"tool_calls": [{"id": "a", "function": {"name": "find", "arguments": "{}"}}]}
LONG = "word " * PREAMBLE


async def stream(rig, path="/v1/workflows/support/runs", **body):
    async with rig.http.post(path, json={"stream": True} | body) as reply:
        wire = await reply.read()
    names = [line[7:].decode() for line in wire.splitlines() if line.startswith(b"event: ")]
    documents = [json.loads(data) for data in SseParser().feed(wire) if data != b"[DONE]"]
    return list(zip(names, documents, strict=True)) if names else documents


def shown(events):
    return [data.get("text", name) for name, data in events if name in ("token", "retract")]


async def with_tools(rig, *replies):
    tools = [{"name": "find", "http": {"url": f"{rig.tool_url}/find"}}]
    step = llm("a", using={"tools": ["find"]}, retry={"backoff": "1ms"})
    url = await rig.serve(Server(*replies, streamed=True).app()) + "/v1"
    rig.apply(a_workflow(step, backends=["large"], tools=tools), a_backend(url=url))


@pytest.mark.parametrize("answer", [("In ", "Oslo."), (LONG, "and", " so on")])
async def test_the_last_turn_streams_and_a_few_words_before_a_call_do_not(rig, answer):
    await with_tools(rig, Says(("Let me ", "look."), fields=CALL), Says(answer))
    assert shown(await stream(rig)) == list(answer)


async def test_a_long_preamble_is_retracted_and_the_next_turn_may_still_be_retried(rig):
    await with_tools(rig, Says((LONG,), fields=CALL), Refuses(503), Says(("Oslo.",)))
    assert shown(await stream(rig)) == [LONG, "retract", "Oslo."]


async def test_on_a_models_api_the_answer_follows_a_long_preamble_as_a_paragraph(rig):
    await with_tools(rig, Says((LONG,), fields=CALL), Says(("Oslo.",)))
    body = {"model": "workflow:support", "messages": [{"role": "user", "content": "?"}]}
    chunks = await stream(rig, "/v1/chat/completions", **body)
    assert "".join(c["choices"][0]["delta"].get("content") or "" for c in chunks) == f"{LONG}\n\nOslo."


def wrapped(value):
    steps = llm("topic", "trains"), llm("other", "late"), llm("a", "one two", after=["topic"])
    keep = {"name": "kept", "value": "steps.other.output ~ steps.topic.output"}
    return a_workflow(*steps, keep, outputs={"reply": value, "kept": "steps.kept.output"})


async def test_an_output_that_wraps_a_steps_text_streams_with_its_own_words(rig):
    rig.apply(wrapped("On {{ steps.topic.output }}: {{ steps.a.output }} ({{ steps.other.output }})"))
    events = await stream(rig)
    tokens = shown(events)
    assert "".join(tokens) == events[-1][1]["outputs"]["reply"] == "On trains: one two (late)"
    assert tokens[0] == "On trains: "
    assert len(tokens) > 3
    assert {data["output"] for name, data in events if name == "token"} == {"reply"}


@pytest.mark.parametrize(
    "value",
    [
        "A: {{ steps.a.output | upper }}",
        "{% if false %}{{ steps.a.output }}{% endif %}",
        "{% filter upper %}{{ steps.a.output }}{% endfilter %}",
        "{{ steps.other.output }} {{ steps.a.output }}",
    ],
)
async def test_text_that_may_be_changed_or_whose_lead_is_not_known_is_not_streamed(rig, value):
    rig.apply(wrapped(value))
    events = await stream(rig)
    assert events[-1][0] == "done"
    assert shown(events) == []
