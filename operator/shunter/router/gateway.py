"""The router as an owner's gateway: it holds the backends' keys, and lets teams call what they were granted.

Nothing that a caller sends is trusted. Its namespace comes from its token, and its backends, priority and
quotas from that namespace's grants.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from shunter.engine.ports import Meter
from shunter.load.backend_state import MAX_HELD
from shunter.models.call import CallRecord
from shunter.models.caller import Observer
from shunter.router.app import Router
from shunter.router.app_call import AppCall
from shunter.router.callers import OPEN_PATHS, key_in
from shunter.router.metrics import Metrics
from shunter.router.model_routes import ModelRoutes
from shunter.router.passing import pass_through
from shunter.router.replies import error_body, in_shape, json_reply
from shunter.runtime.kube.client import KubeError, connect
from shunter.runtime.kube.tokens import Identity, TokenReviewer
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.delivery import BACKEND_HEADER, gateway_audience

MAX_LABELS = 1000  # for each team: the workflows, steps and callers that its costs are split by

_caller: ContextVar[Identity] = ContextVar("caller")


@dataclass(slots=True)
class _Account(Observer):
    metrics: Metrics
    meter: Meter
    team: str
    labels: tuple[str, str, str]

    def call_ended(self, call: CallRecord) -> None:
        workflow, step, caller = self.labels
        self.metrics.observe_team(self.team, call)
        self.meter.note(call, workflow, step, namespace=self.team, caller=caller)


class _TeamRoutes(ModelRoutes):
    """Every call passes to the backend that it names."""

    def __init__(self, router: Router, owner: str) -> None:
        super().__init__(router.catalog, router.ports, router.metrics, router.runs, pass_keys=False)
        self._owner = owner
        self._labels: dict[str, set[tuple[str, str, str]]] = {}

    async def _route(self, call: AppCall) -> web.StreamResponse:
        team, body = _caller.get().namespace or "", call.request.body
        backend = self._backend(team, call.headers.get(BACKEND_HEADER), body["model"])
        if body.get("background"):
            raise RunError(
                Code.INVALID_REQUEST, "a gateway takes no background call, whose tokens it cannot count"
            )
        endpoint, spec = self._catalog.teams.ways[team][backend]
        if len((flow := self._catalog.traffic.flow(spec)).held) >= MAX_HELD:
            raise RunError(Code.OVERLOADED, f"this namespace's queue for {backend} is full", retry_after=1)
        call.sink.own_headers[BACKEND_HEADER] = name = f"{self._owner}/{backend}"
        account = _Account(self._metrics, self._ports.meter, team, self._labels_of(team, call))
        reply = await pass_through(
            self._catalog, self._ports.models, name, call.request, call.sink, account, way=(endpoint, flow)
        )
        return await call.sink.relay(reply)

    def _backend(self, team: str, named: str | None, model: str) -> str:
        """A sidecar names it in a header, since two backends may serve one model."""
        ways, name = self._catalog.teams.ways.get(team, {}), (named or model).removeprefix(f"{self._owner}/")
        if name in ways:
            return name
        if not named and (serving := [name for name, (to, _) in ways.items() if to.model == model]):
            return min(serving)
        message = f'no ModelGrant lets namespace {team} call "{(named or model)[:300]}" through this gateway'
        raise RunError(Code.BACKEND_WITHDRAWN, message)

    def _labels_of(self, team: str, call: AppCall) -> tuple[str, str, str]:
        """They are the team's own word, and only split its own costs."""
        workflow, step = (call.headers.get(name, "")[:253] for name in ("Shunter-Workflow", "Shunter-Step"))
        if not (workflow + step).isascii() or not (workflow + step).isprintable():
            workflow = step = ""
        labels, known = (workflow, step, _caller.get().account), self._labels.setdefault(team, set())
        if len(known) < MAX_LABELS:
            known.add(labels)
        return labels if labels in known else ("", "", "(other)")

    def _names(self) -> list[str]:
        ways = self._catalog.teams.ways.get(_caller.get().namespace or "", {})
        aliases = (
            alias for name, (to, _) in ways.items() for alias in (f"{self._owner}/{name}", name, to.model)
        )
        return list(dict.fromkeys(aliases))


class Gateway:
    def __init__(self, router: Router, owner: str, tokens: TokenReviewer) -> None:
        self._router, self._owner, self._tokens = router, owner, tokens

    def app(self) -> web.Application:
        app = self._router.model_app(_TeamRoutes(self._router, self._owner))
        app.middlewares.insert(0, self._admit)
        return app

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in OPEN_PATHS:
            return await handler(request)
        try:
            caller = await self._tokens.identity_of(key_in(request))
        except KubeError:
            return self._refusal(request, 503, "not_ready", "tokens cannot be reviewed now")
        if caller is None or caller.namespace is None:
            message = (
                f'send a ServiceAccount token of audience "{gateway_audience(self._owner)}" as the API key'
            )
            return self._refusal(request, 401, "invalid_api_key", message)
        if not self._router.catalog.synced:
            return self._refusal(
                request, 503, "not_ready", "the gateway has not yet heard from the controller"
            )
        _caller.set(caller)
        return await handler(request)

    def _refusal(self, request: web.Request, status: int, code: str, message: str) -> web.StreamResponse:
        self._router.metrics.rejected.labels(code).inc()
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {"Retry-After": "1"}
        return in_shape(request, json_reply(error_body(status, code, message), status, headers))


@asynccontextmanager
async def gateway_app(router: Router, owner: str, kubeconfig: Path | None) -> AsyncIterator[web.Application]:
    async with connect(kubeconfig) as kube:
        yield Gateway(router, owner, TokenReviewer(kube, gateway_audience(owner))).app()
