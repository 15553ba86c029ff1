"""How to speak HTTP to a router. The public clients and Shunter's own commands share it; it is not public."""

import asyncio
import errno
import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any

import aiohttp
from yarl import URL

from shunter.client.calls import Call
from shunter.client.following import Follower, is_stream, no_stream
from shunter.client.results import Event, ShunterError, body_of


def in_full(given: str) -> str:
    """A server as people type it, with or without its scheme. Raises ValueError."""
    url = given.strip() if "://" in given else f"http://{given.strip()}"
    if not re.fullmatch(r"https?://[^/?#@\s]+(/[^?#\s]*)?", url, re.I):
        raise ValueError("a server's URL must look like http://HOST:PORT, with no password or query")
    return url.rstrip("/")


class Connection:
    """It repeats only a request for events, and follows no redirect, which would take the key elsewhere."""

    def __init__(self, url: str, key: str | None) -> None:
        self.url, self.key = url.rstrip("/").removesuffix("/v1"), (key or "").strip() or None
        self.headers = {"Content-Type": "application/json"}
        if self.key:
            self.headers["Authorization"] = f"Bearer {self.key}"

    async def send(self, session: aiohttp.ClientSession, call: Call, seconds: float | None) -> dict[str, Any]:
        """Anything but a success raises ShunterError."""
        try:
            async with asyncio.timeout(seconds or None), self._request(session, call) as reply:
                return body_of(self.url + call.path, reply.status, reply.headers, await reply.read())
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise self.unreachable(error, seconds) from error

    async def follow(
        self, session: aiohttp.ClientSession, follower: Follower, seconds: float | None
    ) -> AsyncIterator[Event]:
        """A stream that breaks, or is silent for `seconds`, is joined again where it left off."""
        quiet = aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds)
        while True:
            call, failure = follower.call(), None
            try:
                async with self._request(session, call, timeout=quiet) as reply:
                    if not is_stream(reply.status, reply.headers):
                        raise no_stream(self.url + call.path, reply.status, reply.headers, await reply.read())
                    follower.joined()
                    async for chunk in reply.content.iter_any():
                        for event in follower.feed(chunk):
                            yield event
            except (aiohttp.ClientError, TimeoutError) as error:
                failure = self.unreachable(error, seconds)
            except ShunterError as error:
                failure = error
            if follower.ended:
                return
            await asyncio.sleep(follower.pause_after(failure))

    def _request(
        self, session: aiohttp.ClientSession, call: Call, **options: Any
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        url, headers = URL(str(URL(self.url)) + call.path, encoded=True), {**self.headers, **call.headers}
        return session.request(
            call.method, url, data=call.body, headers=headers, allow_redirects=False, **options
        )

    def unreachable(self, error: Exception, seconds: float | None) -> ShunterError:
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = "connection refused" if error.errno == errno.ECONNREFUSED else error.os_error
            return ShunterError(f"cannot reach {self.url}: {cause}", "unreachable")
        cause = str(error) or (f"none came within {seconds:g} s" if seconds else type(error).__name__)
        return ShunterError(f"no reply from {self.url}: {cause}", "unreachable")
