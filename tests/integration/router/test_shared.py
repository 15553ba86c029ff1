"""The router as a shared process: who may call it, and how it leaves."""

import asyncio
from contextlib import ExitStack

import aiohttp
import openai
import pytest

from testbed.processes import free_port
from tests.parity.servers import Says, Server
from tests.support.cli import shunter
from tests.support.factories import a_backend, a_workflow, compiled
from tests.support.processes import RouterProcess
from tests.support.waiting import eventually

KEY, NEXT_KEY = "a-key-of-some-length", "the-key-that-follows"
HI = [{"role": "user", "content": "one two three four five six seven eight"}]


@pytest.fixture
async def shared(rig, tmp_path):
    (keys := tmp_path / "keys").mkdir()
    (keys / "shop").write_text(KEY + "\n")
    rig.urls["large"] = rig.tool_url + "/v1"
    await rig.simulate("small", tokens_per_second=4)
    router = RouterProcess(tmp_path / "root", "--keys", keys, "--host", "127.0.0.1", "--linger-seconds", 0.5)
    router.mount("support", compiled(a_workflow(), *rig.fleet()).release.text)
    router.keys = keys
    with ExitStack() as stack:
        yield await asyncio.to_thread(stack.enter_context, router)


async def ask(router, *args, **options):
    return await asyncio.to_thread(router.ask, *args, **options)


async def test_only_a_current_key_gets_in_and_it_goes_no_further(rig, shared):
    for path in ("/v1/models", "/v1/status", "/v1/runs", "/metrics", "/nowhere"):
        for token in (None, KEY[:-1]):
            assert (await ask(shared, path, token=token)).json["error"]["code"] == "invalid_api_key"
    assert (await ask(shared, "/readyz")).status == 200

    assert (await ask(shared, "/v1/chat/completions", {"model": "large", "messages": HI}, KEY)).status == 200
    assert KEY not in str(rig.tool.calls[0].headers)

    (shared.keys / "shop").write_text(NEXT_KEY)

    async def rotated():
        return [(await ask(shared, "/v1/models", token=key)).status for key in (KEY, NEXT_KEY)] == [401, 200]

    await eventually(rotated)
    assert KEY not in shared.log


async def test_a_stream_that_is_open_at_sigterm_ends_whole(shared):
    async with openai.AsyncOpenAI(base_url=f"{shared.url}/v1", api_key=KEY, max_retries=0) as sdk:
        stream = await sdk.chat.completions.create(model="small", messages=HI, stream=True)
        stopping = asyncio.create_task(asyncio.to_thread(shared.stop))
        text = "".join([chunk.choices[0].delta.content or "" async for chunk in stream if chunk.choices])
    assert (text, await stopping) == (HI[0]["content"], 0)


async def test_it_does_not_start_open_to_the_network(tmp_path):
    (tmp_path / "short").write_text("1234")
    flags = ("router", "--root", tmp_path, "--port", 0, "--probe-port", 0, "--probe-host", "127.0.0.1")
    assert "listens only on 127.0.0.1" in (await shunter(*flags, "--host", "127.0.0.1")).err
    result = await shunter(*flags, "--host", "127.0.0.1", "--keys", tmp_path)
    assert (result.code, "has no usable key" in result.err) == (1, True)


async def test_replicas_hold_a_run_to_one_spend_limit(rig, tmp_path):
    (keys := tmp_path / "keys").mkdir()
    (keys / "shop").write_text(KEY)
    server = Server(Says(usage={"prompt_tokens": 900, "completion_tokens": 100}), streamed=False)
    backend = a_backend("only", url=await rig.serve(server.app()) + "/v1")
    step, limit = {"name": "a", "llm": {}}, {"spendLimit": 0.0025}
    workflow = a_workflow(step, backends=["only"], outputs={"none": "1"}, objective=limit)
    ports = free_port(), free_port()
    flags = "--keys", keys, "--host", "127.0.0.1", *(f"--peer=127.0.0.1:{port}" for port in ports)
    call = {"model": "workflow:support/a", "messages": HI}
    headers, statuses = {"Authorization": f"Bearer {KEY}", "Shunter-Run": "r"}, []
    with ExitStack() as stack:
        replicas = [RouterProcess(tmp_path / str(port), *flags, "--probe-port", port) for port in ports]
        for replica in replicas:
            replica.mount("support", compiled(workflow, backend).release.text)
            await asyncio.to_thread(stack.enter_context, replica)
        async with aiohttp.ClientSession(headers=headers) as http:
            for replica in replicas * 3:
                async with http.post(f"{replica.url}/v1/chat/completions", json=call) as reply:
                    statuses.append(reply.status)
    assert statuses == [200, 200, 200, 402, 402, 402]
