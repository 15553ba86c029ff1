"""The refund workflow, and the model and tools that it calls. They count each call as it arrives."""

from typing import Any

import orjson
from aiohttp import web

from benchmarks.durable.trials import Trial
from benchmarks.overhead.backend import END, SSE
from benchmarks.overhead.contestants import resource
from benchmarks.overhead.shape import CHAT_PATH, MODEL

_USE = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "note", "arguments": "{}"}}
_CHOICE = {"index": 0, "delta": {"role": "assistant", "tool_calls": [_USE]}, "finish_reason": "tool_calls"}
_USES_TOOL = b"data: %b\n\ndata: [DONE]\n\n" % orjson.dumps({"choices": [_CHOICE]})


def refund_resources(url: str) -> list[dict[str, Any]]:
    def call(method: str, name: str, **more: Any) -> dict[str, Any]:
        return {"method": method, "url": f"{url}/tools/{{{{ inputs.order }}}}/{name}", **more}

    steps = [
        {"name": "assess", "llm": {"prompt": "{{ inputs.order }} assess"}},
        {
            "name": "reserve",
            "after": ["assess"],
            "forEach": {"items": "[0, 1]", "concurrency": 1},
            "http": call("POST", "reserve/{{ item }}"),
        },
        {
            "name": "poll",
            "after": ["reserve"],
            "repeat": {"until": "output.name == 'poll/1'"},
            "http": call("GET", "poll/{{ index }}"),
        },
        {
            "name": "agent",
            "after": ["poll"],
            "llm": {"prompt": "{{ inputs.order }} agent", "tools": ["note"]},
        },
        {"name": "review", "after": ["agent"], "approval": {"prompt": "Refund it?", "value": 50}},
        {
            "name": "pay",
            "when": "steps.review.output.approved",
            "http": call("POST", "pay", body={"amount": "{{ steps.review.output.value }}"}),
        },
    ]
    return [
        resource("ModelBackend", "model", url=f"{url}/v1", model=MODEL, concurrencyPerReplica=256),
        resource(
            "AgentWorkflow",
            "refund",
            durable=True,
            backends=["model"],
            tools=[{"name": "note", "description": "Adds a note.", "http": call("POST", "note")}],
            steps=steps,
            outputs=[{"name": "paid", "value": "steps.pay.output.amount"}],
        ),
    ]


def world(trials: dict[str, Trial]) -> web.Application:
    """`trials` are by order."""

    async def chat(request: web.Request) -> web.Response:
        body = await request.json()
        order, step = body["messages"][0]["content"].split()
        turn = len(body["messages"]) // 2
        trials[order].reads[f"{step}/{turn}"] += 1
        await trials[order].reach("call", "model")
        return web.Response(body=_USES_TOOL if body.get("tools") and not turn else END, headers=SSE)

    async def tool(request: web.Request) -> web.Response:
        trial, name = trials[request.match_info["order"]], request.match_info["name"]
        is_write = request.method == "POST"
        (trial.writes if is_write else trial.reads)[name] += 1
        sent = orjson.loads(await request.read() or b"{}")
        await trial.reach("call", "write" if is_write else "read")
        return web.json_response({"name": name} | sent)

    app = web.Application()
    app.add_routes([web.post(CHAT_PATH, chat), web.route("*", "/tools/{order}/{name:.+}", tool)])
    return app
