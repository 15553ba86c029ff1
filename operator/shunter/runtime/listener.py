"""Serving an aiohttp application."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial

from aiohttp import web

from shunter.runtime.errors import FatalError
from shunter.runtime.process import allow_many_files

HEADER_SECONDS = 30.0


class _Connection(web.RequestHandler):
    """Closes if a request's headers are late: counted from the opening, and later from their first byte.

    aiohttp has no such timer. Headers that come in one piece on an open connection set none here either.
    """

    _header_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._await_headers()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        requests, idle = self._request_count, self._waiter is not None and not self._waiter.done()
        super().data_received(data)
        if self._request_count != requests:
            self._stop_timer()
        elif idle and data:
            self._await_headers()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _await_headers(self) -> None:
        if self._header_timer is None:
            self._header_timer = self._loop.call_later(HEADER_SECONDS, self.force_close)

    def _stop_timer(self) -> None:
        if self._header_timer is not None:
            self._header_timer.cancel()
            self._header_timer = None


@asynccontextmanager
async def listening(
    app: web.Application,
    host: str | None,
    port: int,
    *,
    tls: ssl.SSLContext | None = None,
    drain_seconds: float = 25,
) -> AsyncIterator[int]:
    """Serves `app` during the block and yields its port. A `host` of None means every address.

    A handler is cancelled when its client leaves. At the end, open requests get `drain_seconds` to finish.
    """
    allow_many_files()
    patience = drain_seconds / 2  # aiohttp waits that long twice
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=patience)
    await runner.setup()
    assert runner.server is not None
    loop = asyncio.get_running_loop()
    connection = partial(_Connection, runner.server, loop=loop, access_log=None)  # type: ignore[arg-type]
    try:
        try:
            server = await loop.create_server(connection, host, port, ssl=tls, backlog=1024)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            raise FatalError(f"cannot listen on {host or '*'}:{port}: {cause}") from None
        with closing(server):
            yield server.sockets[0].getsockname()[1]
    finally:
        await runner.cleanup()
