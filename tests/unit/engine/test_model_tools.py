"""What a model's tool is sent, and what the model is sent back."""

import json

from tests.parity.servers import Says, Server
from tests.support.factories import a_backend, a_workflow, llm

PARAMETERS = {
    "type": "object",
    "properties": {
        "q": {"type": "string"},
        "limit": {"type": "integer", "default": 5},
        "page": {"type": "integer"},
    },
}


async def converse(rig, http, beside=None, **extra):
    call = {"id": "a", "function": {"name": "find", "arguments": '{"q": "nut"}'}, **extra}
    model = Server(Says((), fields={"tool_calls": [call], **(beside or {})}), Says(), streamed=True)
    tools = [{"name": "find", "parameters": PARAMETERS, "http": http | {"url": rig.tool_url + http["url"]}}]
    workflow = a_workflow(llm("a", using={"tools": ["find"]}), backends=["large"], tools=tools)
    rig.apply(workflow, a_backend(url=await rig.serve(model.app()) + "/v1"))
    assert (await rig.run()).body["outputs"] == {"a": "yes"}
    return model.requests[-1]["messages"]


async def test_an_argument_that_is_left_out_takes_its_default_or_is_not_sent(rig):
    fields = {name: f"{{{{ arguments.{name} }}}}" for name in ("page", "q", "limit")}
    query = "&".join(f"{name}={value}" for name, value in fields.items())
    await converse(rig, {"url": f"/find?{query}", "method": "POST", "body": fields, "headers": fields})
    (call,) = rig.tool.calls
    assert call.target == "/find?q=nut&limit=5"
    assert json.loads(call.body) == {"q": "nut", "limit": 5}
    assert "page" not in call.headers


async def test_reasoning_and_signatures_go_back_in_the_next_turn(rig):
    _, said, _ = await converse(
        rig, {"url": "/find"}, {"reasoning_content": "Look."}, extra_content={"seal": "x"}
    )
    assert said["reasoning_content"] == "Look."
    assert said["tool_calls"][0]["extra_content"] == {"seal": "x"}
