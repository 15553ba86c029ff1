"""A client for the API server. Every call ends within a timeout, and every failure is a `KubeError`."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import orjson
from kubernetes.aio.client.rest import RESTClientObject

from shunter import __version__
from shunter.runtime.errors import FatalError
from shunter.runtime.kube.credentials import Connection, CredentialsError, connection_of, load_configuration
from shunter.runtime.kube.kinds import Kind

log = logging.getLogger(__name__)

Object = dict[str, Any]

FIELD_MANAGER = "shunter"
_REREAD_CREDENTIALS_SECONDS = 60
_LEAST_WRITE_SECONDS = 0.05
_MAX_TRIES = 5


class KubeError(Exception):
    """`status` is the HTTP status, or 0 if the server could not be reached or did not answer in time."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Listing:
    items: list[Object]
    resource_version: str


class Kube:
    """Made by `connect`, and safe to share between tasks. A `namespace` of None means the whole cluster."""

    def __init__(self, kubeconfig: Path | None, configuration: Any, timeout: float) -> None:
        self._kubeconfig = kubeconfig
        self._timeout = timeout
        self._http = RESTClientObject(configuration)
        self._connection = connection_of(configuration)
        self._read_at = time.monotonic()
        self._seconds_left: Callable[[], float] = lambda: math.inf

    def write_only_while(self, seconds_left: Callable[[], float]) -> None:
        """From now on a write is sent only if that is positive, and both ends give it up by then."""
        self._seconds_left = seconds_left

    async def get(
        self, kind: Kind, namespace: str | None, name: str, subresource: str | None = None
    ) -> Object | None:
        try:
            return await self._call("GET", kind.path(namespace, name, subresource))
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def resources(self, group: str, version: str) -> Sequence[Object]:
        """What the server has in that version of an API group, subresources included."""
        try:
            found = await self._call("GET", f"/apis/{quote(group, safe='')}/{quote(version, safe='')}")
        except KubeError as error:
            if error.status == 404:
                return []
            raise
        return found.get("resources") or []

    async def list(
        self, kind: Kind, namespace: str | None, label_selector: str | None = None, page_size: int = 250
    ) -> Listing:
        query = {"limit": str(page_size)}
        if label_selector:
            query["labelSelector"] = label_selector
        items = []
        while True:
            page = await self._call("GET", kind.path(namespace), query)
            # Built-in kinds leave these two out of a list's items.
            header = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
            items += [header | item for item in page["items"] or ()]
            if not page["metadata"].get("continue"):
                return Listing(items, page["metadata"]["resourceVersion"])
            query["continue"] = page["metadata"]["continue"]

    async def create(
        self, kind: Kind, namespace: str | None, body: Mapping[str, Any], *, dry_run: bool = False
    ) -> Object:
        query = {"fieldManager": FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {})
        return await self._call("POST", kind.path(namespace), query, body)

    async def replace(
        self,
        kind: Kind,
        namespace: str | None,
        name: str,
        body: Mapping[str, Any],
        subresource: str | None = None,
        field_manager: str = FIELD_MANAGER,
    ) -> Object:
        """Fails with 409 if `body` carries a resourceVersion that is no longer the latest."""
        path = kind.path(namespace, name, subresource)
        return await self._call("PUT", path, {"fieldManager": field_manager}, body)

    async def merge_patch(
        self,
        kind: Kind,
        namespace: str | None,
        name: str,
        patch: Mapping[str, Any],
        subresource: str | None = None,
    ) -> Object:
        path = kind.path(namespace, name, subresource)
        return await self._call("PATCH", path, {"fieldManager": FIELD_MANAGER}, patch)

    async def delete(self, kind: Kind, namespace: str | None, name: str) -> None:
        """An object that is already gone counts as deleted."""
        try:
            await self._call("DELETE", kind.path(namespace, name))
        except KubeError as error:
            if error.status != 404:
                raise

    async def connection(self) -> Connection:
        """The server and the credentials as they are now. If they cannot be read, the last ones stand."""
        self._read_at = time.monotonic()
        try:
            self._connection = connection_of(await load_configuration(self._kubeconfig))
        except CredentialsError as error:
            log.warning("keeping the previous credentials: %s", error)
        return self._connection

    @asynccontextmanager
    async def session(self) -> AsyncIterator[tuple[aiohttp.ClientSession, str]]:
        """One with our credentials, and the server's URL, for a few calls through the server's proxy."""
        connection, headers = await self.connection(), {"User-Agent": f"shunter/{__version__}"}
        if connection.token:
            headers["Authorization"] = f"Bearer {connection.token}"

        async def named(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.server_hostname = self._http.configuration.tls_server_name
            return await send(request)

        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._http.ssl_context),
            headers=headers,
            proxy=connection.proxy_url,
            trust_env=True,
            middlewares=[named],
        ) as session:
            yield session, connection.server

    async def close(self) -> None:
        await self._http.close()

    async def _call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Mapping[str, Any] | None = None,
    ) -> Object:
        timeout = self._timeout
        if method != "GET" and (left := self._seconds_left()) < timeout:
            if left < _LEAST_WRITE_SECONDS:
                raise KubeError(0, f"{method} {path}: not sent, since this controller does not lead")
            timeout, query = left, {**(query or {}), "timeout": f"{left:.3f}s"}
        target = f"{path}?{urlencode(query)}" if query else path
        return _decode(*await self._exchange(method, target, body, timeout))

    async def _exchange(
        self, method: str, target: str, body: Mapping[str, Any] | None, timeout: float
    ) -> tuple[int, bytes]:
        """The status and the body, whatever they are. `Retry-After` is obeyed if it fits in `timeout`."""
        path, deadline = target.partition("?")[0], time.monotonic() + timeout
        try:
            async with asyncio.timeout(timeout):
                if time.monotonic() - self._read_at > _REREAD_CREDENTIALS_SECONDS:
                    await self.connection()
                used = self._connection
                status, reply, wait = await self._send(used, method, target, body)
                if status == 401 and (fresh := await self.connection()) != used:
                    status, reply, wait = await self._send(fresh, method, target, body)
                for _ in range(_MAX_TRIES - 1):
                    if wait is None or time.monotonic() + wait >= deadline:
                        break
                    await asyncio.sleep(wait)
                    status, reply, wait = await self._send(self._connection, method, target, body)
        except TimeoutError:
            raise KubeError(0, f"{method} {path}: no answer within {timeout:.3g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise KubeError(0, f"{method} {path}: {error}") from error
        return status, reply

    async def _send(
        self, connection: Connection, method: str, target: str, body: Mapping[str, Any] | None
    ) -> tuple[int, bytes, int | None]:
        """The status, the body, and the seconds after which the server asks for the request again."""
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
            "User-Agent": f"shunter/{__version__}",
        }
        if connection.token:
            headers["Authorization"] = f"Bearer {connection.token}"
        response = await self._http.request(method, connection.server + target, headers=headers, body=body)
        # After a 5xx, a write may have been made.
        again = response.status == 429 or (response.status >= 500 and method == "GET")
        wait = response.headers.get("Retry-After", "")[:9]
        return response.status, await response.read(), int(wait) if again and wait.isdecimal() else None


def _decode(status: int, reply: bytes) -> Object:
    try:
        value = orjson.loads(reply)
    except orjson.JSONDecodeError:
        value = None
    if not isinstance(value, dict):
        text = reply[:200].decode(errors="replace").strip()
        raise KubeError(status if status >= 300 else 0, f"HTTP {status}: {text}")
    if status >= 300:
        raise KubeError(status, str(value.get("message") or f"HTTP {status}"))
    return value


@asynccontextmanager
async def connect(kubeconfig: Path | None, *, timeout: float = 20) -> AsyncIterator[Kube]:
    """With no `kubeconfig`, uses the pod's ServiceAccount, and never `KUBECONFIG` or `~/.kube/config`."""
    try:
        kube = Kube(kubeconfig, await load_configuration(kubeconfig), timeout)
    except CredentialsError as error:
        raise FatalError(str(error)) from None
    except OSError as error:
        raise FatalError(f"cannot load the certificates for the API server: {error}") from None
    try:
        yield kube
    finally:
        await kube.close()
