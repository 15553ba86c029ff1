"""The simulator against what real vLLM sent."""

import json
from itertools import groupby

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.files import CAPTURES
from tests.support.simulator import CHAT, a_chat, frames

VLLM = CAPTURES / "vllm"
AS_CAPTURED = {"model": "smol-360M", "context_tokens": 2048}
FIXED_VALUES = ("object", "model", "role", "finish_reason", "type", "index", "name", "code", "param")


def captured(name):
    return (VLLM / name).read_text()


def request(name):
    return json.loads(captured(f"{name}.request.json"))


def shape(value, key=None):
    if isinstance(value, dict):
        return {key: shape(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [shape(item) for item in value]
    return value if key in FIXED_VALUES or value == "[DONE]" else type(value).__name__


def series(exposition):
    return {
        family.name: (family.type, {(one.name, *sorted(one.labels.items())) for one in family.samples})
        for family in text_string_to_metric_families(exposition)
        if family.name.startswith("vllm:")
    }


@pytest.mark.parametrize("name", ["chat", "json_schema", "tool_required"])
async def test_a_plain_reply_has_the_shape_of_the_real_one(serve, name):
    _, client = await serve(**AS_CAPTURED)
    response = await client.post(CHAT, json=request(name))
    assert response.headers["Content-Type"] == "application/json"
    assert shape(await response.json()) == shape(json.loads(captured(f"{name}.body")))


@pytest.mark.parametrize("name", ["chat_stream_usage", "tool_named_stream", "tool_strict_stream"])
async def test_a_stream_has_the_frames_of_the_real_one(serve, name):
    _, client = await serve(**AS_CAPTURED)
    response = await client.post(CHAT, json=request(name))
    assert response.headers["Content-Type"] == "text/event-stream; charset=utf-8"
    ours, real = (
        [kind for kind, _ in groupby(shape(frames(stream)))]
        for stream in (await response.text(), captured(f"{name}.body"))
    )
    assert ours == real


async def test_structured_output_and_streamed_tool_arguments_meet_their_schemas(serve):
    _, client = await serve(**AS_CAPTURED)
    body = request("json_schema")
    reply = await (await client.post(CHAT, json=body)).json()
    value = json.loads(reply["choices"][0]["message"]["content"])
    jsonschema.validate(value, body["response_format"]["json_schema"]["schema"])

    body = request("tool_strict_stream")
    chunks = frames(await (await client.post(CHAT, json=body)).text())[2:-2]
    pieces = [chunk["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] for chunk in chunks]
    jsonschema.validate(json.loads("".join(pieces)), body["tools"][0]["function"]["parameters"])


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("error_unknown_model", request("error_unknown_model")),
        ("error_too_long", a_chat("word" * 2045, model="smol-360M")),
    ],
)
async def test_an_error_is_the_real_one_byte_for_byte(serve, name, body):
    _, client = await serve(**AS_CAPTURED)
    response = await client.post(CHAT, json=body)
    assert await response.text() == captured(f"{name}.body")
    assert response.status == (await response.json())["error"]["code"]


async def test_the_model_list_has_the_real_shape_and_says_that_it_is_simulated(serve):
    _, client = await serve(**AS_CAPTURED)
    models = await (await client.get("/v1/models")).json()
    assert shape(models) == shape(json.loads(captured("models.body")))
    card = models["data"][0]
    assert (card["id"], card["max_model_len"], card["owned_by"]) == ("smol-360M", 2048, "shunter-simulator")


async def test_every_series_has_the_real_name_type_labels_and_buckets(serve):
    _, client = await serve(**AS_CAPTURED)
    ours, real = series(await (await client.get("/metrics")).text()), series(captured("metrics_load.body"))
    assert ours == {name: real[name] for name in ours}
    assert ours.keys() >= {
        "vllm:num_requests_running",
        "vllm:num_requests_waiting",
        "vllm:kv_cache_usage_perc",
        "vllm:prompt_tokens",
        "vllm:generation_tokens",
        "vllm:request_success",
        "vllm:time_to_first_token_seconds",
        "vllm:inter_token_latency_seconds",
        "vllm:request_queue_time_seconds",
        "vllm:e2e_request_latency_seconds",
    }


CURRENT = {"vllm:kv_cache_usage_perc", "vllm:inter_token_latency_seconds"}
OLD = {"vllm:gpu_cache_usage_perc", "vllm:time_per_output_token_seconds"}


@pytest.mark.parametrize(("names", "present"), [("current", CURRENT), ("old", OLD), ("both", CURRENT | OLD)])
async def test_renamed_series_appear_under_the_names_asked_for(serve, names, present):
    _, client = await serve(metric_names=names)
    assert series(await (await client.get("/metrics")).text()).keys() & (CURRENT | OLD) == present
