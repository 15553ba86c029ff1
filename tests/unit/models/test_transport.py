"""What goes to a server, and how long it is waited for."""

import asyncio
import json
import ssl

import pytest
from aiohttp import web

from shunter.runtime.listener import listening
from testbed.pki import Authority
from tests.parity.servers import Refuses, Says, Server
from tests.support.factories import a_backend, a_workflow, llm
from tests.support.scripted import chat_reply

HI = [{"role": "user", "content": "hi"}]
ONCE = {"attempts": 1}


async def serve(rig, *script, using=None, **spec):
    server = Server(*script, streamed=True)
    backend = a_backend(url=await rig.serve(server.app()) + "/v1", **spec)
    rig.apply(a_workflow(llm("a", using=using, retry=ONCE), backends=["large"]), backend)
    return server


def unsupported(field):
    return Refuses(400, {"error": {"message": f"Unsupported parameter: '{field}'.", "param": field}})


async def test_a_server_that_refuses_max_tokens_gets_its_successor_from_then_on(rig):
    server = await serve(rig, unsupported("max_tokens"), Says(), using={"maxTokens": 64})
    assert [(await rig.run()).status for _ in range(2)] == [200, 200]
    assert [request.get("max_completion_tokens") for request in server.requests] == [None, 64, 64]
    assert "max_tokens" not in server.requests[-1]


async def test_a_server_that_refuses_to_be_asked_for_usage_is_not_asked(rig):
    server = await serve(rig, unsupported("stream_options"), Says())
    assert (await rig.run()).status == 200
    assert "stream_options" not in server.requests[-1]


async def test_nothing_is_learnt_from_a_refusal_that_had_another_cause(rig):
    server = await serve(rig, unsupported("stream_options"), Refuses(400), Says())
    assert [(await rig.run()).status for _ in range(2)] == [502, 200]
    assert "stream_options" in server.requests[-1]


async def test_a_parameter_that_the_user_asked_for_is_never_dropped(rig):
    server = await serve(rig, unsupported("temperature"), Says(), using={"temperature": 0.5})
    assert "temperature" in (await rig.run()).message
    assert len(server.requests) == 1


@pytest.mark.parametrize(("engine", "seeds"), [("vllm", {None, 1, 2}), ("other", {None})])
async def test_only_a_known_engine_is_sent_sampling_parameters_of_our_own(rig, engine, seeds):
    server = await serve(rig, Says(), using={"verifiers": ["vote"]}, engine=engine)
    assert (await rig.run()).status == 200
    assert {request.get("seed") for request in server.requests} == seeds
    assert any("temperature" in request for request in server.requests) == (engine == "vllm")


@pytest.mark.parametrize("passed", [False, True])
async def test_a_backends_headers_query_and_extra_body_go_with_every_call(rig, passed):
    rig.secrets["keys", "azure"] = "a-made-up-key"
    settings = {
        "headers": {"X-Team": "yard"},
        "secretHeaders": [{"name": "api-key", "secretKeyRef": {"name": "keys", "key": "azure"}}],
        "query": {"api-version": "2026-01 & more"},
        "extraBody": {"kwargs": {"think": False, "style": "plain"}, "temperature": 1},
    }
    backend = a_backend(url=rig.tool_url, **settings)
    rig.apply(a_workflow(llm("a", using={"temperature": 0}), backends=["large"]), backend)
    rig.tool.script.append(chat_reply("hello"))
    body = {"model": "large", "messages": HI, "temperature": 0, "kwargs": {"style": "plain"}}
    await (rig.request("POST", "/v1/chat/completions", json=body) if passed else rig.run())
    (call,) = rig.tool.calls
    assert call.target == "/chat/completions?api-version=2026-01+%26+more"
    assert (call.headers["X-Team"], call.headers["api-key"]) == ("yard", "a-made-up-key")
    assert json.loads(call.body)["kwargs"] == {"think": False, "style": "plain"}
    assert json.loads(call.body)["temperature"] == 0


