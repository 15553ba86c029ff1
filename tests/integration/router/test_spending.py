"""What a run really spends. Every call of the scripted server costs 0.001."""

import asyncio

import pytest
from aiohttp import web

from tests.parity.servers import Says, Server
from tests.support.factories import a_backend, a_workflow, llm

HI = [{"role": "user", "content": "hi"}]
USAGE = {"prompt_tokens": 900, "completion_tokens": 100}
USE = {"index": 0, "id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
LIMIT = {"spendLimit": 0.0025}


async def serve(rig, step, says=None, streamed=False, **spec):
    server = Server(says or Says(usage=USAGE), streamed=streamed)
    cost = {"inputPerMillionTokens": 1, "outputPerMillionTokens": 1}
    backend = a_backend("only", url=await rig.serve(server.app()) + "/v1", cost=cost)
    rig.apply(a_workflow(step, backends=["only"], **spec), backend)
    return server


async def an_application(rig, **spec):
    return await serve(rig, {"name": "a", "llm": {}}, outputs={"none": "1"}, **spec)


async def calls(rig, count, path="chat/completions", run="r", **headers):
    body = {"model": "workflow:support/a", "input" if path == "responses" else "messages": HI}
    sent = {"json": body, "headers": {"Shunter-Run": run} | headers}
    return [await rig.request("POST", f"/v1/{path}", **sent) for _ in range(count)]


async def a_tool_loop(rig, objective):
    tool = {"name": "look", "http": {"url": f"{rig.tool_url}/look"}}
    says = Says((), "tool_calls", {"tool_calls": [USE]}, USAGE)
    return await serve(rig, llm("a", using={"tools": ["look"]}), says, tools=[tool], objective=objective)


@pytest.mark.parametrize(
    ("objective", "asked", "made"),
    [(LIMIT, {}, 3), ({}, LIMIT, 3), (LIMIT, {"spendLimit": 0.0005}, 1), (LIMIT, {"spendLimit": 9}, 3)],
    ids=["the workflow's", "the request's", "lowered", "never raised"],
)
async def test_a_tool_loop_starts_no_call_once_the_limit_is_reached(rig, objective, asked, made):
    server = await a_tool_loop(rig, objective)
    reply = await rig.run(**asked)
    assert (reply.status, reply.code) == (402, "spend_limit_reached")
    assert len(server.requests) == made
    assert reply.body["cost"] == pytest.approx(made / 1000)


@pytest.mark.parametrize("path", ["chat/completions", "responses"])
async def test_an_applications_calls_of_one_run_share_the_limit(rig, path):
    await an_application(rig, objective=LIMIT)
    assert [reply.status for reply in await calls(rig, 5, path)] == [200, 200, 200, 402, 402]
    assert (await calls(rig, 1, path, run="another"))[0].status == 200


async def test_a_header_lowers_the_limit_and_the_error_has_the_apis_shape(rig):
    await an_application(rig, objective=LIMIT)
    _, refused = await calls(rig, 2, "messages", **{"Shunter-Spend-Limit": "0.0001"})
    assert (refused.body["type"], refused.body["error"]["type"]) == ("error", "billing_error")


@pytest.mark.parametrize("limit", ["a lot", "-1", "nan", ""])
async def test_a_limit_that_is_no_amount_is_refused_before_any_call(rig, limit):
    server = await an_application(rig)
    (reply,) = await calls(rig, 1, **{"Shunter-Spend-Limit": limit})
    assert (reply.status, server.requests) == (400, [])
    assert "Shunter-Spend-Limit" in reply.message


async def test_shadow_stops_nothing_and_reports_the_run_that_the_limit_would_have_stopped(rig):
    await an_application(rig, objective=LIMIT, rollout={"mode": "Shadow"})
    replies = await calls(rig, 5)
    assert {reply.status for reply in replies} == {200}
    assert [reply.headers.get("Shunter-Would-Stop") for reply in replies[2:4]] == [
        None,
        "spend_limit_reached",
    ]
    assert (await rig.request("GET", "/v1/runs/r")).body["wouldStop"] == "spend_limit_reached"
    assert (
        'shunter_shadow_stops_total{code="spend_limit_reached",workflow="support"} 1.0' in await rig.metrics()
    )


@pytest.mark.usefixtures("idle_clock")
async def test_shadow_reports_the_run_that_the_deadline_would_have_stopped(rig):
    await an_application(rig, objective={"deadline": "100ms"}, rollout={"mode": "Shadow"})
    await calls(rig, 1)
    await asyncio.sleep(0.11)
    (late,) = await calls(rig, 1)
    assert (late.status, late.headers["Shunter-Would-Stop"]) == (200, "deadline_exceeded")


@pytest.mark.parametrize("model", ["only", "workflow:support/a"])
@pytest.mark.parametrize("asks", [False, True])
async def test_a_stream_is_charged_and_only_a_caller_that_asked_gets_the_usage(rig, sdk, model, asks):
    server = await an_application(rig, streamed=True)
    options = {"stream_options": {"include_usage": True}} if asks else {}
    stream = await sdk.chat.completions.create(model=model, messages=HI, stream=True, **options)
    assert [chunk.usage.prompt_tokens async for chunk in stream if not chunk.choices] == [900] * asks
    assert server.requests[0]["stream_options"] == {"include_usage": True}
    (charged,) = [
        line for line in (await rig.metrics()).splitlines() if line.startswith("shunter_cost_total")
    ]
    assert float(charged.split()[-1]) == pytest.approx(0.001)


@pytest.mark.parametrize(("header", "field"), [("0", 9), ("0", None), ("9", 0)])
async def test_the_lower_of_a_workflow_calls_two_limits_holds(rig, header, field):
    await serve(rig, llm("a"))
    body = {"model": "workflow:support", "messages": HI, "shunter": {"spendLimit": field}}
    reply = await rig.request(
        "POST", "/v1/chat/completions", json=body, headers={"Shunter-Spend-Limit": header}
    )
    assert reply.status == 402
    assert "Shunter-Run" in reply.headers


@pytest.mark.usefixtures("idle_clock")
async def test_shadow_reports_the_deadline_on_the_call_that_passes_it(rig):
    async def slowly(request):
        await asyncio.sleep(0.11)
        return Says().reply(False, "completions")

    app = web.Application()
    app.router.add_post("/v1/chat/completions", slowly)
    spec = {"objective": {"deadline": "100ms"}, "rollout": {"mode": "Shadow"}, "outputs": {"none": "1"}}
    backend = a_backend("only", url=await rig.serve(app) + "/v1")
    rig.apply(a_workflow({"name": "a", "llm": {}}, backends=["only"], **spec), backend)
    (reply,) = await calls(rig, 1)
    assert reply.headers["Shunter-Would-Stop"] == "deadline_exceeded"


@pytest.mark.usefixtures("idle_clock")
async def test_the_deadline_binds_a_call_whose_state_a_server_keeps(rig):
    await an_application(rig, objective={"deadline": "100ms"})
    await calls(rig, 1)
    await asyncio.sleep(0.11)
    body = {"model": "workflow:support/a", "input": "hi", "conversation": "conv_1"}
    assert (await rig.request("POST", "/v1/responses", json=body, headers={"Shunter-Run": "r"})).status == 504
