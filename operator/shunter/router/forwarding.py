"""An application's own call to a model, and its way to one backend and back."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from shunter.engine.dispatch import Permit
from shunter.engine.plan_selector import START_RETRY_SECONDS
from shunter.engine.ports import Forwarding, Ports, Relayed, ResponseSink
from shunter.load.backend_state import FlowQueue, Outage
from shunter.router.sink import HttpSink
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint

_PASSED_HEADERS = ("traceparent", "tracestate", "X-Request-Id")
# A caller must not jump the backend's queue, and `shunter` is addressed to us.
_STRIPPED_FIELDS = ("priority", "shunter")


@dataclass(slots=True)
class AppCall:
    path: str  # below /v1
    raw: bytes
    body: dict[str, Any]
    headers: Mapping[str, str]
    sink: HttpSink
    own_key: str | None  # the caller's Authorization, where that is meant for a backend and not for us

    @property
    def streams(self) -> bool:
        return self.body.get("stream") is True

    def for_endpoint(self, backend: str, endpoint: Endpoint) -> Forwarding:
        """The caller's own key goes only to the backend that it named."""
        raw = self.raw
        if self.body.get("model") != endpoint.model or any(name in self.body for name in _STRIPPED_FIELDS):
            body = json.loads(raw) if data.may_lose_digits(raw) else self.body
            raw = data.dumps(
                {k: v for k, v in body.items() if k not in _STRIPPED_FIELDS} | {"model": endpoint.model}
            )
        headers = {name: self.headers[name] for name in _PASSED_HEADERS if name in self.headers}
        if self.own_key and self.body.get("model") in (backend, endpoint.model):
            headers["Authorization"] = self.own_key
        return Forwarding(self.path, raw, headers, self.streams, self._choices())

    def _choices(self) -> int:
        n, prompt = self.body.get("n"), self.body.get("prompt")
        # A list of numbers is one prompt, as tokens.
        prompts = sum(not isinstance(one, int) for one in prompt) if isinstance(prompt, list) else 1
        return max(1, prompts) * (n if isinstance(n, int) else 1)

    async def reply(self, relayed: Relayed) -> web.StreamResponse:
        if relayed.body is None:
            return await self.sink.end()
        return web.Response(body=relayed.body, content_type=relayed.content_type, headers=self.sink.headers)


async def forward(
    ports: Ports,
    call: AppCall,
    flow: FlowQueue,
    endpoint: Endpoint,
    *,
    planned: bool,
    through: ResponseSink | None = None,
) -> Relayed:
    """A call that is not `planned` is counted towards the load but never held back."""
    assert ports.relay is not None
    backend, now = flow.spec.backend, asyncio.get_running_loop().time()
    if not planned and flow.state.pressure(flow, now).outage is Outage.NO_REPLICA:
        flow.state.diverted.add(flow.spec.pace.service_seconds, now)
        raise RunError(
            Code.BACKEND_UNAVAILABLE, f"{backend} has no ready replica", retry_after=START_RETRY_SECONDS
        )
    call.sink.headers["Shunter-Backend"] = backend
    request = call.for_endpoint(backend, endpoint)
    async with Permit(flow, timed=planned and call.streams) as started:
        return await ports.relay.forward(endpoint, request, through or call.sink, started)