async def test_a_secret_header_that_the_server_echoes_is_removed(rig):
    rig.secrets["keys", "azure"] = "a-made-up-key"
    header = {"name": "api-key", "secretKeyRef": {"name": "keys", "key": "azure"}}
    await serve(rig, Refuses(401, {"error": "a-made-up-key is wrong"}), secretHeaders=[header])
    assert (await rig.run()).message.endswith("[redacted] is wrong")


@pytest.mark.parametrize(
    ("trusted", "cause"), [("own", None), ("other", "TLS to"), ("junk", "holds no certificate")]
)
async def test_a_server_is_trusted_by_the_backends_own_authority(rig, tmp_path, trusted, cause):
    own, other = Authority(tmp_path / "own"), Authority(tmp_path / "other")
    pair, tls = (
        own.issue("server", "CN=server", ["127.0.0.1"]),
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
    )
    tls.load_cert_chain(pair.certificate, pair.key)
    texts = {
        "own": "# Gör\n" + own.certificate.read_text(),
        "other": other.certificate.read_text(),
        "junk": "junk",
    }
    rig.secrets["ca", "crt"] = texts[trusted]
    async with listening(Server(Says(), streamed=True).app(), "127.0.0.1", 0, tls=tls) as port:
        backend = a_backend(
            url=f"https://127.0.0.1:{port}/v1", tls={"caSecretRef": {"name": "ca", "key": "crt"}}
        )
        rig.apply(a_workflow(llm("a"), backends=["large"]), backend)
        reply = await rig.run()
    assert cause in reply.message if cause else reply.body["outputs"] == {"a": "yes"}


def chunk(delta, finish=None):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": delta, "finish_reason": finish}]}).encode()


async def dripping(rig, pieces, *, timeouts, then_hangs=False):
    """A number among the pieces is a pause."""

    async def handle(request):
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await reply.prepare(request)
        for piece in [*pieces, 3600] if then_hangs else pieces:
            await (reply.write(piece) if isinstance(piece, bytes) else asyncio.sleep(piece))
        return reply

    app = web.Application()
    app.router.add_post("/chat/completions", handle)
    backend = a_backend(url=await rig.serve(app), timeouts=timeouts)
    rig.apply(a_workflow(llm("a", retry=ONCE), backends=["large"]), backend)


@pytest.mark.parametrize("beat", [b": busy\n\n", b"event: ping\ndata: alive\n\n", b"data:\n\n"])
@pytest.mark.usefixtures("idle_clock")
async def test_a_keep_alive_renews_whichever_timer_runs(rig, beat):
    waiting = [beat, 0.05] * 14
    pieces = [*waiting, chunk({"content": "bl"}), *waiting, chunk({"content": "ue"}, "stop")]
    await dripping(rig, pieces, timeouts={"firstToken": "600ms", "idle": "600ms"})
    assert (await rig.run()).body["outputs"] == {"a": "blue"}


@pytest.mark.usefixtures("idle_clock")
async def test_a_chunk_with_only_a_role_is_not_the_first_token(rig):
    pieces = [chunk({"role": "assistant", "content": ""}), 0.2, chunk({"content": "blue"}, "stop")]
    await dripping(rig, pieces, timeouts={"idle": "50ms"})
    assert (await rig.run()).body["outputs"] == {"a": "blue"}


@pytest.mark.usefixtures("idle_clock")
async def test_reasoning_is_a_first_token(rig):
    await dripping(rig, [chunk({"reasoning": "hm"})], timeouts={"idle": "50ms"}, then_hangs=True)
    assert "fell silent for 50ms" in (await rig.run()).message


async def test_a_server_that_keeps_a_finished_stream_open_holds_nothing_up(rig):
    await dripping(
        rig, [chunk({"content": "blue"}, "stop"), b"data: [DONE]\n\n"], timeouts={}, then_hangs=True
    )
    assert (await rig.run()).body["outputs"] == {"a": "blue"}


