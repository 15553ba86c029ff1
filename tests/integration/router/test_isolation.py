"""One request's payload, or its slow reader, costs the others neither time nor memory."""

import asyncio
import gc
import json
import threading

import aiohttp
import pytest
from aiohttp import web

from shunter.models import answers
from shunter.models.protocols.base import Reader
from shunter.router import sink
from shunter.router.app import Router
from shunter.router.recording import collected
from shunter.runtime.listener import listening
from shunter.spec.graph.schemas import Schema
from tests.support.factories import a_backend, a_workflow, compiled, llm, tool
from tests.support.processes import RouterProcess
from tests.support.rig import a_rig
from tests.support.waiting import eventually

ROWS = [{"id": at, "name": "a wagon"} for at in range(30_000)]
COUNT = {"name": "count", "value": "inputs.rows | length"}
CHUNK = b'data: {"choices":[{"delta":{"content":"%b"},"finish_reason":null}]}\n\n' % (b"x" * 1000)
HI = [{"role": "user", "content": "hi"}]
STREAMS = {
    "run": ("/v1/workflows/support/runs", {}),
    "workflow": ("/v1/chat/completions", {"model": "workflow:support", "messages": HI}),
    "step": ("/v1/chat/completions", {"model": "workflow:support/a", "messages": HI}),
    "passed": ("/v1/chat/completions", {"model": "large", "messages": HI}),
}
each_stream = pytest.mark.parametrize(("path", "body"), STREAMS.values(), ids=STREAMS.keys())


class Endless:
    """A model that writes for as long as it is read."""

    def __init__(self, pause=0):
        self.pause, self.sent, self.open = pause, 0, 0

    async def start(self, rig, **spec):
        app = web.Application()
        app.router.add_post("/chat/completions", self.chat)
        rig.apply(a_workflow(llm("a"), backends=["large"]), a_backend(url=await rig.serve(app), **spec))
        return self

    async def chat(self, request):
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await reply.prepare(request)
        self.open += 1
        try:
            for _ in range(60_000):
                await reply.write(CHUNK)
                self.sent += len(CHUNK)
                await asyncio.sleep(self.pause)
        finally:
            self.open -= 1
        return reply


async def test_a_heavy_requests_schema_is_checked_off_the_loop_and_a_light_ones_on_it(rig, monkeypatch):
    threads, violation = [], Schema.violation
    monkeypatch.setattr(
        Schema, "violation", lambda *args: threads.append(threading.current_thread()) or violation(*args)
    )
    rig.apply(a_workflow(COUNT, inputs=[{"name": "rows", "schema": {"type": "array"}}]))
    assert [(await rig.run({"rows": rows})).body["outputs"]["count"] for rows in ([], ROWS)] == [0, 30_000]
    assert [thread is threading.main_thread() for thread in threads] == [True, False]


async def test_an_applications_schema_is_compiled_once_and_off_the_loop(rig, monkeypatch):
    rig.apply(a_workflow(llm("a")))
    threads = []
    monkeypatch.setattr(
        answers, "Schema", lambda schema: threads.append(threading.current_thread()) or Schema(schema)
    )
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"title": "compiled once"}}}
    path, body = STREAMS["step"]
    for _ in range(2):
        await rig.request("POST", path, json=body | {"response_format": wanted})
    assert [thread is threading.main_thread() for thread in threads] == [False]


async def test_large_feedback_is_redacted_off_the_loop(monkeypatch):
    threads = []
    monkeypatch.setattr(collected, "rewritten", lambda *_: threads.append(threading.current_thread()))
    async with a_rig(collector=True) as rig:
        rig.apply(a_workflow(COUNT))
        run = (await rig.run({"rows": []})).body["id"]
        await rig.request("POST", f"/v1/runs/{run}/feedback", json={"ok": False, "expected": {"count": ROWS}})
    assert [thread is threading.main_thread() for thread in threads] == [False]


async def test_past_the_bound_a_heavy_request_is_refused_and_a_light_one_is_not(rig):
    rig.apply(a_workflow(tool("wait", f"{rig.tool_url}/hold"), COUNT, outputs=["wait", "count"]))
    rig.router.admission.budget.limit = 12 << 20
    holding = asyncio.create_task(rig.run({"rows": ROWS}))
    await eventually(lambda: rig.tool.calls)
    refused = await rig.run({"rows": ROWS}, outputs=["count"])
    assert (refused.status, refused.code, refused.headers["Retry-After"]) == (503, "overloaded", "1")
    assert (await rig.run({"rows": [1]}, outputs=["count"])).status == 200
    rig.tool.release.set()
    assert (await holding).status == 200
    assert await eventually(lambda: rig.router.admission.budget.used == 0)


