import json
import socket
from itertools import pairwise

import aiohttp
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from shunter.models import http
from shunter.models.answers import usable
from shunter.models.call import CallRecord, ModelRequest
from shunter.models.http import open_socket
from shunter.models.secrets import mounted_secrets, redact
from shunter.models.sse import SseParser
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.base import SecretKeyRef
from tests.support.files import CAPTURES
from tests.support.properties import seeded

LINE = st.text(st.characters(exclude_characters="\r\n", codec="utf-8"))


@seeded(300)
@given(
    st.lists(st.lists(LINE, min_size=1, max_size=3), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.data(),
)
def test_events_survive_any_split_and_any_line_ending(events, end, data):
    wire = "".join(
        f": note{end}" + "".join(f"data: {line}{end}" for line in event) + end for event in events
    ).encode()
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(wire)), max_size=20))), len(wire)]
    parser = SseParser()
    found = [event for start, stop in pairwise(cuts) for event in parser.feed(wire[start:stop])]
    assert found == ["\n".join(event).encode() for event in events]


async def complete(rig, body, content_type="application/json", status=200):
    rig.tool.script.append(web.Response(body=body, content_type=content_type, status=status))
    call = CallRecord("m", Endpoint(url=rig.tool_url, model="m"), ModelRequest({"messages": []}))
    return usable(await rig.ports.models.complete(call))


@pytest.mark.parametrize("engine", ["vllm", "llamacpp"])
async def test_real_servers_replies_are_read(rig, engine):
    for name, content_type in (("chat", "application/json"), ("chat_stream_usage", "text/event-stream")):
        completion = await complete(rig, (CAPTURES / engine / f"{name}.body").read_bytes(), content_type)
        assert completion.text == "The capital of France is Paris."
        assert (completion.input_tokens, completion.output_tokens) == (37, 8)
    with pytest.raises(RunError) as caught:
        await complete(rig, (CAPTURES / engine / "error_too_long.body").read_bytes(), status=400)
    assert caught.value.code == "context_length_exceeded"


async def test_asking_for_more_tokens_than_the_context_holds_is_an_overflow_too(rig):
    body = b'{"error": {"message": "max_tokens=4096 cannot be greater than max_model_len=2048."}}'
    with pytest.raises(RunError) as caught:
        await complete(rig, body, status=400)
    assert caught.value.code == "context_length_exceeded"


@pytest.mark.parametrize("name", ["tool_strict_stream", "tool_named_stream", "tool_required"])
async def test_a_real_servers_tool_call_is_put_together(rig, name):
    content_type = "text/event-stream" if "stream" in name else "application/json"
    completion = await complete(rig, (CAPTURES / "vllm" / f"{name}.body").read_bytes(), content_type)
    use = completion.tool_uses[0]
    assert (use.name, json.loads(use.arguments)["city"]) == ("get_weather", "Paris")
    assert use.id.startswith("chatcmpl-tool-")


async def test_an_event_of_two_megabytes_is_read(rig):
    event = b'data: {"choices": [{"delta": {"content": "%s"}, "finish_reason": "stop"}]}\n\n' % (b"x" * 2**21)
    assert len((await complete(rig, event, "text/event-stream")).text) == 2**21


@pytest.mark.parametrize(
    "body",
    [
        b'{"error": "no entry"}',
        b'{"object": "error", "message": "no entry"}',
        b'{"error": {"message": "no entry"}}',
        b"no entry",
    ],
)
async def test_every_shape_of_error_gives_its_message(rig, body):
    with pytest.raises(RunError, match=r"answered 401: no entry$"):
        await complete(rig, body, status=401)


@pytest.mark.parametrize(
    "body", [b"[]", b"{}", b'{"choices": [7]}', b'{"choices": [{"message": {"content": 7}}]}', b"<html>"]
)
async def test_a_200_that_is_no_completion_is_an_error(rig, body):
    with pytest.raises(RunError, match=r"not a chat completion|no answer"):
        await complete(rig, body)


@pytest.mark.parametrize("address", ["169.254.7.7", "fe80::7%lo", "::ffff:169.254.7.7"])
def test_no_socket_is_made_for_a_link_local_address(address):
    with pytest.raises(OSError, match="link-local"):
        open_socket((socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, 80)))


def test_a_mounted_secret_is_read_afresh_and_a_missing_one_says_to_restart(tmp_path):
    read, ref = mounted_secrets(tmp_path), SecretKeyRef(name="keys", key="api")
    with pytest.raises(RunError, match="restart the pod"):
        read(ref)
    (tmp_path / "keys").mkdir()
    for value in ("first", "rotated"):
        (tmp_path / "keys" / "api").write_text(value + "\n")
        assert read(ref) == value


@pytest.mark.parametrize("echo", [b"abc+def/ghi", rb"abc\u002Bdef\/ghi", b"abc%2bdef%2Fghi"])
def test_a_secret_is_redacted_however_it_is_escaped(echo):
    assert redact(b"<" + echo + b">", ["abc+def/ghi"]) == b"<[redacted]>"


async def test_a_refusal_is_not_an_empty_answer(rig):
    with pytest.raises(RunError, match="declined"):
        await complete(
            rig, b'{"choices": [{"message": {"content": null}, "finish_reason": "content_filter"}]}'
        )


@pytest.mark.parametrize(("lifetime", "connections"), [(3600, 1), (0, 3)])
async def test_a_connection_is_reused_until_it_is_old(rig, monkeypatch, lifetime, connections):
    monkeypatch.setattr(http, "CONNECTION_SECONDS", lifetime)
    monkeypatch.setattr(http, "KEEP_ALIVE_SECONDS", 3600)
    transports = set()

    async def note(request):
        transports.add(request.transport)
        return web.Response(text="whole")

    app = web.Application()
    app.router.add_get("/", note)
    url = await rig.serve(app)
    async with http.new_session() as session:
        for _ in range(3):
            async with session.get(url) as reply:
                assert await reply.text() == "whole"
    assert len(transports) == connections


@pytest.mark.parametrize("reuse", [True, False])
async def test_a_server_is_not_blamed_for_a_pause_of_ours_while_connecting(rig, clock, monkeypatch, reuse):
    def then_paused(info):
        clock.skip(2 * http.CONNECT_SECONDS)
        return open_socket(info)

    monkeypatch.setattr(http, "open_socket", then_paused)
    async with http.new_session(reuse=reuse) as session, session.get(rig.tool_url) as reply:
        assert reply.status == 200


@pytest.mark.parametrize("reuse", [True, False])
async def test_a_server_that_never_takes_the_connection_is_given_up(reuse):
    with socket.create_server(("127.0.0.1", 0)) as mute:  # it never answers the TLS handshake
        url = f"https://127.0.0.1:{mute.getsockname()[1]}"
        async with http.new_session(reuse=reuse) as session:
            with pytest.raises(aiohttp.ConnectionTimeoutError):
                await session.get(url, timeout=aiohttp.ClientTimeout(total=30, connect=0.1))