async def test_a_backend_seen_to_leave_out_the_opening_tag_has_its_streams_held_until_it_closes(rig):
    await serve(rig, Says(("sum it", "\n</thi", "nk>\n\n", "4", "2")))
    assert (await rig.run()).body["outputs"] == {"a": "42"}
    async with rig.http.post("/v1/workflows/support/runs", json={"stream": True}) as reply:
        events = [
            json.loads(line[6:]) for line in (await reply.text()).splitlines() if line.startswith("data")
        ]
    assert [event["text"] for event in events if "text" in event] == ["4", "2"]


async def test_a_backend_that_was_left_at_once_is_tried_again_if_the_others_fail(rig):
    large, small = Server(Refuses(503), Says(), streamed=True), Server(Refuses(401), streamed=True)
    urls = [await rig.serve(server.app()) + "/v1" for server in (large, small)]
    step = llm("a", retry={"backoff": "1ms"})
    rig.apply(a_workflow(step), a_backend("large", url=urls[0]), a_backend("small", url=urls[1]))
    assert (await rig.run()).steps("backend") == {"a": "large"}
    assert (len(large.requests), len(small.requests)) == (2, 1)


async def test_an_answer_that_the_server_gives_up_on_is_charged(rig):
    await serve(rig, Says(finish="abort"))
    assert (await rig.run()).body["cost"] == pytest.approx(150e-6)


async def test_a_backend_with_a_secret_header_never_gets_the_callers_key(rig):
    rig.secrets["keys", "azure"] = "a-made-up-key"
    header = {"name": "api-key", "secretKeyRef": {"name": "keys", "key": "azure"}}
    rig.apply(a_workflow(backends=["large"]), a_backend(url=rig.tool_url, secretHeaders=[header]))
    await rig.request(
        "POST", "/v1/chat/completions", json={"model": "large"}, headers={"Authorization": "Bearer own"}
    )
    assert "Authorization" not in rig.tool.calls[0].headers


async def test_a_route_that_a_backend_lacks_does_not_eject_it(rig):
    rig.apply(a_workflow(backends=["large"]), a_backend(url=rig.tool_url))
    for _ in range(4):
        rig.tool.script.append(web.json_response({"error": "no embeddings"}, status=501))
        assert (await rig.request("POST", "/v1/embeddings", json={"model": "large"})).status == 501
    assert 'ejected{backend="large"} 0.0' in await rig.metrics()


async def test_a_planned_answer_is_checked_as_the_application_will_get_it(rig):
    await serve(rig, Says(("<think>hm</think>{}",)))
    body = {"model": "workflow:support/a", "messages": HI, "response_format": {"type": "json_object"}}
    assert (await rig.request("POST", "/v1/chat/completions", json=body)).code == "invalid_output"


@pytest.mark.parametrize(("charset", "declared"), [("utf-16", "utf-16"), ("gbk", "gbk"), ("utf-16", "utf-8")])
@pytest.mark.parametrize("step", [llm("a"), {"name": "a", "http": {}}], ids=["model", "tool"])
async def test_a_secret_is_removed_whatever_the_charset(rig, step, charset, declared):
    rig.secrets["keys", "k"] = "a-made-up-key"
    keyed = {
        "url": rig.tool_url,
        "secretHeaders": [{"name": "Key", "secretKeyRef": {"name": "keys", "key": "k"}}],
    }
    rig.apply(
        a_workflow(step | {"http": keyed} if "http" in step else step, backends=["large"]), a_backend(**keyed)
    )
    headers = {"Content-Type": f"text/plain; charset={declared}"}
    rig.tool.script.append(web.Response(status=403, body="no a-made-up-key".encode(charset), headers=headers))
    assert "[redacted]" in (await rig.run()).message
