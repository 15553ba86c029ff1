"""The controller's HTTP side: probes, metrics, and the poll by which routers learn of edits and load."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import ValidationError

from shunter.controller.cache import Key
from shunter.controller.lease import Lease
from shunter.controller.load_metrics import LoadCollector
from shunter.controller.reconciler import Reconciler
from shunter.controller.status import condition
from shunter.controller.trouble_metrics import TroubleCollector
from shunter.controller.watch import Watcher
from shunter.planner.granted import granted_manifests
from shunter.runtime.kube.client import KubeError
from shunter.runtime.kube.tokens import TokenReviewer
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.load import LoadSnapshot
from shunter.spec.formats.plans import Level
from shunter.spec.formats.sync import SYNC_PATH, Offer, SyncReply, SyncRequest
from shunter.spec.kinds.registry import WORKFLOWS


class Server:
    def __init__(self, reconciler: Reconciler, tokens: TokenReviewer, watcher: Watcher, lease: Lease) -> None:
        self._lease = lease
        self._reconciler = reconciler
        self._tokens = tokens
        self._watcher = watcher
        self._registry = CollectorRegistry()
        self._own_registry = CollectorRegistry()  # all that a standby has to say
        ProcessCollector(registry=self._own_registry)
        leading = Gauge(
            "shunter_controller_leading", "1 while this controller leads.", registry=self._own_registry
        )
        leading.set_function(lambda: lease.leading)
        self._registry.register(_ReconcilerCollector(reconciler))
        self._registry.register(TroubleCollector(reconciler.cache))
        self._registry.register(reconciler.quotas)
        self._registry.register(LoadCollector(reconciler.backends))

    def app(self) -> web.Application:
        app = web.Application(client_max_size=4 << 20)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_post(SYNC_PATH, self._sync)
        return app

    async def _sync(self, request: web.Request) -> web.Response:
        namespace = await self._authenticate(request)
        await self._readiness(request)  # before the first listing, every workflow would look deleted
        try:
            asked = SyncRequest.model_validate_json(await request.read())
        except ValidationError:
            raise web.HTTPBadRequest(text="the body is not a sync request") from None
        if asked.granted:
            granted = list(granted_manifests(self._reconciler.views.of(namespace)))
            return web.json_response(text=SyncReply(workflows=[], granted=granted).model_dump_json())
        names = {body["metadata"]["name"] for body in self._reconciler.cache.bodies(WORKFLOWS, namespace)}
        teams = self._reconciler.quotas.teams_of(namespace) if asked.gateway else {}
        leases = self._reconciler.quotas.exchange(namespace, asked.router, asked.quotas)
        load = (
            self._exchange(namespace, asked, set(teams) if asked.gateway else names) if asked.usage else None
        )
        if asked.gateway:  # which serves no workflow
            names.clear()
        self._note_tiers(namespace, asked)
        for name, code in asked.failing.items():
            self._reconciler.failing.report(
                Key(WORKFLOWS, namespace, name), code, asyncio.get_running_loop().time()
            )
        if asked.tallies:
            self._reconciler.profiles.report(namespace, asked.tallies, asyncio.get_running_loop().time())
        for key in self._reconciler.promises.report(namespace, asked.promises):
            self._reconciler.queue.add(key)
        if asked.workflows is not None:
            names.intersection_update(asked.workflows)
        releases = {
            name: self._reconciler.workflows.release(Key(WORKFLOWS, namespace, name)) for name in names
        }
        if load:
            now = asyncio.get_running_loop().time()
            allotments = self._reconciler.backends.planning.exchange(
                namespace, asked.router, asked.work, names, now
            )
            load = load.model_copy(update={"allotments": allotments})
        if "withdrawn" not in asked.features:  # it would refuse the bundle, and go on calling the backend
            names -= {name for name, release in releases.items() if release and release.bundle.withdrawn}
        offers = {
            name: Offer(revision=release.revision, text=release.text)
            for name in names
            if (release := releases[name]) and release.revision != asked.seen.get(name)
        }
        usable = self._reconciler.views.of(namespace).usable if "withdrawn" in asked.features else None
        backends = self._backends(namespace, set(asked.features)) if asked.workflows is None else None
        reply = SyncReply(
            workflows=sorted(names),
            offers=offers,
            backends=backends,
            usable=usable,
            load=load,
            leases=leases,
            teams=teams,
        )
        return web.json_response(text=reply.model_dump_json(exclude_defaults=True))

    def _backends(self, namespace: str, features: set[str]) -> dict[str, Endpoint]:
        """An older router would drop a setting that it does not know, or refuse the whole reply."""
        endpoints = self._reconciler.views.of(namespace).endpoints
        return {name: endpoint for name, endpoint in endpoints.items() if endpoint.features <= features}

    def _exchange(self, namespace: str, asked: SyncRequest, workflows: set[str]) -> LoadSnapshot:
        """Only workflows that exist have a claim on a backend, which also bounds what is remembered."""
        view, usage = self._reconciler.views.of(namespace), {}
        for name, use in asked.usage.items():
            if (to := view.endpoints.get(view.canonical(name))) is None:
                continue
            top = to.granted.limits.max_priority if to.granted else None
            real = {one: min(p, top or math.inf) for one, p in use.priorities.items() if one in workflows}
            relayed = bool(to.granted and to.granted.gateway)
            usage[name] = use.model_copy(update={"priorities": real, "relayed": relayed, "max_priority": top})
        now = asyncio.get_running_loop().time()
        return self._reconciler.backends.monitor.exchange(namespace, asked.router, usage, now)

    def _note_tiers(self, namespace: str, asked: SyncRequest) -> None:
        """Only a plan's own backends and known levels count, so no caller's text reaches a status."""
        now = asyncio.get_running_loop().time()
        for name, levels in asked.tiers.items():
            key = Key(WORKFLOWS, namespace, name)
            if release := self._reconciler.workflows.release(key):
                tier = {
                    backend: Level(level)
                    for backend, level in levels.items()
                    if backend in release.bundle.backends and Level.NORMAL < level <= Level.DOWN
                }
                self._reconciler.tiers.report(key, tier, now)

    async def _authenticate(self, request: web.Request) -> str:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        try:
            namespace = await self._tokens.namespace_of(token) if scheme == "Bearer" else None
        except KubeError:
            raise web.HTTPServiceUnavailable(text="tokens cannot be reviewed now") from None
        if namespace is None:
            raise web.HTTPUnauthorized(text='send a ServiceAccount token of audience "shunter"')
        return namespace

    async def _health(self, request: web.Request) -> web.Response:
        if self._watcher.is_blind(time.monotonic()):
            raise web.HTTPServiceUnavailable(text="the cluster can no longer be listed")
        return web.Response(text="ok")

    async def _readiness(self, request: web.Request) -> web.Response:
        standing_by = self._lease.known and not self._lease.won.is_set()
        if not (standing_by or self._watcher.listed.is_set()):
            raise web.HTTPServiceUnavailable(text="the cluster has not been listed yet")
        return web.Response(text="ok")

    async def _metrics(self, request: web.Request) -> web.Response:
        leaders = generate_latest(self._registry) if self._lease.leading else b""
        return web.Response(
            body=generate_latest(self._own_registry) + leaders, headers={"Content-Type": CONTENT_TYPE_LATEST}
        )


class _ReconcilerCollector(Collector):
    def __init__(self, reconciler: Reconciler) -> None:
        self._reconciler = reconciler

    def collect(self) -> Iterator[Metric]:
        reconciler, cache = self._reconciler, self._reconciler.cache
        reasons = Counter(
            condition(cache.get(key) or {}, "Ready").get("reason", "") for key in cache.keys_of(WORKFLOWS)
        )
        workflows = GaugeMetricFamily(
            "shunter_workflows", "Workflows by the reason of Ready.", labels=["reason"]
        )
        for reason, count in reasons.items():
            workflows.add_metric([reason], count)
        yield workflows
        broken = GaugeMetricFamily(
            "shunter_promise_broken",
            "1 while a step is rolled back.",
            labels=["namespace", "workflow", "step"],
        )
        for key, status in reconciler.promises.statuses():
            broken.add_metric([key.namespace, key.name, status.step], status.broken)
        yield broken
        unverified = GaugeMetricFamily(
            "shunter_quality_unverified",
            "1 while no current figures bear out a workflow's minQuality.",
            labels=["namespace", "workflow"],
        )
        for key in cache.keys_of(WORKFLOWS):
            if condition(cache.get(key) or {}, "FloorUnverified"):
                unverified.add_metric([key.namespace, key.name], 1)
        yield unverified
        yield GaugeMetricFamily(
            "shunter_reconciles_pending",
            "Objects being reconciled or waiting for a retry.",
            len(reconciler.queue),
        )
        yield CounterMetricFamily(
            "shunter_reconcile_failures", "Reconciles that were retried.", reconciler.failures
        )
        yield CounterMetricFamily(
            "shunter_compiles", "Workflows sent to the solver.", reconciler.workflows.solves
        )
