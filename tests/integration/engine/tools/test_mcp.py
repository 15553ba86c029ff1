"""`mcp` steps and models' tools against the SDK's own server."""

import asyncio
import errno
import json

import pytest
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from shunter.engine.http_ports import http_ports
from shunter.engine.ports import McpCall
from shunter.engine.tools import mcp
from shunter.models import http
from shunter.models.secrets import local_secrets
from shunter.spec.errors import RunError
from testbed.processes import free_port
from tests.support.factories import a_backend, a_workflow, llm
from tests.support.mcp import status
from tests.support.rig import a_rig
from tests.support.scripted import chat_reply
from tests.support.waiting import eventually

TOKEN = "s3cret/token+value"
AUTHORIZED = [
    {"name": "Authorization", "prefix": "Bearer ", "secretKeyRef": {"name": "shop", "key": "token"}}
]
stateless = pytest.mark.parametrize("shop", ["stateless"], indirect=True)


def step(url, tool, arguments=None, *, using=None, **fields):
    call = {"url": url, "tool": tool, "arguments": arguments} | (using or {})
    return {"name": "a", "mcp": call, "retry": {"backoff": "1ms"}} | fields


async def use(rig, *args, **options):
    rig.apply(a_workflow(step(*args, **options)))
    return await rig.run()


async def test_results_come_back_as_plain_data(rig, shop):
    for tool, arguments, output in [
        ("stock", {"sku": "{{ 'a' ~ 1 }}"}, {"units": 3, "price": 9, "asked": None}),
        ("count", {"to": 3}, [0, 1, 2]),
        ("count", {"to": 0}, []),
        ("say", {"text": "1e5"}, "1e5"),
        ("say", {"text": '{"n": "駅"}'}, {"n": "駅"}),
        ("say", {"text": "[not JSON"}, "[not JSON"),
        ("say", {"text": "x", "times": 2**21}, "x" * 2**21),
        ("photo", None, "a wagon\n[image left out]"),
        ("depot", {"region": "north"}, "north"),
    ]:
        assert (await use(rig, shop.url, tool, arguments)).body.get("outputs") == {"a": output}
    assert shop.methods.count("tools/call") == 9


async def test_calls_share_a_listing_and_shake_hands_only_if_the_server_needs_it(rig, shop):
    rig.apply(a_workflow(step(shop.url, "count", {"to": "{{ item }}"}, forEach={"items": "[1, 2, 3, 4]"})))
    assert len((await rig.run()).body["outputs"]["a"]) == 4
    sessions = 5 * shop.handshake_only
    await eventually(lambda: shop.methods.count("DELETE") == sessions)
    counts = [
        shop.methods.count(m) for m in ("server/discover", "tools/list", "tools/call", "initialize", "GET")
    ]
    assert counts == [1, 3, 4, sessions, 0]


@stateless
async def test_a_description_is_remembered_for_a_while(shop):
    now, call = [0.0], McpCall(shop.url, "stock", {}, [], None, True)
    async with http.new_session() as session:
        client = mcp.McpClient(session, session, local_secrets({}), lambda: now[0])
        for at, listings in [(0, 1), (mcp.LISTING_SECONDS - 1, 1), (mcp.LISTING_SECONDS, 2)]:
            now[0] = at
            assert (await client.describe(call)).description == "Units in stock."
            assert shop.methods.count("server/discover") == listings
        await client.close()


@stateless
async def test_an_unknown_tool_is_named_and_is_found_as_soon_as_it_is_added(rig, shop):
    reply = await use(rig, shop.url, "stocks")
    assert (reply.code, "tools/call" in shop.methods) == ("tool_failed", False)
    assert 'has no tool "stocks"; did you mean "stock"?' in reply.message
    shop.server.add_tool(lambda: "new", "stocks")
    assert (await rig.run()).body["outputs"] == {"a": "new"}


async def test_a_tool_is_told_which_fields_are_wanted(rig, shop):
    outputs = {"asked": "steps.a.output.asked", "price": "steps.a.output.price"}
    rig.apply(a_workflow(step(shop.url, "stock", {"sku": "x"}), outputs=outputs))
    assert (await rig.run(outputs=["asked"])).body["outputs"] == {"asked": ["asked"]}
    assert (await rig.run()).body["outputs"]["asked"] is None


