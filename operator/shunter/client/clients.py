"""The blocking client and the asyncio one. They repeat only a request for events, which has no effect."""

import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

import aiohttp

from shunter.client import calls
from shunter.client.calls import Call, RunId
from shunter.client.connection import Connection
from shunter.client.following import Follower, is_stream, no_stream
from shunter.client.results import (
    Approval,
    Event,
    Run,
    RunStatus,
    ShunterError,
    approval_of,
    approvals_in,
    body_of,
    result_of,
    run_of,
    status_of,
)

if TYPE_CHECKING:
    import requests

SIDECAR = "http://127.0.0.1:8700"


def _connection(url: str, api_key: str | None) -> Connection:
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"{url!r} is not an http:// or https:// URL")
    return Connection(url, api_key)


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
        conversation: str | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        options = outputs, language, given, tenant, spend_limit, conversation, idempotency_key
        return run_of(self._send(calls.run(workflow, inputs, *options)))

    def start(
        self,
        workflow: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        outputs: Sequence[str] = (),
        language: str | None = None,
        given: Mapping[str, Any] | None = None,
        tenant: str | None = None,
        spend_limit: float | None = None,
        conversation: str | None = None,
        idempotency_key: str | None = None,
    ) -> RunStatus:
        """Begins a run of a durable workflow in the background."""
        options = outputs, language, given, tenant, spend_limit, conversation, idempotency_key
        return status_of(self._send(calls.run(workflow, inputs, *options, background=True)))

    def status(self, run_id: RunId) -> RunStatus:
        return status_of(self._send(calls.status(run_id)))

    def events(self, run_id: RunId, *, after: str | None = None) -> Iterator[Event]:
        """From its start, or after the event with that id, until it ends. A broken stream is joined again."""
        follower = Follower(run_id, after)
        while True:
            call, failure = follower.call(), None
            try:
                with self._request(call, stream=True) as reply:
                    if not is_stream(reply.status_code, reply.headers):
                        raise no_stream(
                            self._to.url + call.path, reply.status_code, reply.headers, reply.content
                        )
                    follower.joined()
                    for chunk in reply.iter_content(None):
                        yield from follower.feed(chunk)
            except OSError as error:
                failure = self._to.unreachable(error, self._timeout)
            except ShunterError as error:
                failure = error
            if follower.ended:
                return
            time.sleep(follower.pause_after(failure))

    def wait(self, run_id: RunId) -> Run:
        """Until it ends, however long that takes. One that failed or was cancelled raises ShunterError."""
        return result_of(list(self.events(run_id))[-1])

    def cancel(self, run_id: RunId) -> RunStatus:
        return status_of(self._send(calls.cancel(run_id)))

    def approvals(self, *, workflow: str | None = None, run_id: RunId | None = None) -> list[Approval]:
        """All that wait for an answer, oldest first."""
        found, cursor = list[Approval](), None
        while True:
            page = self._send(calls.approvals(workflow, run_id, cursor))
            found += approvals_in(page)
            if not (cursor := page.get("next")):
                return found

    def answer(
        self, run_id: RunId, step: str, *, approved: bool, value: Any = None, by: str | None = None
    ) -> Approval:
        """A `value` takes the place of the one that was proposed."""
        return approval_of(self._send(calls.answer(run_id, step, approved, value, by)))

    def forget(self, workflow: str, conversation: str, *, tenant: str | None = None) -> None:
        self._send(calls.forget(workflow, conversation, tenant))

    def feedback(self, run_id: RunId, *, ok: bool, expected: Mapping[str, Any] | None = None) -> None:
        self._send(calls.feedback(run_id, ok, expected))

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _send(self, call: Call) -> dict[str, Any]:
        try:
            reply = self._request(call)
        except OSError as error:  # as every error of requests is
            raise self._to.unreachable(error, self._timeout) from error
        return body_of(self._to.url + call.path, reply.status_code, reply.headers, reply.content)

    def _request(self, call: Call, *, stream: bool = False) -> "requests.Response":
        return self._session.request(
            call.method,
            self._to.url + call.path,
            data=call.body,
            headers={**self._to.headers, **call.headers},
            timeout=self._timeout,
            allow_redirects=False,
            stream=stream,
        )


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
        conversation: str | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        options = outputs, language, given, tenant, spend_limit, conversation, idempotency_key
        return run_of(await self._send(calls.run(workflow, inputs, *options)))

    async def start(
        self,
        workflow: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        outputs: Sequence[str] = (),
        language: str | None = None,
        given: Mapping[str, Any] | None = None,
        tenant: str | None = None,
        spend_limit: float | None = None,
        conversation: str | None = None,
        idempotency_key: str | None = None,
    ) -> RunStatus:
        options = outputs, language, given, tenant, spend_limit, conversation, idempotency_key
        return status_of(await self._send(calls.run(workflow, inputs, *options, background=True)))

    async def status(self, run_id: RunId) -> RunStatus:
        return status_of(await self._send(calls.status(run_id)))

    def events(self, run_id: RunId, *, after: str | None = None) -> AsyncIterator[Event]:
        return self._to.follow(self._opened(), Follower(run_id, after), self._timeout or None)

    async def wait(self, run_id: RunId) -> Run:
        return result_of([event async for event in self.events(run_id)][-1])

    async def cancel(self, run_id: RunId) -> RunStatus:
        return status_of(await self._send(calls.cancel(run_id)))

    async def approvals(self, *, workflow: str | None = None, run_id: RunId | None = None) -> list[Approval]:
        found, cursor = list[Approval](), None
        while True:
            page = await self._send(calls.approvals(workflow, run_id, cursor))
            found += approvals_in(page)
            if not (cursor := page.get("next")):
                return found

    async def answer(
        self, run_id: RunId, step: str, *, approved: bool, value: Any = None, by: str | None = None
    ) -> Approval:
        return approval_of(await self._send(calls.answer(run_id, step, approved, value, by)))

    async def forget(self, workflow: str, conversation: str, *, tenant: str | None = None) -> None:
        await self._send(calls.forget(workflow, conversation, tenant))

    async def feedback(self, run_id: RunId, *, ok: bool, expected: Mapping[str, Any] | None = None) -> None:
        await self._send(calls.feedback(run_id, ok, expected))

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _send(self, call: Call) -> dict[str, Any]:
        return await self._to.send(self._opened(), call, self._timeout)

    def _opened(self) -> aiohttp.ClientSession:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        return self._session
