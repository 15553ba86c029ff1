"""Steps that the application calls."""

import asyncio
import json

import openai
import pytest
from aiohttp import web

from shunter.simulation.mock.settings import Fault
from shunter.spec.formats.load import BackendLoad, LoadSnapshot
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm, manifest
from tests.support.scripted import chat_reply

HI = [{"role": "user", "content": "one two three"}]
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
JSON = {
    "type": "json_schema",
    "json_schema": {
        "name": "n",
        "schema": {"type": "object", "required": ["a"], "properties": {"a": {"const": 1}}},
    },
}


def agent(objective=None, **spec):
    steps = [
        {"name": "triage", "llm": {"skill": "classify"}, "retry": {"backoff": "1ms"}},
        {"name": "answer", "llm": {"skill": "write"}, "after": ["triage"], "retry": {"backoff": "1ms"}},
    ]
    body = {"backends": ["large", "small"], "objective": objective or {"maxCost": 0.011}, "steps": steps}
    return manifest("AgentWorkflow", "agent", body | spec)


async def step(sdk, name, run=None, model=None, messages=HI, **request):
    """With `model`, the step is named in headers. Returns the reply's headers and the reply."""
    headers = {"Shunter-Run": run} if run else {}
    headers |= {"Shunter-Workflow": "agent", "Shunter-Step": name} if model else {}
    raw = await sdk.chat.completions.with_raw_response.create(
        model=model or f"workflow:agent/{name}", messages=messages, extra_headers=headers, **request
    )
    return raw.headers, raw.parse()


async def backend_of(*args, **kwargs):
    return (await step(*args, **kwargs))[0]["Shunter-Backend"]


def with_backend(rig, backend):
    named = [
        item
        for item in rig.fleet()
        if item["kind"] != "ModelBackend" or item["metadata"] != backend["metadata"]
    ]
    rig.apply(agent({"optimize": "Cost"}), backend, *named)


def burst(rig):
    load = {"large": BackendLoad(waiting=900, outstanding=932, slots=32, service_seconds=4)}
    rig.ports.traffic.absorb(LoadSnapshot(taken_at=0, backends=load), asyncio.get_running_loop().time())


async def test_calls_of_one_run_follow_one_plan_and_make_one_record(rig, sdk):
    rig.apply(agent())
    assert await backend_of(sdk, "triage", "r1", model="large") == "small"
    rig.apply(agent({"optimize": "Cost"}))
    assert (await backend_of(sdk, "answer", "r1"), await backend_of(sdk, "answer", "r2")) == (
        "large",
        "small",
    )
    record = await rig.request("GET", "/v1/runs/r1")
    assert (record.steps("backend"), record.body["cost"] > 0) == (
        {"triage": "small", "answer": "large"},
        True,
    )


@pytest.mark.usefixtures("idle_clock")
async def test_calls_of_one_run_share_its_deadline(rig, sdk):
    fast = [
        a_profile(name, a_row("classify", 0.9), a_row("write", 0.9), seconds=0.01)
        for name in ("large", "small")
    ]
    rig.apply(agent({"deadline": "1s"}), *rig.fleet()[:2], *fast)
    for sim in (rig.large, rig.small):
        sim.inject(Fault(kind="hang", count=None))
    for name in ("triage", "answer"):
        with pytest.raises(openai.InternalServerError, match="deadline") as caught:
            await step(sdk, name, "r1")
    assert (rig.model_calls, caught.value.response.headers["x-should-retry"]) == (1, "false")


@pytest.mark.parametrize("run", ["r1", None])
async def test_a_tool_loop_keeps_its_model_through_a_burst(rig, sdk, run):
    rig.apply(agent())
    assert await backend_of(sdk, "answer", run, tools=TOOLS) == "large"
    burst(rig)
    later = [*HI, {"role": "assistant", "content": ""}, {"role": "tool", "tool_call_id": "1", "content": "x"}]
    assert await backend_of(sdk, "answer", run, messages=later, tools=TOOLS) == "large"
    headers, _ = await step(sdk, "answer", tools=TOOLS)
    assert (headers["Shunter-Backend"], headers["Shunter-Tier"]) == ("small", "large=overloaded")


async def test_a_refusal_is_counted_for_the_alert_and_a_backends_failure_is_not(rig, sdk):
    rig.apply(agent({"deadline": "10s", "minQuality": 0.8}))
    rig.small.inject(Fault(kind="status"))
    with pytest.raises(openai.InternalServerError):
        await sdk.chat.completions.create(model="small", messages=HI)
    burst(rig)
    with pytest.raises(openai.InternalServerError, match="would wait about 110s"):
        await step(sdk, "answer")
    counted = [line for line in (await rig.metrics()).splitlines() if "rejected_total{" in line]
    assert counted == ['shunter_requests_rejected_total{code="overloaded"} 1.0']


