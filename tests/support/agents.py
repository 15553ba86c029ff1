"""An application that calls a router in each API's own shape, and names no workflow."""

import json

from shunter.simulation.mock.answers import Call
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.trajectory import Trajectory

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}


def a_request(api, said="Where is order 7?", *, result=None, arguments='{"order": "7"}', about="Finds it."):
    """It offers the tool `lookup`. With a `result`, that tool has been called."""
    tool, turns = {"name": "lookup", "description": about}, [{"role": "user", "content": said}]
    use = {"name": "lookup", "arguments": arguments}
    if api == "chat":
        more = [
            {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": use}]},
            {"role": "tool", "tool_call_id": "c1", "content": result},
        ]
        body = {"tools": [{"type": "function", "function": tool | {"parameters": SCHEMA}}]}
    elif api == "responses":
        more = [
            {"type": "function_call", "call_id": "c1", **use},
            {"type": "function_call_output", "call_id": "c1", "output": result},
        ]
        body = {"tools": [{"type": "function", "parameters": SCHEMA, **tool}]}
    else:
        block = {"type": "tool_use", "id": "c1", "name": "lookup", "input": json.loads(arguments)}
        more = [
            {"role": "assistant", "content": [block]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": result}]},
        ]
        body = {"tools": [tool | {"input_schema": SCHEMA}], "max_tokens": 100}
    turns += more if result else []
    return body | {"model": "small", "input" if api == "responses" else "messages": turns}


def traced(number):
    return {"traceparent": f"00-{number:032x}-{1:016x}-01"}


def declare(rig, **prices):
    rig.catalog.declare(
        {
            name: Endpoint(url=url, model=name, cost={"inputPerMillionTokens": prices.get(name, 1)})
            for name, url in rig.urls.items()
        }
    )


async def ask(rig, api, body, headers=None):
    """Returns the id of the run, if the call was recorded."""
    async with rig.http.post(PATHS[api], json=body, headers=headers) as reply:
        await reply.read()
        return reply.headers.get("Shunter-Run")


async def tool_loop(rig, api, headers=None, **more):
    await ask(rig, api, a_request(api) | more, headers)
    return await ask(rig, api, a_request(api, result="In Oslo.") | more, headers)


def looks_up(order="7"):
    """What a backend that calls `lookup` answers, for a rig's `answers`."""
    return {"Where is order 7?": Call("lookup", {"order": order})}


async def stored(rig, run):
    return Trajectory.model_validate((await rig.request("GET", f"/v1/runs/{run}")).body)
