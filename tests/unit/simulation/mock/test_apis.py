"""The Responses and Messages routes, read as the router reads them."""

import json

import pytest

from shunter.models.protocols.base import ErrorInReply
from shunter.models.protocols.messages import MESSAGES
from shunter.models.protocols.responses import RESPONSES
from shunter.models.sse import SseParser
from shunter.simulation.mock.answers import Call
from shunter.simulation.mock.settings import Fault
from shunter.spec.errors import RunError

SCHEMA = {"type": "object", "properties": {"topic": {"const": "billing"}}, "required": ["topic"]}
FORMAT = {"type": "json_schema", "name": "label", "schema": SCHEMA}
HELLO = {RESPONSES: {"input": "Hello"}, MESSAGES: {"messages": [{"role": "user", "content": "Hello"}]}}
STRUCTURED = {RESPONSES: {"text": {"format": FORMAT}}, MESSAGES: {"output_config": {"format": FORMAT}}}
FORCED = {
    RESPONSES: {"tools": [{"name": "label", "parameters": SCHEMA}], "tool_choice": "required"},
    MESSAGES: {"tools": [{"name": "label", "input_schema": SCHEMA}], "tool_choice": {"type": "any"}},
}


@pytest.fixture(params=[RESPONSES, MESSAGES], ids=lambda api: api.name)
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, api):
    async def read(client, **more):
        reader = api.reader("simulator", {})
        response = await client.post(f"/v1{api.path}", json=HELLO[api] | {"stream": request.param} | more)
        body = await response.read()
        for data in SseParser().feed(body) if request.param else [body]:
            reader.feed(data, whole=not request.param)
        if fault := reader.finish().fault:
            raise fault
        return reader.reply

    return read


async def test_text_comes_with_its_usage(serve, ask):
    _, client = await serve(lambda chat: chat["messages"][-1]["content"] + " to you")
    reply = await ask(client)
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("Hello to you", 5, 3)


async def test_a_responder_can_call_a_tool(serve, ask):
    _, client = await serve(lambda _: Call("find", {"order": 7}))
    [use] = (await ask(client)).tool_uses
    assert (use.name, json.loads(use.arguments)) == ("find", {"order": 7})


async def test_a_forced_tool_gets_arguments_that_fit(serve, api, ask):
    _, client = await serve()
    [use] = (await ask(client, **FORCED[api])).tool_uses
    assert json.loads(use.arguments) == {"topic": "billing"}


async def test_structured_output_fits_its_schema(serve, api, ask):
    _, client = await serve()
    assert json.loads((await ask(client, **STRUCTURED[api])).text) == {"topic": "billing"}


async def test_the_token_limit_cuts_a_reply(serve, api, ask):
    _, client = await serve()
    assert (await ask(client, **{api.limit_field: 2})).truncated


@pytest.mark.parametrize("kind", ["abort", "malformed"])
async def test_a_fault_spoils_the_reply(serve, ask, kind):
    simulator, client = await serve()
    simulator.inject(Fault(kind=kind))
    with pytest.raises((RunError, ErrorInReply)):
        await ask(client)


async def test_a_response_goes_on_from_the_previous_one_without_its_instructions(serve):
    _, client = await serve(lambda chat: "/".join(message["content"] for message in chat["messages"]))
    first = await (await client.post("/v1/responses", json={"instructions": "old", "input": "a"})).json()
    body = {"instructions": "new", "input": "b", "previous_response_id": first["id"]}
    second = await (await client.post("/v1/responses", json=body)).json()
    assert second["output"][0]["content"][0]["text"] == "new/a/old/a/b"


async def test_a_response_that_was_not_stored_is_not_found(serve):
    _, client = await serve()
    first = await (await client.post("/v1/responses", json={"input": "a", "store": False})).json()
    second = await client.post("/v1/responses", json={"input": "b", "previous_response_id": first["id"]})
    assert second.status == 404


async def test_a_refused_message_has_anthropics_shape(serve):
    _, client = await serve()
    response = await client.post("/v1/messages", json=HELLO[MESSAGES] | {"model": "other"})
    assert (await response.json())["error"]["type"] == "not_found_error"


async def test_tokens_are_counted_even_beyond_the_context(serve):
    _, client = await serve(context_tokens=2)
    response = await client.post("/v1/messages/count_tokens", json=HELLO[MESSAGES])
    assert await response.json() == {"input_tokens": 5}