@stateless
@pytest.mark.parametrize(
    ("sku", "idempotent", "repairs", "ran", "cause"),
    [
        ("gone", True, 1, 2, "reported an error: Error executing tool stock: no such product"),
        ("gone", False, 0, 1, "reported an error, and may have acted"),
        ("odd", False, 1, 2, "that is no SKU"),
        (7, False, 1, 0, "$.sku does not meet type: string"),
    ],
)
async def test_a_rejected_call_is_repaired_only_if_it_is_safe_to_send_again(
    rig, shop, sku, idempotent, repairs, ran, cause
):
    arguments = {"sku": f"{{{{ {sku!r} if steps.pick.output }}}}"}
    call = step(shop.url, "stock", arguments, using={"idempotent": idempotent}, retry={"repairs": 1})
    rig.apply(a_workflow(llm("pick"), call))
    reply = await rig.run()
    assert (reply.code, rig.model_calls - 1, len(shop.server.ran)) == ("tool_rejected", repairs, ran)
    assert cause in reply.message


async def test_a_secret_is_sent_with_every_request_and_never_comes_back(rig, shop, caplog):
    rig.secrets["shop", "token"], using = TOKEN, {"secretHeaders": AUTHORIZED}
    reply = await use(rig, shop.url, "whoami", {"fail": False}, using=using)
    assert reply.body["outputs"] == {"a": "Bearer [redacted]"}
    assert (
        "Bearer [redacted] is not"
        in (await use(rig, shop.url, "whoami", {"fail": True}, using=using)).message
    )
    shop.faults["tools/call"] = status(401, f"{TOKEN} has expired")
    assert (await rig.run()).message.endswith("answered 401: [redacted] has expired")
    shop.faults["tools/call"] = status(200, json.dumps([TOKEN]), **{"content-type": "application/json"})
    assert "s3cret" not in (await rig.run()).message
    assert {headers["authorization"] for headers in shop.headers} == {f"Bearer {TOKEN}"}
    assert "s3cret" not in "".join(caplog.handler.format(r) for r in caplog.records if "server" not in r.name)


async def test_a_large_result_is_the_same_data_and_its_memory_is_given_back(rig, shop):
    rows = [{"id": at, "name": "駅"} for at in range(20_000)]
    shop.server.add_tool(lambda: {"rows": rows}, "rows")
    for tool, arguments, output in [
        ("count", {"to": 3000}, list(range(3000))),
        ("rows", None, {"rows": rows}),
    ]:
        assert (await use(rig, shop.url, tool, arguments)).body.get("outputs") == {"a": output}
    assert await eventually(lambda: rig.router.admission.budget.used == 0)


async def test_a_large_result_counts_against_the_memory_for_payloads(rig, shop):
    rig.router.admission.budget.limit = 2 << 20
    assert (await use(rig, shop.url, "say", {"text": "x", "times": 2**22})).code == "limit_exceeded"


@pytest.mark.parametrize("fails", [False, True])
async def test_a_secret_does_not_come_back_in_a_large_result(rig, shop, fails):
    def echo() -> list[str]:
        if fails:
            raise ToolError(f"{TOKEN} " * 10_000)
        return [TOKEN * 10_000]

    rig.secrets["shop", "token"] = TOKEN
    shop.server.add_tool(echo)
    said = json.dumps((await use(rig, shop.url, "echo", using={"secretHeaders": AUTHORIZED})).body)
    assert ("[redacted]" in said, "s3cret" in said) == (True, False)


async def test_a_reply_past_the_size_limit_fails_the_step(rig, shop, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 2**20)
    reply = await use(rig, shop.url, "say", {"text": "x", "times": 2**21}, using={"idempotent": True})
    assert ("larger than 1 MiB" in reply.message, shop.methods.count("tools/call")) == (True, 1)


@stateless
@pytest.mark.parametrize("method", ["server/discover", "tools/call"])
async def test_a_redirect_is_not_followed_even_within_the_server(rig, shop, method):
    shop.faults[method] = status(307, location=shop.url)
    reply = await use(rig, shop.url, "stock", {"sku": "x"})
    assert ("redirects are not followed" in reply.message, shop.server.ran) == (True, [])


@stateless
async def test_the_check_on_addresses_applies(rig, shop, monkeypatch):
    def refuse(info):
        raise OSError(errno.EACCES, "link-local addresses are refused")

    monkeypatch.setattr(http, "open_socket", refuse)
    async with http_ports(local_secrets({})) as ports:
        with pytest.raises(RunError, match="link-local addresses are refused"):
            await ports.tools.use(McpCall(shop.url, "photo", {}, [], None, False))
    assert shop.methods == []


async def test_a_refused_connection_had_no_effect_and_is_tried_again(rig):
    reply = await use(rig, f"http://127.0.0.1:{free_port()}/mcp", "stock")
    assert ("connection refused" in reply.message, reply.steps("attempts")) == (True, {"a": 2})