async def test_an_unknown_step_uses_the_default_backend_and_is_counted(rig, sdk):
    rig.apply(agent())
    assert (await backend_of(sdk, "new"), await backend_of(sdk, "new", model="small")) == ("large", "small")
    assert (
        'backend="large",mode="planned",status="succeeded",step="(unknown)",workflow="agent"} 1'
        in await rig.metrics()
    )


async def test_a_tag_for_a_workflow_that_is_not_there_breaks_nothing(rig, sdk):
    rig.apply(a_workflow())
    assert await backend_of(sdk, "triage", model="large") == "large"


@pytest.mark.parametrize(("mode", "noted"), [("Shadow", "small"), ("Bypass", None)])
async def test_shadow_notes_the_choice_and_changes_nothing(rig, sdk, mode, noted):
    rig.apply(agent(rollout={"mode": mode}))
    burst(rig)
    headers, _ = await step(sdk, "answer", "r1", model="large")
    assert (headers["Shunter-Backend"], headers.get("Shunter-Would-Use")) == ("large", noted)
    assert (await rig.request("GET", "/v1/runs/r1")).steps("wouldUse")["answer"] == noted
    assert rig.ports.traffic.usage(asyncio.get_running_loop().time())["large"].diverted == 0


async def test_bypass_reaches_a_run_that_is_under_way(rig, sdk):
    rig.apply(agent())
    assert await backend_of(sdk, "triage", "r1", model="large") == "small"
    rig.apply(agent(rollout={"mode": "Bypass"}))
    assert await backend_of(sdk, "triage", "r1", model="large") == "large"


@pytest.mark.parametrize(("verified", "samples"), [(False, 1), (True, 3)])
async def test_calls_of_one_step_at_once_are_each_counted_once(rig, sdk, verified, samples):
    vote = a_profile("small", a_row("write", 0.99, verifier="vote"), name="more")
    rig.apply(agent({"optimize": "Quality"}), *rig.fleet(), *[vote] * verified)
    replies = await asyncio.gather(*(step(sdk, "answer", "r1") for _ in range(8)))
    assert [reply.usage.completion_tokens for _, reply in replies] == [3 * samples] * 8
    record = await rig.request("GET", "/v1/runs/r1")
    assert (record.steps("outputTokens")["answer"], record.steps("iterations")["answer"]) == (24 * samples, 8)
    assert f'kind="output",workflow="agent"}} {24 * samples}.0' in await rig.metrics()


async def test_a_canary_takes_its_share_and_a_run_stays_on_its_side(rig, sdk):
    rig.apply(agent({"optimize": "Cost"}, rollout={"percent": 30}))
    first = [await backend_of(sdk, "triage", f"r{n}") for n in range(100)]
    assert first == [await backend_of(sdk, "answer", f"r{n}") for n in range(100)]
    assert 20 <= first.count("small") <= 40


@pytest.mark.parametrize("stream", [False, True])
async def test_a_planned_verifier_applies_and_its_answer_is_buffered(rig, sdk, stream):
    vote = a_profile("small", a_row("write", 0.99, verifier="vote"), name="more")
    rig.apply(agent({"optimize": "Quality"}), *rig.fleet(), vote)
    _, reply = await step(sdk, "answer", stream=stream)
    texts = (
        [chunk.choices[0].delta.content async for chunk in reply]
        if stream
        else [reply.choices[0].message.content]
    )
    assert (texts[0], rig.small.received) == ("one two three", 3)


async def test_a_backend_is_left_before_the_first_token_and_never_after(rig, sdk):
    rig.apply(agent({"optimize": "Quality"}))
    rig.large.inject(Fault(kind="status"))
    assert await backend_of(sdk, "answer", stream=True) == "small"
    rig.large.inject(Fault(kind="truncate", after_tokens=1))
    _, stream = await step(sdk, "answer", stream=True)
    with pytest.raises(openai.APIError, match="cut its answer short"):
        assert not [chunk async for chunk in stream]
    assert (rig.large.received, rig.small.received) == (2, 1)


async def test_structured_output_is_checked_and_never_sent_to_a_backend_without_it(rig, sdk):
    rig.apply(agent())
    rig.small.inject(Fault(kind="free_text", count=None))
    with pytest.raises(openai.InternalServerError, match="breaks response_format"):
        await step(sdk, "triage", response_format=JSON)
    unable = a_backend("small", 1, url=rig.urls["small"], capabilities={"structuredOutput": False})
    with_backend(rig, unable)
    assert await backend_of(sdk, "triage", response_format=JSON) == "large"


