"""Calls that only pass through, driven by the real OpenAI SDK and LangChain."""

import asyncio
import json
from contextlib import nullcontext

import openai
import pytest
from aiohttp import web
from langchain_core.exceptions import ContextOverflowError
from langchain_openai import ChatOpenAI

from shunter.simulation.mock.settings import Fault
from shunter.spec.formats.bundle import Endpoint
from tests.support.factories import a_workflow
from tests.support.files import CAPTURES
from tests.support.waiting import eventually

VLLM = CAPTURES / "vllm"
HI = [{"role": "user", "content": "hello there you"}]


def declare(rig, url, **fields):
    rig.catalog.declare({"mine": Endpoint(url=url, model="org/real", **fields)})


async def dripping(rig, wire, size):
    """A server that sends `wire` as a stream, `size` bytes at a time."""

    async def handle(request):
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await reply.prepare(request)
        for at in range(0, len(wire), size):
            await reply.write(wire[at : at + size])
            await asyncio.sleep(0)
        return reply

    app = web.Application()
    app.router.add_post("/chat/completions", handle)
    app.router.add_post("/responses", handle)
    declare(rig, await rig.serve(app))


def frames(*deltas, end="\n"):
    chunks = [
        {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": c}
        for c in deltas
    ]
    lines = [f": ping{end}{end}data: {json.dumps(chunk, ensure_ascii=False)}{end}{end}" for chunk in chunks]
    return ("".join(lines) + f"data: [DONE]{end}{end}").encode()


async def test_models_lists_workflows_steps_and_backends(rig, sdk):
    rig.apply(a_workflow())
    names = [model.id async for model in sdk.models.list()]
    assert names == ["workflow:support", "workflow:support/topic", "workflow:support/reply", "large", "small"]
    assert (await sdk.models.retrieve("workflow:support/topic")).id == "workflow:support/topic"
    with pytest.raises(openai.NotFoundError, match='did you mean "large'):
        await sdk.chat.completions.create(model="larg", messages=HI)


@pytest.mark.parametrize("model", ["mine", "org/real"])
async def test_unknown_fields_pass_both_ways_and_priority_does_not(rig, sdk, model):
    declare(rig, rig.tool_url)
    answer = json.loads((VLLM / "chat.body").read_text())
    answer["choices"][0]["message"] |= {"reasoning": "because", "novel": [1]}
    rig.tool.script.append(web.json_response(answer))
    image = [
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}],
        }
    ]
    extra = {"novel": {"id": 2**70}, "priority": -9}
    reply = await sdk.chat.completions.create(
        model=model, messages=image, extra_body=extra, extra_headers={"X-Vllm-Priority": "-9"}
    )
    (sent,) = rig.tool.calls
    assert json.loads(sent.body) == {"model": "org/real", "messages": image, "novel": {"id": 2**70}}
    assert ("X-Vllm-Priority" in sent.headers, sent.headers["Authorization"]) == (
        False,
        "Bearer the-apps-own-key",
    )
    assert (reply.choices[0].message.reasoning, reply.choices[0].message.novel) == ("because", [1])


@pytest.mark.parametrize(("end", "size"), [("\n", 1), ("\r\n", 3), ("\n", 10**6)])
async def test_events_survive_any_split_and_parallel_tool_calls_stay_whole(rig, sdk, end, size):
    def call(index, **more):
        return [{"index": 0, "delta": {"tool_calls": [{"index": index} | more]}}]

    wire = frames(
        [],
        [{"index": 0, "delta": {"role": "assistant", "content": "日本語"}}],
        *(
            call(at, id=f"id{at}", type="function", function={"name": "f", "arguments": '{"a":'})
            for at in (0, 1)
        ),
        *(call(at, function={"arguments": f" {at}}}"}) for at in (1, 0)),
        [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}],
        end=end,
    )
    await dripping(rig, wire, size)
    async with sdk.chat.completions.stream(model="mine", messages=HI) as stream:
        message = (await stream.get_final_completion()).choices[0].message
    assert message.content == "日本語"
    assert [(c.id, c.function.arguments) for c in message.tool_calls] == [
        ("id0", '{"a": 0}'),
        ("id1", '{"a": 1}'),
    ]


