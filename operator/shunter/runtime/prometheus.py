"""Instant queries. The client is synchronous, so each query has a thread, and none waits for another."""

import asyncio
import re
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shunter.runtime.errors import FatalError

QUERY_SECONDS = 4.0
MAX_QUERIES = 1024  # at once, counting those given up on whose threads have not ended


class QueryFailed(Exception):
    """Its words can follow the query's text."""


@dataclass(frozen=True)
class Series:
    name: str
    labels: Mapping[str, str]
    value: float

    @property
    def replica(self) -> str:
        return self.labels.get("pod") or self.labels.get("instance", "")

    @property
    def engine(self) -> tuple[str, str, str]:
        """Data-parallel engines add up. Tensor-parallel ranks, and a pod scraped twice, only repeat."""
        return self.replica, self.labels.get("engine", ""), self.labels.get("dp_rank", "")


@dataclass(frozen=True)
class PrometheusSettings:
    url: str
    token_file: Path | None
    ca_file: Path | None
    tenant: str | None
    tenant_header: str


class Prometheus:
    def __init__(self, settings: PrometheusSettings) -> None:
        # Imported here, so that a process with no Prometheus does not pay for them.
        import requests
        from prometheus_api_client import PrometheusConnect

        if not re.fullmatch(r"https?://[^/?#@\s]+(/[^?#\s]*)?", settings.url):
            raise FatalError("Prometheus' URL must start with http:// or https://, and hold no credentials")
        self._settings = settings
        self._room = threading.Semaphore(MAX_QUERIES)
        url, session = settings.url.rstrip("/"), requests.Session()
        session.trust_env = False
        session.max_redirects = 0
        session.hooks["response"].append(_refuse_partial)
        session.verify = str(settings.ca_file) if settings.ca_file else True
        self._client = PrometheusConnect(url, session=session, timeout=QUERY_SECONDS)
        session.mount(url, requests.adapters.HTTPAdapter(pool_maxsize=MAX_QUERIES, max_retries=0))

    async def query(self, text: str) -> list[Series]:
        """Raises QueryFailed."""
        if not self._room.acquire(blocking=False):
            raise QueryFailed("was not sent, since too many queries are unanswered")
        answer: Future[list[Series]] = Future()
        answer.set_running_or_notify_cancel()
        threading.Thread(target=self._answer, args=(text, answer), daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(answer), QUERY_SECONDS)
        except TimeoutError:
            raise QueryFailed(_LATE) from None

    def _answer(self, text: str, answer: Future[list[Series]]) -> None:
        try:
            self._client.headers = self._headers()
            answer.set_result(_series(self._client.custom_query(text, {"timeout": f"{QUERY_SECONDS:g}"})))
        except Exception as error:  # noqa: BLE001 - it is raised where the answer is awaited
            answer.set_exception(error if isinstance(error, QueryFailed) else QueryFailed(_cause(error)))
        finally:
            self._room.release()

    def _headers(self) -> dict[str, str]:
        settings = self._settings
        headers = {settings.tenant_header: settings.tenant} if settings.tenant else {}
        if settings.token_file:
            try:
                token = settings.token_file.read_text().strip()  # each time, since tokens are rotated
            except (OSError, ValueError):
                raise QueryFailed("was not sent, since Prometheus' token file cannot be read") from None
            headers["Authorization"] = f"Bearer {token}"
        return headers


_LATE = f"got no answer from Prometheus within {QUERY_SECONDS:g} s"


def _refuse_partial(reply: Any, **_: object) -> None:
    """Thanos and Mimir answer with what they could get, and a warning. VictoriaMetrics sets a flag."""
    if reply.status_code == 200 and (b'"warnings"' in reply.content or b'"isPartial"' in reply.content):
        body = reply.json()
        # Prometheus' remarks on a query's form say nothing of its data.
        warnings = [text for text in body.get("warnings") or () if not text.startswith("PromQL info")]
        if warnings or body.get("isPartial"):
            raise QueryFailed("got a result with warnings, which may be partial")


def _series(result: list[object]) -> list[Series]:
    match result:
        case [int() | float(), str(scalar)]:
            return [Series("", {}, float(scalar))]
    series = []
    for row in result:
        match row:
            case {"metric": dict(labels), "value": [_, str(value)]}:
                series.append(Series(labels.get("__name__", ""), labels, float(value)))
            case _:
                raise QueryFailed("does not give an instant vector")
    return series


def _cause(error: Exception) -> str:
    """Tenants read this, so it has none of the error's own text, which may quote a header or a reply."""
    from requests import exceptions

    if isinstance(error, exceptions.Timeout):
        return _LATE
    if isinstance(error, exceptions.SSLError):
        return "failed: TLS to Prometheus failed; check its CA"
    if isinstance(error, exceptions.ConnectionError):
        return "failed: Prometheus cannot be reached"
    if status := re.match(r"HTTP Status Code (\d+)", str(error)):
        return f"failed: Prometheus answered {status[1]}"
    return f"failed: {type(error).__name__}"