async def test_a_stream_is_held_to_its_response_format_too(rig, sdk):
    async def streamed():
        _, stream = await step(sdk, "triage", response_format=JSON, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

    rig.apply(agent())
    assert json.loads(await streamed()) == {"a": 1}
    rig.small.inject(Fault(kind="free_text", count=None))
    with pytest.raises(openai.APIError, match="breaks response_format"):
        await streamed()


async def test_failover_passes_over_a_backend_that_lacks_a_capability(rig, sdk):
    with_backend(rig, a_backend("large", 10, url=rig.urls["large"], capabilities={"tools": False}))
    rig.small.inject(Fault(kind="status", status=500, count=None))
    with pytest.raises(openai.InternalServerError):
        await step(sdk, "triage", tools=TOOLS)
    assert (rig.small.received > 0, rig.large.received) == (True, 0)


@pytest.mark.parametrize("code", [500, 400])
async def test_a_stream_that_opens_with_an_error_moves_on_unless_the_request_was_at_fault(rig, sdk, code):
    with_backend(rig, a_backend("small", 1, url=rig.tool_url))
    wire = f'data: {{"error": {{"message": "no", "code": {code}}}}}\n\ndata: [DONE]\n\n'
    rig.tool.script += [web.Response(text=wire, content_type="text/event-stream") for _ in range(3)]
    if code == 400:
        with pytest.raises(openai.BadRequestError):
            await step(sdk, "triage", stream=True)
    else:
        headers, stream = await step(sdk, "triage", stream=True)
        assert (headers["Shunter-Backend"], bool([chunk async for chunk in stream])) == ("large", True)
    assert len(rig.tool.calls) == 1


async def test_a_call_in_shadow_that_names_no_backend_gives_none_its_key(rig, sdk):
    await rig.simulate("large", api_key="the-apps-own-key")
    rig.apply(agent(rollout={"mode": "Shadow"}))
    assert await backend_of(sdk, "triage", model="large") == "large"
    with pytest.raises(openai.AuthenticationError):
        await step(sdk, "triage")


async def test_the_callers_key_goes_only_to_the_backend_that_it_named(rig, sdk):
    await rig.simulate("small", api_key="the-apps-own-key")
    rig.apply(agent())
    assert await backend_of(sdk, "triage", model="small") == "small"
    with pytest.raises(openai.AuthenticationError):
        await step(sdk, "triage", model="large")


async def test_the_router_runs_the_steps_that_have_moved_into_it(rig):
    rig.apply(a_workflow({"name": "triage", "llm": {}}, llm("reply", "<{{ steps.triage.output }}>")))
    assert 'must come in "given"' in (await rig.run()).message
    assert (await rig.run(given={"triage": "t"})).body["outputs"] == {"reply": "<t>"}


async def test_a_stream_that_breaks_its_response_format_is_charged(rig, sdk):
    rig.apply(agent())
    rig.small.inject(Fault(kind="free_text", count=None))
    with pytest.raises(openai.APIError, match="breaks response_format"):
        _ = [
            chunk
            async for chunk in (
                await step(
                    sdk,
                    "triage",
                    "r1",
                    response_format=JSON,
                    stream=True,
                    stream_options={"include_usage": True},
                )
            )[1]
        ]
    assert (await rig.request("GET", "/v1/runs/r1")).body["cost"] > 0


@pytest.mark.parametrize("mode", ["Planned", "Shadow"])
async def test_an_applications_calls_feed_drift(rig, sdk, mode):
    rig.apply(agent(rollout={"mode": mode}))
    await step(sdk, "answer")
    await step(sdk, "answer", tools=TOOLS)
    (tally,) = rig.ports.traffic.tallies.collect()
    assert (tally.backend, tally.skill) == ("large", "write")
    assert tally.output_tokens == (1, 3, 9)


async def test_a_call_with_an_image_goes_only_to_a_backend_that_can_see(rig, sdk):
    rig.urls["large"] = rig.tool_url
    with_backend(rig, a_backend("small", 1, url=rig.urls["small"], capabilities={"vision": False}))
    parts = [{"type": "text", "text": "what?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    rig.tool.script.append(chat_reply("a wagon"))
    assert await backend_of(sdk, "triage") == "small"
    assert await backend_of(sdk, "triage", messages=[{"role": "user", "content": parts}]) == "large"


@pytest.mark.parametrize("limit", ["tools", "length"])
async def test_a_call_that_only_a_sleeping_model_can_take_asks_for_it(rig, sdk, limit):
    await rig.simulate("small", context_tokens=2 if limit == "length" else 1000)
    small = a_backend("small", 1, url=rig.urls["small"], capabilities={"tools": False})
    rig.apply(agent({"maxQualityLoss": 0.5}), rig.fleet()[0], small, *rig.fleet()[2:])
    traffic, clock = rig.ports.traffic, asyncio.get_running_loop().time
    traffic.keep_only(rig.catalog.workflows["agent"].flow_specs.values())
    traffic.absorb(LoadSnapshot(taken_at=0, backends={"large": BackendLoad(down=True)}), clock())
    with pytest.raises(openai.BadRequestError):
        await step(sdk, "triage", **{"tools": TOOLS} if limit == "tools" else {})
    assert traffic.usage(clock())["large"].diverted > 0