async def test_a_real_stream_and_an_event_of_two_megabytes_pass_byte_for_byte(rig):
    huge = frames([{"index": 0, "delta": {"content": "x" * 2**21}, "finish_reason": "stop"}]).removeprefix(
        b": ping\n\n"
    )
    for wire in ((VLLM / "tool_strict_stream.body").read_bytes(), huge):
        await dripping(rig, wire, 50_001)
        async with rig.http.post("/v1/chat/completions", json={"model": "mine", "stream": True}) as reply:
            assert await reply.read() == wire


@pytest.mark.parametrize("kind", ["truncate", "abort", "reset", "hang"])
@pytest.mark.usefixtures("idle_clock")
async def test_a_stream_that_breaks_ends_in_an_error_and_never_in_a_stop(rig, sdk, kind):
    rig.catalog.declare({"large": Endpoint(url=rig.urls["large"], model="large", timeouts={"idle": "1s"})})
    rig.large.inject(Fault(kind=kind, after_tokens=1, count=None))
    with pytest.raises(openai.APIError):
        assert not [
            c async for c in await sdk.chat.completions.create(model="large", messages=HI, stream=True)
        ]
    with pytest.raises(openai.APIError):
        assert not [
            c
            async for c in ChatOpenAI(
                model="large", base_url=f"{rig.url}/v1", api_key="x", max_retries=0
            ).astream("a b c")
        ]


async def test_an_empty_finish_reason_does_not_make_a_cut_stream_whole(rig, sdk):
    wire = frames([{"index": 0, "delta": {"content": "a"}, "finish_reason": ""}])
    await dripping(rig, wire.removesuffix(b"data: [DONE]\n\n"), 1000)
    stream = await sdk.chat.completions.create(model="mine", messages=HI, stream=True)
    with pytest.raises(openai.APIError, match="cut its answer short"):
        assert not [chunk async for chunk in stream]


@pytest.mark.parametrize("both_end", [True, False])
async def test_a_stream_with_no_done_is_whole_only_if_every_choice_ends(rig, sdk, both_end):
    first = [{"index": 0, "delta": {}, "finish_reason": "stop"}]
    second = [{"index": 1, "delta": {"content": "a"}, "finish_reason": "stop" if both_end else None}]
    await dripping(rig, frames(first, second).removesuffix(b"data: [DONE]\n\n"), 1000)
    stream = await sdk.chat.completions.create(model="mine", messages=HI, n=2, stream=True)
    with nullcontext() if both_end else pytest.raises(openai.APIError, match="cut its answer short"):
        assert len([chunk async for chunk in stream]) == 2


async def test_a_servers_error_frame_reaches_the_caller_and_counts_as_a_failure(rig, sdk):
    said = frames([{"index": 0, "delta": {"content": "a"}}]).removesuffix(b"data: [DONE]\n\n")
    await dripping(rig, said + b'data: {"error": {"message": "engine died"}}\n\ndata: [DONE]\n\n', 7)
    with pytest.raises(openai.APIError, match=r"engine died"):
        assert not [
            c async for c in await sdk.chat.completions.create(model="mine", messages=HI, stream=True)
        ]
    assert 'mode="passthrough",status="failed"' in await rig.metrics()


async def test_a_chunk_whose_error_is_null_is_no_failure(rig, sdk):
    wire = frames([{"index": 0, "delta": {}, "finish_reason": "stop"}])
    await dripping(rig, wire.replace(b'{"id"', b'{"error": null, "id"'), 1000)
    stream = await sdk.chat.completions.create(model="mine", messages=HI, stream=True)
    assert [chunk.choices[0].finish_reason async for chunk in stream] == ["stop"]


