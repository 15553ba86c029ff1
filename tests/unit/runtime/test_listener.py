"""Which connections a listener closes."""

import asyncio

import pytest
from aiohttp import web

from shunter.runtime import listener

HEAD = b"POST / HTTP/1.1\r\nHost: here\r\nContent-Length: 2\r\n\r\n"
LIMIT = 0.3

pytestmark = pytest.mark.usefixtures("idle_clock")


@pytest.fixture
async def connection(monkeypatch):
    async def echo(request):
        return web.Response(body=await request.read())

    monkeypatch.setattr(listener, "HEADER_SECONDS", LIMIT)
    app = web.Application()
    app.router.add_post("/", echo)
    async with listener.listening(app, "127.0.0.1", 0) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        yield reader, writer
        writer.close()


async def ask(connection, *pieces, pause=0):
    reader, writer = connection
    for piece in pieces:
        writer.write(piece)
        await asyncio.sleep(pause)
    return (await reader.readuntil(b"\r\n\r\nhi")).split()[1]


@pytest.mark.parametrize(("earlier", "sent"), [(0, b""), (0, HEAD[:20]), (1, HEAD[:20])])
async def test_a_connection_whose_headers_never_end_is_closed(connection, earlier, sent):
    for _ in range(earlier):
        await ask(connection, HEAD + b"hi")
    connection[1].write(sent)
    assert await asyncio.wait_for(connection[0].read(), 10) == b""


async def test_headers_that_trickle_gain_no_time(connection):
    with pytest.raises((asyncio.IncompleteReadError, ConnectionError)):
        await ask(connection, *(bytes([byte]) for byte in HEAD + b"hi"), pause=LIMIT / 20)


async def test_an_idle_connection_stays_open_between_requests(connection):
    await ask(connection, HEAD[:20], HEAD[20:], b"hi", pause=0.001)
    await asyncio.sleep(2 * LIMIT)
    assert await ask(connection, HEAD + b"hi") == b"200"


async def test_a_slow_body_is_not_taken_for_late_headers(connection):
    assert await ask(connection, HEAD, b"h", b"i", pause=1.5 * LIMIT) == b"200"