async def test_a_tools_reply_that_could_never_fit_names_the_bound(rig):
    rig.apply(a_workflow(tool("rows", rig.tool_url)))
    rig.router.admission.budget.limit = 2 << 20
    rig.tool.script.append(web.json_response(ROWS))
    reply = await rig.run()
    assert reply.code == "limit_exceeded"
    assert "2 MiB" in reply.message


async def test_a_repeat_is_charged_for_its_last_outputs_only(rig):
    rig.apply(a_workflow(tool("poll", rig.tool_url, repeat={"until": "index == 19", "maxIterations": 20})))
    rig.router.admission.budget.limit = 6 << 20
    rig.tool.script += [web.Response(text="x" * 2**20) for _ in range(20)]
    assert len((await rig.run()).body["outputs"]["poll"]) == 2**20


async def test_a_heavy_runs_content_is_redacted_and_cut_and_then_its_memory_is_given_back():
    async with a_rig(collector=True) as rig:
        rig.apply(a_workflow(COUNT, capture={"redactPatterns": ["wagon"], "maxBytes": 100}))
        run = (await rig.run({"rows": ROWS})).body["id"]
        content = (await rig.request("GET", f"/v1/runs/{run}")).body["content"]
        redacted = [row | {"name": "a [redacted]"} for row in ROWS[:9]]
        assert content["inputs"] == json.dumps({"rows": redacted}, separators=(",", ":"))[:100]
        assert content["cut"] == content["redacted"] == ["inputs"]
        assert await eventually(lambda: rig.router.admission.budget.used == 0)


@each_stream
@pytest.mark.usefixtures("idle_clock")
async def test_a_stream_that_nobody_reads_is_not_read_either_and_blames_no_backend(
    rig, path, body, monkeypatch
):
    monkeypatch.setattr(sink, "STALL_SECONDS", 2)
    model = await Endless().start(rig, timeouts={"idle": "1s"})
    async with rig.http.post(path, json=body | {"stream": True}):
        await eventually(lambda: model.sent and not model.open)
        assert model.sent < 30 << 20  # what the sockets hold
        assert await eventually(lambda: rig.router.admission.budget.used == 0)
    assert rig.ports.traffic.states["large"].breaker._failures == 0


@each_stream
async def test_the_text_of_a_stream_whose_caller_left_is_freed_without_a_collection(rig, path, body):
    def readers():
        return sum(issubclass(type(one), Reader) for one in gc.get_objects())

    model = await Endless(pause=0.01).start(rig)
    gc.collect()
    gc.disable()
    try:
        before = readers()
        async with rig.http.post(path, json=body | {"stream": True}) as reply:
            await reply.content.readuntil(b"xxx")
            assert readers() > before
        await eventually(lambda: not model.open and readers() <= before)
    finally:
        gc.enable()


@each_stream
@pytest.mark.usefixtures("idle_clock")
async def test_a_stream_that_outlasts_the_drain_ends_with_an_error_event(rig, path, body, caplog):
    await Endless(pause=0.02).start(rig)
    router = Router(rig.catalog, rig.ports, drain_seconds=1.2)
    async with aiohttp.ClientSession() as session:
        async with listening(router.app(), "127.0.0.1", 0, drain_seconds=10) as port:
            reply = await session.post(f"http://127.0.0.1:{port}{path}", json=body | {"stream": True})
            reading = asyncio.create_task(reply.text())
        last = (await reading).rstrip().rpartition("data: ")[2]
    assert json.loads(last)["error"]["code"] == "shutting_down"
    assert "the caller left" not in caplog.text


async def test_a_routers_memory_for_payloads_is_set_in_its_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SHUNTER_PAYLOAD_MEGABYTES", "2")
    router = RouterProcess(tmp_path)
    router.mount("support", compiled(a_workflow(COUNT)).release.text)
    with router:
        assert "2 MiB" in router.run(inputs={"rows": ROWS}).json["error"]["message"]


async def test_a_router_with_a_short_drain_says_why_it_gives_up_a_run(rig, tmp_path):
    router = RouterProcess(tmp_path, "--drain-seconds", 3)
    workflow = a_workflow(tool("wait", f"{rig.tool_url}/hold"))
    router.mount("support", compiled(workflow).release.text)
    with router:
        running = asyncio.create_task(asyncio.to_thread(router.run))
        await eventually(lambda: rig.tool.calls)
        await asyncio.to_thread(router.stop)
    rig.tool.release.set()
    assert (await running).json["error"]["code"] == "shutting_down"
