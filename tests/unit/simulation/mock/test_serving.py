import asyncio
import json

import pytest

from shunter.simulation.mock.settings import Fault
from tests.support.simulator import CHAT, a_chat, ask, choice, frames, readings, streamed_text, until


@pytest.mark.parametrize("text", ["", "  two\n\nlines, 日本語 and 😀 ", "x" * 100])
async def test_the_responder_s_text_arrives_whole_plain_or_streamed(serve, text):
    _, client = await serve(lambda body: body["messages"][-1]["content"])
    assert (await choice(client, text))["message"]["content"] == text
    assert streamed_text(frames(await (await ask(client, text, stream=True)).text())) == text


async def test_the_default_reply_says_that_it_is_simulated(serve):
    simulator, client = await serve(lambda _: None)
    assert (await choice(client))["message"]["content"] == "This is a simulated reply from simulated."
    assert (simulator.received, list(simulator.requests)) == (1, [a_chat()])


async def test_tokens_are_limited_reported_and_counted(serve):
    _, client = await serve(reply_tokens=50)
    whole, cut = [await (await ask(client, max_tokens=limit)).json() for limit in (50, 3)]
    assert [reply["choices"][0]["finish_reason"] for reply in (whole, cut)] == ["stop", "length"]
    assert [reply["usage"]["completion_tokens"] for reply in (whole, cut)] == [50, 3]
    metrics = await readings(client)
    assert metrics["vllm:generation_tokens_total"] == 53
    assert metrics["vllm:prompt_tokens_total"] == 2 * whole["usage"]["prompt_tokens"]
    assert metrics["vllm:request_success_total"] == metrics["vllm:time_to_first_token_seconds_count"] == 2


async def test_a_reply_is_never_faster_than_the_speed_set(serve):
    _, client = await serve(first_token_seconds=0.05, tokens_per_second=100, reply_tokens=6)
    await ask(client)
    metrics = await readings(client)
    assert metrics["vllm:time_to_first_token_seconds_sum"] >= 0.049
    assert metrics["vllm:e2e_request_latency_seconds_sum"] >= 0.099


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "[]",
        json.dumps({"model": "simulated"}),
        json.dumps(a_chat(messages=[])),
        json.dumps(a_chat(max_tokens=0)),
        json.dumps(a_chat(max_tokens=32768)),
        json.dumps(a_chat(tool_choice="required")),
        json.dumps(a_chat(stream_options={"include_usage": True})),
        json.dumps(a_chat(response_format={"type": "json_schema"})),
        json.dumps(
            a_chat(
                response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": 1}}}
            )
        ),
    ],
)
async def test_a_bad_request_gets_a_400(serve, body):
    _, client = await serve()
    response = await client.post(CHAT, data=body)
    assert (response.status, (await response.json())["error"]["type"]) == (400, "BadRequestError")


async def test_an_api_key_guards_all_but_health_and_metrics(serve):
    _, client = await serve(api_key="key")
    response = await client.post(CHAT, json=a_chat(), headers={"Authorization": "Bearer other"})
    assert (response.status, await response.json()) == (401, {"error": "Unauthorized"})
    paths = ("/v1/models", "/simulator", "/health", "/metrics")
    assert [(await client.get(path)).status for path in paths] == [401, 401, 200, 200]
    assert (await client.post(CHAT, json=a_chat(), headers={"Authorization": "Bearer key"})).status == 200


async def test_requests_beyond_the_slots_queue_until_the_queue_is_full(serve):
    simulator, client = await serve(concurrency=1, max_queue=2)
    calls = []
    for count in (1, 2, 3):
        simulator.inject(Fault(kind="hang"))
        calls.append(asyncio.create_task(ask(client)))
        await until(lambda count=count: simulator.running + simulator.waiting == count)
    assert (await ask(client)).status == 503
    metrics = await readings(client)
    assert (metrics["vllm:num_requests_running"], metrics["vllm:num_requests_waiting"]) == (1, 2)
    assert metrics["vllm:kv_cache_usage_perc"] == 1

    calls[2].cancel()
    await until(lambda: simulator.cancelled == 1)
    assert (simulator.running, simulator.waiting) == (1, 1)
    simulator.clear_faults()
    assert [(await call).status for call in calls[:2]] == [200, 200]


async def test_queued_requests_finish_in_the_order_that_they_came(serve):
    simulator, client = await serve(concurrency=1, first_token_seconds=0.01)
    simulator.inject(Fault(kind="hang"))
    finished, calls = [], []
    for number in range(5):
        calls.append(asyncio.create_task(ask(client)))
        calls[-1].add_done_callback(lambda _, number=number: finished.append(number))
        await until(lambda: simulator.running + simulator.waiting == len(calls))
    simulator.clear_faults()
    await asyncio.gather(*calls)
    assert finished == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("stream", [False, True])
async def test_generation_stops_when_the_client_leaves(serve, stream):
    simulator, client = await serve(tokens_per_second=100, reply_tokens=30_000)
    call = asyncio.create_task(ask(client, stream=stream))
    await until(lambda: simulator.running == 1)
    call.cancel()
    await until(lambda: simulator.cancelled == 1)
    assert (simulator.running, (await readings(client))["vllm:request_success_total"]) == (0, 0)
