import asyncio
import subprocess
import sys
from uuid import uuid4

import pytest
from aiohttp import web

from shunter.client import AsyncClient, Client, ShunterError
from tests.support.factories import a_workflow, tool


@pytest.fixture(params=["blocking", "asyncio"])
def call(request):
    """Calls a method of a new client of either kind."""

    async def call(url, method, *args, options=None, **kwargs):
        if request.param == "asyncio":
            async with AsyncClient(url, **options or {}) as client:
                return await getattr(client, method)(*args, **kwargs)
        with Client(url, **options or {}) as client:
            return await asyncio.to_thread(getattr(client, method), *args, **kwargs)

    return call


async def test_a_run_and_its_feedback(rig, call):
    rig.apply(a_workflow(outputs=["topic", "reply"]))
    run = await call(f"{rig.url}/v1/", "run", "support", {"message": "届かない"}, outputs=["topic"])
    assert (run.outputs, run.steps["topic"].backend) == ({"topic": "届かない"}, "large")
    assert run.steps["reply"].status == "notDemanded"
    await call(rig.url, "feedback", run.id, ok=False, expected={"topic": "shipping"})
    assert (await rig.request("GET", f"/v1/runs/{run.id}")).body["feedback"]["ok"] is False


async def test_a_failure_carries_its_code_and_its_run_and_is_not_repeated(rig, call):
    rig.apply(a_workflow(tool("pay", rig.tool_url, using={"method": "POST"})))
    rig.tool.script.append("drop")
    with pytest.raises(ShunterError) as caught:
        await call(rig.url, "run", "support")
    error = caught.value
    assert (error.code, error.status, error.run.steps["pay"].status) == ("tool_failed", 502, "failed")
    assert (error.retry_after, len(rig.tool.calls)) == (None, 1)


async def test_a_name_stays_one_segment_and_the_key_is_sent(rig, call):
    busy = {"error": {"message": "busy", "type": "server_error", "code": "overloaded"}}
    rig.tool.script.append(web.json_response(busy, status=503, headers={"Retry-After": "7"}))
    with pytest.raises(ShunterError, match="busy") as caught:
        await call(rig.tool_url, "run", "../a?b", options={"api_key": "k\n"})
    (sent,) = rig.tool.calls
    assert (sent.target, sent.headers["Authorization"]) == ("/v1/workflows/..%2Fa%3Fb/runs", "Bearer k")
    assert caught.value.retry_after == 7


@pytest.mark.parametrize(
    ("reply", "code"), [("drop", "unreachable"), ("<html>", "bad_reply"), ("{}", "bad_reply")]
)
async def test_what_is_not_a_router_is_said_to_be_so(rig, call, reply, code):
    rig.tool.script.append(reply if reply == "drop" else web.Response(text=reply))
    with pytest.raises(ShunterError) as caught:
        await call(rig.tool_url, "run", "support")
    assert (caught.value.code, len(rig.tool.calls)) == (code, 1)


async def test_feedback_takes_the_uuid_that_langgraph_was_given(rig, call):
    run_id = uuid4()
    await call(rig.tool_url, "feedback", run_id, ok=True)
    assert [one.target for one in rig.tool.calls] == [f"/v1/runs/{run_id}/feedback"]


def test_it_loads_nothing_else_of_shunter_and_no_pydantic():
    code = "import sys, shunter.client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    others = [name for name in loaded.split() if name.startswith(("shunter.", "pydantic"))]
    assert [name for name in others if not name.startswith("shunter.client")] == []


async def test_a_run_stops_at_the_spend_limit_that_it_was_given(rig, call):
    rig.apply(a_workflow())
    with pytest.raises(ShunterError) as caught:
        await call(rig.url, "run", "support", {"message": "hi"}, spend_limit=0)
    assert (caught.value.code, caught.value.status) == ("spend_limit_reached", 402)