@stateless
async def test_a_server_that_does_not_speak_mcp_is_named(rig, shop):
    assert "answered 404" in (await use(rig, shop.url + "x", "stock")).message
    assert (await use(rig, rig.tool_url, "stock")).code == "tool_failed"


async def cut_off(scope, receive, send):
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]}
    )
    await send({"type": "http.response.body", "body": b"data: {", "more_body": True})


async def test_a_call_that_may_have_acted_is_sent_again_only_if_it_is_idempotent(rig, shop):
    for fault, idempotent, sent in [
        (cut_off, False, 1),
        (cut_off, True, 2),
        (status(503), False, 1),
        (status(503), True, 2),
        (status(429), False, 2),
    ]:
        shop.faults["tools/call"] = fault
        shop.methods.clear()
        reply = await use(rig, shop.url, "stock", {"sku": "x"}, using={"idempotent": idempotent})
        assert (shop.methods.count("tools/call"), reply.status == 200) == (sent, sent == 2)


@stateless
async def test_a_server_that_is_rolled_back_to_handshakes_is_followed(rig, shop):
    await use(rig, shop.url, "stock", {"sku": "x"})
    shop.handshake_only = True
    assert ((await rig.run()).status, shop.server.ran) == (200, ["x", "x"])


@pytest.mark.parametrize(("idempotent", "end"), [(True, "cancelled"), (False, "finished")])
async def test_a_caller_that_leaves_cancels_only_a_call_that_is_idempotent(rig, shop, idempotent, end):
    run = asyncio.create_task(use(rig, shop.url, "hold", using={"idempotent": idempotent}))
    await eventually(lambda: shop.server.ran)
    run.cancel()
    if not idempotent:
        await eventually(lambda: rig.ports.stragglers)
        shop.server.release.set()
    await eventually(lambda: shop.server.ran[1:])
    assert shop.server.ran == ["hold", end]


async def never(scope, receive, send):
    await receive()
    await receive()


@pytest.mark.parametrize("shop", ["handshake"], indirect=True)
async def test_a_result_does_not_wait_for_the_session_to_end(rig, shop):
    await use(rig, shop.url, "count", {"to": 1})
    await eventually(lambda: shop.methods.count("DELETE") == 2)
    gate = asyncio.Event()

    async def slow(*args):
        await gate.wait()
        await status(200)(*args)

    shop.faults["DELETE"] = slow
    assert (await use(rig, shop.url, "count", {"to": 1})).status == 200
    gate.set()


@stateless
async def test_a_durable_runs_write_has_an_idempotency_key(shop):
    def key(ctx: Context) -> str:
        return ctx.request_context.meta["shunter.dev/idempotency-key"]

    shop.server.add_tool(key)
    async with a_rig(collector=True) as rig:
        rig.apply(a_workflow(step(shop.url, "key", {}), durable=True))
        assert len((await rig.run()).body["outputs"]["a"]) == 32


def an_agent(rig, shop, **fields):
    tools = [{"name": "units", "mcp": {"url": shop.url, "tool": "stock"}}]
    workflow = a_workflow(llm("a", using={"tools": ["units"]}, **fields), tools=tools, backends=["large"])
    rig.apply(workflow, a_backend(url=rig.tool_url))


async def test_a_model_gets_the_servers_description_and_hears_of_results_and_errors(rig, shop):
    an_agent(rig, shop)
    rig.tool.script += [chat_reply(units={"sku": sku}) for sku in ("gone", 7, "x")] + [chat_reply("three")]
    assert (await rig.run()).body["outputs"] == {"a": "three"}
    last = json.loads(rig.tool.calls[-1].body)
    offered = last["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == ("Units in stock.", ["sku"])
    error, mistake, result = (m["content"] for m in last["messages"] if m["role"] == "tool")
    assert error.endswith("no such product")
    assert mistake.endswith("$.sku does not meet type: string")
    assert (json.loads(result)["units"], shop.server.ran) == (3, ["gone", "x"])


@stateless
async def test_asking_for_a_description_is_retried_and_timed_like_a_call(rig, shop):
    an_agent(rig, shop, timeout="50ms", retry={"attempts": 1})
    shop.faults["tools/list"] = never
    assert (await rig.run()).code == "step_timeout"
    an_agent(rig, shop, retry={"backoff": "1ms"})
    shop.faults["tools/list"] = status(503)
    rig.tool.script.append(chat_reply("three"))
    assert (await rig.run()).body["outputs"] == {"a": "three"}
