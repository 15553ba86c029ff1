"""The blocking client and the asyncio one. Neither ever repeats a request: a run may have side effects."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self
from urllib.parse import quote, urlsplit
from uuid import UUID

import aiohttp

from shunter.client.connection import Connection
from shunter.client.results import Run, body_of, run_of

SIDECAR = "http://127.0.0.1:8700"


def _connection(url: str, api_key: str | None) -> Connection:
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"{url!r} is not an http:// or https:// URL")
    return Connection(url, api_key)


def _run(
    workflow: str,
    inputs: Mapping[str, Any] | None,
    outputs: Sequence[str],
    language: str | None,
    given: Mapping[str, Any] | None,
    tenant: str | None,
    spend_limit: float | None,
) -> tuple[str, bytes]:
    wanted = [outputs] if isinstance(outputs, str) else list(outputs)
    body = {"inputs": dict(inputs or {}), "outputs": wanted, "given": dict(given or {})}
    options = {"language": language, "tenant": tenant, "spendLimit": spend_limit}
    return _request("workflows", workflow, "runs", body | options)


def _feedback(run: str | UUID, ok: bool, expected: Mapping[str, Any] | None) -> tuple[str, bytes]:
    body = {"ok": ok, "expected": None if expected is None else dict(expected)}
    return _request("runs", str(run), "feedback", body)


def _request(kind: str, name: str, action: str, body: Mapping[str, Any]) -> tuple[str, bytes]:
    if not name.strip("."):
        raise ValueError(f"{name!r} cannot be a name or an id")
    text = json.dumps({key: value for key, value in body.items() if value is not None}, allow_nan=False)
    return f"/v1/{kind}/{quote(name, safe='')}/{action}", text.encode()


class Client:
    """`api_key` is for a shared router. `timeout` is in seconds; a workflow's own deadline also applies."""

    def __init__(self, url: str = SIDECAR, *, api_key: str | None = None, timeout: float = 600) -> None:
        import requests  # here, so that a program with only the asyncio client does not load it

        self._to, self._timeout = _connection(url, api_key), timeout
        self._session = requests.Session()
        self._session.trust_env = not url.startswith("http://")  # a proxy cannot reach a sidecar

    def run(
        self,
        workflow: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        outputs: Sequence[str] = (),
        language: str | None = None,
        given: Mapping[str, Any] | None = None,
        tenant: str | None = None,
        spend_limit: float | None = None,
    ) -> Run:
        return run_of(self._send(*_run(workflow, inputs, outputs, language, given, tenant, spend_limit)))

    def feedback(self, run_id: str | UUID, *, ok: bool, expected: Mapping[str, Any] | None = None) -> None:
        self._send(*_feedback(run_id, ok, expected))

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _send(self, path: str, body: bytes) -> dict[str, Any]:
        to = self._to
        try:
            reply = self._session.post(
                to.url + path, body, headers=to.headers, timeout=self._timeout, allow_redirects=False
            )
        except OSError as error:  # as every error of requests is
            raise to.unreachable(error, self._timeout) from error
        return body_of(to.url + path, reply.status_code, reply.headers, reply.content)


class AsyncClient:
    """As `Client`, for one event loop."""

    def __init__(self, url: str = SIDECAR, *, api_key: str | None = None, timeout: float = 600) -> None:
        self._to, self._timeout = _connection(url, api_key), timeout
        self._session: aiohttp.ClientSession | None = None

    async def run(
        self,
        workflow: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        outputs: Sequence[str] = (),
        language: str | None = None,
        given: Mapping[str, Any] | None = None,
        tenant: str | None = None,
        spend_limit: float | None = None,
    ) -> Run:
        return run_of(
            await self._send(*_run(workflow, inputs, outputs, language, given, tenant, spend_limit))
        )

    async def feedback(
        self, run_id: str | UUID, *, ok: bool, expected: Mapping[str, Any] | None = None
    ) -> None:
        await self._send(*_feedback(run_id, ok, expected))

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _send(self, path: str, body: bytes) -> dict[str, Any]:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        return await self._to.send(self._session, "POST", path, body, self._timeout)
