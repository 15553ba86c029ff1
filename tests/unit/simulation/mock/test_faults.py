import asyncio
import json

import aiohttp
import pytest

from shunter.simulation.mock.settings import Fault
from tests.support.simulator import CHAT, a_chat, ask, choice, frames, streamed_text, until


async def test_faults_are_used_up_in_order(serve):
    simulator, client = await serve()
    simulator.inject(Fault(kind="status", status=429, retry_after=7, count=2))
    simulator.inject(Fault(kind="status", status=500))
    responses = [await ask(client) for _ in range(4)]
    assert [response.status for response in responses] == [429, 429, 500, 200]
    assert [response.headers.get("Retry-After") for response in responses] == ["7", "7", None, None]


async def test_the_control_route_sets_a_fault_until_it_is_cleared(serve):
    _, client = await serve()
    assert (await client.post("/simulator/faults", json={"kind": "melt"})).status == 400
    await client.post("/simulator/faults", json={"kind": "status", "count": None})
    assert [(await ask(client)).status for _ in range(3)] == [503] * 3
    state = await (await client.delete("/simulator/faults")).json()
    assert state == {"received": 3, "running": 0, "waiting": 0, "cancelled": 0, "faults": []}
    assert (await ask(client)).status == 200


async def test_a_hung_server_looks_healthy_and_goes_on_when_cleared(serve):
    simulator, client = await serve()
    simulator.inject(Fault(kind="hang"))
    call = asyncio.create_task(ask(client))
    await until(lambda: simulator.running == 1)
    assert (await client.get("/health")).status == 200
    assert not call.done()
    simulator.clear_faults()
    assert (await call).status == 200


async def test_a_stream_can_hang_part_of_the_way_through(serve):
    simulator, client = await serve(lambda _: "one two three")
    simulator.inject(Fault(kind="hang", after_tokens=2))
    response = await client.post(CHAT, json=a_chat(stream=True))
    before = b"".join([await response.content.readuntil(b"\n\n") for _ in range(3)])
    assert (streamed_text(frames(before.decode())), simulator.running) == ("one two", 1)
    simulator.clear_faults()
    assert streamed_text(frames((await response.content.read()).decode())) == " three"


@pytest.mark.parametrize(
    ("kind", "stream", "error"),
    [
        ("reset", False, aiohttp.ClientOSError),
        ("reset", True, aiohttp.ClientError),
        ("truncate", False, aiohttp.ClientPayloadError),
    ],
)
async def test_a_broken_connection_fails_that_call_alone(serve, caplog, kind, stream, error):
    simulator, client = await serve()
    simulator.inject(Fault(kind=kind))
    with pytest.raises(error):
        await ask(client, stream=stream)
    assert (await ask(client)).status == 200
    assert (simulator.running, simulator.cancelled, caplog.records) == (0, 0, [])


async def test_a_truncated_stream_has_no_ending(serve):
    simulator, client = await serve(lambda _: "one two three four")
    simulator.inject(Fault(kind="truncate"))
    chunks = frames(await (await ask(client, stream=True)).text())
    assert streamed_text(chunks) == "one two"
    assert chunks[-1]["choices"][0]["finish_reason"] is None


async def test_an_aborted_reply_is_a_200_with_half_of_the_text(serve):
    simulator, client = await serve(lambda _: "one two three four")
    simulator.inject(Fault(kind="abort", count=2))
    plain = await choice(client)
    assert (plain["message"]["content"], plain["finish_reason"]) == ("one two", "abort")
    *_, last, done = frames(await (await ask(client, stream=True)).text())
    assert (last["choices"][0]["finish_reason"], done) == ("abort", "[DONE]")


async def test_free_text_comes_in_place_of_json(serve):
    simulator, client = await serve()
    simulator.inject(Fault(kind="free_text"))
    first, second = [await choice(client, response_format={"type": "json_object"}) for _ in range(2)]
    with pytest.raises(json.JSONDecodeError):
        json.loads(first["message"]["content"])
    assert json.loads(second["message"]["content"]) == {"answer": "simulated"}


@pytest.mark.parametrize(("stream", "parse"), [(False, json.loads), (True, frames)])
async def test_a_malformed_reply_is_a_200_that_does_not_parse(serve, stream, parse):
    simulator, client = await serve()
    simulator.inject(Fault(kind="malformed"))
    response = await ask(client, stream=stream)
    assert response.status == 200
    with pytest.raises(json.JSONDecodeError):
        parse(await response.text())
