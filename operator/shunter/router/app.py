"""The router's routes. The probe application has only those that are safe on the pod network."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from shunter.engine.ports import Ports
from shunter.router.admission import Admission, interruption
from shunter.router.audits import Auditor
from shunter.router.carried_values import add_conversation_routes
from shunter.router.catalog import Catalog
from shunter.router.durable.held import Means
from shunter.router.durable.holder import Holder
from shunter.router.durable.plans import Plans
from shunter.router.durable.routes import DurableRoutes
from shunter.router.heartbeats import Heartbeats
from shunter.router.metrics import Metrics
from shunter.router.model_routes import APIS, ModelRoutes
from shunter.router.outcomes import RunOutcomes
from shunter.router.peers import Peers
from shunter.router.recording.archive import Archive, add_routes
from shunter.router.recording.collected import Collected
from shunter.router.recording.history import History
from shunter.router.recording.recorder import Recorder
from shunter.router.recording.stored_conversations import CollectorConversations
from shunter.router.recording.stored_runs import CollectorRunStore
from shunter.router.replays import Replays
from shunter.router.replies import (
    cross_site_reply,
    error_body,
    failure_reply,
    in_shape,
    is_rebound,
    json_reply,
    unexpected_reply,
    uniform_errors,
)
from shunter.router.requests import MAX_BODY_BYTES
from shunter.router.runs import Runs
from shunter.router.sink import send_whole
from shunter.router.status import overview
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.delivery import DRAIN_SECONDS, PAYLOAD_MEGABYTES
from shunter.spec.formats.durable import LEASE_SECONDS
from shunter.spec.formats.recording import Recording
from shunter.spec.formats.replay import REPLAYS_PATH
from shunter.spec.formats.status import GRANTED_PATH, STATUS_PATH

_OWN_ORIGIN = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


class Router:
    def __init__(
        self,
        catalog: Catalog,
        ports: Ports,
        *,
        pass_keys: bool = True,
        recorder: Recorder | None = None,
        recording: Recording | None = None,
        peers: Peers | None = None,
        granted: Callable[[], Awaitable[list[dict[str, Any]]]] | None = None,
        payload_megabytes: int = PAYLOAD_MEGABYTES,
        drain_seconds: float = DRAIN_SECONDS,
        lease_seconds: float = LEASE_SECONDS,
    ) -> None:
        self.catalog, self._shared = catalog, not pass_keys
        self.peers, self._granted = peers, granted
        self.admission = Admission(payload_megabytes, drain_seconds)
        self.metrics = Metrics(catalog, self.admission.budget)
        self.archive: Archive = History(self.metrics)
        if recorder:
            conversations = CollectorConversations(recorder.outbox.link)
            ports = replace(ports, meter=recorder.costs, conversations=conversations)
            self.metrics.registry.register(recorder.outbox)
            self.archive = Collected(recorder, catalog, self.metrics, recording, shared=not pass_keys)
        self._replays = Replays(catalog, ports, self.metrics, self.archive)
        self.heartbeats = Heartbeats(catalog, recorder, self._replays) if recorder else None
        self.auditor = Auditor(catalog, ports, self.metrics, self.admission.budget)
        ports = replace(ports, audits=self.auditor)
        self.ports = ports
        outcomes, self.holder = RunOutcomes(catalog, self.metrics, self.archive), None
        if recorder:
            store = CollectorRunStore(recorder.outbox.link)
            means = Means(
                store, Plans(catalog, store), ports, outcomes, self.admission.budget, recorder.flush
            )
            self.holder = Holder(catalog, means, lease_seconds, drain_seconds)
        self.runs = Runs(ports, outcomes, self.holder)
        self._models = ModelRoutes(
            catalog, ports, self.metrics, self.runs, pass_keys=pass_keys, recording=recording, peers=peers
        )
        self._spans = ports.spans

    def probe_app(self) -> web.Application:
        app = self._probed(uniform_errors)
        app.router.add_get("/metrics", self._exposition)
        return app

    def model_app(self, models: ModelRoutes) -> web.Application:
        """The model routes alone, which are all that a gateway serves."""
        app = self._probed(self._admit)
        app.on_shutdown.append(self.admission.drain)
        app.router.add_get("/v1/models", models.models)
        app.router.add_get("/v1/models/{model:.+}", models.models)
        for api in APIS:
            app.router.add_post(f"/v1{api.path}", partial(models.call, api))
        return app

    def app(self) -> web.Application:
        app = self.model_app(self._models)
        app.router.add_get("/metrics", self._exposition)
        app.on_cleanup.append(self.auditor.close)
        app.router.add_post("/v1/workflows/{name}/runs", self.runs.start)
        app.router.add_get("/v1/workflows/{name}/bundle", self._bundle)
        DurableRoutes(self.holder, self.archive, shared=self._shared).add_to(app)
        add_routes(app, self.archive)
        add_conversation_routes(app, self.catalog, self.ports.conversations, shared=self._shared)
        app.router.add_post(REPLAYS_PATH, self._replays.start)
        if self.heartbeats:
            app.cleanup_ctx.append(self.heartbeats.sending)
        app.router.add_get(STATUS_PATH, self._status)
        app.router.add_get(GRANTED_PATH, self._grants)
        app.router.add_get("/openapi.json", self._description)
        return app

    def _probed(self, middleware: Middleware) -> web.Application:
        app = web.Application(middlewares=[middleware], client_max_size=MAX_BODY_BYTES + 1)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        return app

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if (origin := request.headers.get("Origin")) and not _OWN_ORIGIN.fullmatch(origin):
            # Loopback needs no credentials, so a web page open on the same machine must be kept out.
            return cross_site_reply()
        task, allowance = self.admission.enter()
        try:
            try:
                with self._spans.under(request.headers):
                    response = await handler(request)
            except asyncio.CancelledError as cancelled:
                raise interruption() or cancelled from None
            response = in_shape(request, response)
            # A large reply is memory too, until its caller has read it.
            return await send_whole(request, response) if allowance.heavy else response
        except RunError as error:
            self.metrics.rejected.labels(error.code).inc()
            return in_shape(request, failure_reply(error))
        except Exception as error:  # noqa: BLE001 (it is logged)
            return in_shape(request, unexpected_reply(request, error))
        finally:
            self.admission.leave(task, allowance)

    async def _status(self, request: web.Request) -> web.Response:
        return json_reply(overview(self.catalog, asyncio.get_running_loop().time()).model_dump())

    async def _bundle(self, request: web.Request) -> web.Response:
        if not self._shared and is_rebound(request):
            return cross_site_reply()
        release = self.catalog.find(request.match_info["name"]).release
        return web.Response(text=release.text, content_type="application/json")

    async def _grants(self, request: web.Request) -> web.Response:
        if not self._shared and is_rebound(request):
            return cross_site_reply()
        if self._granted is None:
            raise RunError(
                Code.CONTROLLER_UNAVAILABLE, "this router has no controller to say what was granted"
            )
        return json_reply({"apiVersion": "v1", "kind": "List", "items": await self._granted()})

    async def _description(self, request: web.Request) -> web.Response:
        from shunter.router.openapi import document  # few routers are ever asked for it

        return json_reply(document())

    async def _health(self, request: web.Request) -> web.Response:
        return json_reply({"status": "ok"})

    async def _readiness(self, request: web.Request) -> web.Response:
        catalog = self.catalog
        if catalog.awaited or not (catalog.synced or catalog.workflows):
            message = f"waiting for the plans of {', '.join(catalog.awaited) or 'this namespace'}"
            return json_reply(error_body(503, "not_ready", message), 503)
        revisions = {name: loaded.release.revision for name, loaded in catalog.workflows.items()}
        return json_reply({"status": "ok", "workflows": revisions, "refused": catalog.refused})

    async def _exposition(self, request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(self.metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )
