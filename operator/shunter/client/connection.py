"""How to speak HTTP to a router. The public clients and Shunter's own commands share it; it is not public."""

import asyncio
import errno
import re
from typing import Any

import aiohttp
from yarl import URL

from shunter.client.results import ShunterError, body_of


def in_full(given: str) -> str:
    """A server as people type it, with or without its scheme. Raises ValueError."""
    url = given.strip() if "://" in given else f"http://{given.strip()}"
    if not re.fullmatch(r"https?://[^/?#@\s]+(/[^?#\s]*)?", url, re.I):
        raise ValueError("a server's URL must look like http://HOST:PORT, with no password or query")
    return url.rstrip("/")


class Connection:
    """It never repeats a request, and follows no redirect, which would take the key elsewhere."""

    def __init__(self, url: str, key: str | None) -> None:
        self.url, self.key = url.rstrip("/").removesuffix("/v1"), (key or "").strip() or None
        self.headers = {"Content-Type": "application/json"}
        if self.key:
            self.headers["Authorization"] = f"Bearer {self.key}"

    async def send(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        body: bytes | None,
        seconds: float | None,
    ) -> dict[str, Any]:
        """`path` is percent-encoded. Anything but a success raises ShunterError."""
        try:
            url = URL(str(URL(self.url)) + path, encoded=True)
            async with (
                asyncio.timeout(seconds or None),
                session.request(method, url, data=body, headers=self.headers, allow_redirects=False) as reply,
            ):
                return body_of(self.url + path, reply.status, reply.headers, await reply.read())
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise self.unreachable(error, seconds) from error

    def unreachable(self, error: Exception, seconds: float | None) -> ShunterError:
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = "connection refused" if error.errno == errno.ECONNREFUSED else error.os_error
            return ShunterError(f"cannot reach {self.url}: {cause}", "unreachable")
        cause = str(error) or (f"none came within {seconds:g} s" if seconds else type(error).__name__)
        return ShunterError(f"no reply from {self.url}: {cause}", "unreachable")