async def test_an_error_keeps_its_fields_and_the_headers_that_clients_obey(rig, sdk):
    declare(rig, rig.tool_url)
    headers = {"X-Should-Retry": "false", "X-Request-Id": "r1", "Set-Cookie": "a=b"}
    body = {"error": {"message": "no", "param": "n"}}
    rig.tool.script.append(web.json_response(body, status=500, headers=headers))
    with pytest.raises(openai.InternalServerError) as caught:
        await sdk.with_options(max_retries=2).chat.completions.create(model="mine", messages=HI)
    assert (caught.value.param, caught.value.request_id, len(rig.tool.calls)) == ("n", "r1", 1)
    assert "Set-Cookie" not in caught.value.response.headers


async def test_a_stream_of_responses_is_counted_if_it_ends_and_raises_if_it_is_cut(rig, sdk):
    async def kinds(*events):
        await dripping(rig, "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode(), 50_000)
        return [
            event.type async for event in await sdk.responses.create(model="mine", input="x", stream=True)
        ]

    delta = {"type": "response.output_text.delta", "delta": "a"}
    whole = {"instructions": "x" * 100_000, "usage": {"input_tokens": 7, "output_tokens": 2}}
    assert (await kinds(delta, {"type": "response.completed", "response": whole}))[-1] == "response.completed"
    assert 'backend="mine",kind="input",workflow=""} 7.0' in await rig.metrics()
    with pytest.raises(openai.APIError, match="cut its answer short"):
        await kinds(delta)


@pytest.mark.parametrize(("stream", "after_tokens"), [(False, None), (True, None), (True, 1)])
async def test_the_server_stops_when_the_caller_leaves_in_any_phase(rig, sdk, stream, after_tokens):
    rig.apply(a_workflow())
    rig.large.inject(Fault(kind="hang", after_tokens=after_tokens))

    async def ask():
        reply = await sdk.chat.completions.create(model="large", messages=HI, stream=stream)
        async with reply:
            return [chunk async for chunk in reply]

    asking = asyncio.create_task(ask())
    await eventually(lambda: rig.large.running)
    asking.cancel()
    await eventually(lambda: rig.large.cancelled)
    assert 'mode="passthrough",status="cancelled"' in await rig.metrics()


async def test_a_context_overflow_is_one_that_langchain_recognises(rig):
    short = await rig.simulate("large", context_tokens=10)
    rig.apply(a_workflow())
    with pytest.raises(ContextOverflowError):
        await ChatOpenAI(model="large", base_url=f"{rig.url}/v1", api_key="x").ainvoke("word " * 100)
    assert short.received == 1


async def test_a_servers_own_error_keeps_its_status_and_words(rig, sdk):
    rig.apply(a_workflow())
    rig.large.inject(Fault(kind="status", status=429, retry_after=7))
    with pytest.raises(openai.RateLimitError) as caught:
        await sdk.chat.completions.create(model="large", messages=HI)
    assert (caught.value.response.headers["Retry-After"], caught.value.body["code"]) == ("7", 429)


@pytest.mark.usefixtures("idle_clock")
async def test_five_hundred_streams_all_reach_the_backend_at_once(rig):
    sim = await rig.simulate("large", concurrency=500, first_token_seconds=3600)
    rig.catalog.declare({"large": Endpoint(url=rig.urls["large"], model="large", concurrency_per_replica=32)})
    body = {"model": "large", "messages": HI, "stream": True}
    calls = [asyncio.create_task(rig.request("POST", "/v1/chat/completions", json=body)) for _ in range(500)]
    assert await eventually(lambda: sim.running == 500)
    for call in calls:
        call.cancel()


async def test_other_routes_pass_or_are_refused_clearly(rig, sdk):
    declare(rig, rig.tool_url)
    rig.tool.script.append(web.json_response({"data": [{"embedding": [0.5], "index": 0}]}))
    assert (await sdk.embeddings.create(model="mine", input="x")).data[0].embedding == [0.5]
    assert rig.tool.calls[0].target == "/embeddings"
    with pytest.raises(openai.NotFoundError, match="no route POST /v1/images/generations"):
        await sdk.images.generate(model="mine", prompt="x")
