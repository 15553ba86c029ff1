"""The collector's routes. Each needs one right, and acts only in the namespace where `Access` found it."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from functools import partial
from typing import Any, TypeVar

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    generate_latest,
)
from pydantic import ValidationError

from shunter.collector import access as may
from shunter.collector.access import Access, Right
from shunter.collector.batches import UnknownFormatError, fault_of, read_batch
from shunter.collector.durable_routes import DurableRoutes
from shunter.collector.errors import RefusalError
from shunter.collector.origins import is_forged
from shunter.collector.page_routes import PageRoutes
from shunter.collector.pages import add_page
from shunter.collector.requests import Route, body_of, invalid, named, principal, query_of, read
from shunter.collector.store.costs import CostStore
from shunter.collector.store.database import Database, StoreError
from shunter.collector.store.queries import Queries
from shunter.collector.store.retention import Retention, sweep
from shunter.collector.store.runs import Runs
from shunter.runtime.text import well_formed
from shunter.spec.formats import trajectory as paths
from shunter.spec.formats.base import Record
from shunter.spec.formats.batch import BATCHES_PATH, MAX_BATCH_BYTES, Receipt
from shunter.spec.formats.costs import COSTS_PATH, CostQuery, CostReport, CostSum
from shunter.spec.formats.trajectory import (
    Attribution,
    Bundles,
    Failures,
    Feedback,
    LeaseRequest,
    Leases,
    Period,
    RunFilter,
    Trajectory,
)

SWEEP_SECONDS = 60
BATCHES_AT_ONCE = 8  # the others wait unread, which bounds memory when every router returns at once

T = TypeVar("T")
log = logging.getLogger(__name__)


class Collector:
    def __init__(self, database: Database, access: Access) -> None:
        self._database, self._access = database, access
        self._runs, self._queries, self._costs = Runs(database), Queries(database), CostStore(database)
        self._durable, self._for_page = DurableRoutes(database), PageRoutes(database, access)
        self._working: set[asyncio.Future[Any]] = set()
        self._room = asyncio.Semaphore(BATCHES_AT_ONCE)
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._received = Counter(
            "shunter_collector_trajectories",
            "Trajectories received. The outcome is `stored`, which includes copies, or `rejected`.",
            ["outcome"],
            registry=registry,
        )
        self._removed = Counter(
            "shunter_collector_removed",
            "Runs removed, for `age`, for `size`, or as `abandoned`: a durable run that no router took.",
            ["reason"],
            registry=registry,
        )
        self._errors = Counter(
            "shunter_collector_database_errors", "Failed uses of the database.", registry=registry
        )
        self._stored = Gauge(
            "shunter_collector_stored_bytes",
            "What stored runs took at the last sweep. It counts against `--max-megabytes`.",
            registry=registry,
        )
        self._held = Gauge(
            "shunter_collector_durable_bytes", "What durable runs and conversations take.", registry=registry
        )

    def app(self, currency: str = "") -> web.Application:
        app = web.Application(middlewares=[self._uniform_errors], client_max_size=MAX_BATCH_BYTES)
        routes: tuple[tuple[str, str, Route, Right], ...] = (
            ("POST", BATCHES_PATH, self._take, may.SEND),
            ("GET", paths.RUNS_PATH, self._list, may.LIST_RUNS),
            ("GET", paths.RUN_PATH, self._show, may.GET_RUNS),
            ("DELETE", paths.RUN_PATH, self._delete, may.DELETE_RUNS),
            ("GET", paths.BUNDLE_PATH, self._bundle_of_run, may.GET_RUNS),
            ("POST", paths.FEEDBACK_PATH, self._feedback, may.UPDATE_RUNS),
            ("PUT", paths.ATTRIBUTION_PATH, self._attribute, may.UPDATE_RUNS),
            ("POST", paths.LEASES_PATH, self._lease, may.UPDATE_RUNS),
            ("GET", paths.FAILURES_PATH, self._failures, may.LIST_RUNS),
            ("GET", paths.BUNDLES_PATH, self._bundles, may.LIST_RUNS),
            ("GET", paths.REVISION_PATH, self._bundle, may.GET_RUNS),
            ("POST", COSTS_PATH, self._count, may.SEND),
            ("GET", COSTS_PATH, self._totals, may.LIST_COSTS),
            *self._durable.table(),
            *self._for_page.table(),
        )
        for method, path, route, right in routes:
            app.router.add_route(method, path.replace("}", ":[^/]+}"), partial(self._serve, route, right))
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._exposition)
        add_page(app, currency)
        app.on_response_prepare.append(self._announce)
        app.on_cleanup.append(self._finish)
        return app

    async def keep_tidy(self, retention: Retention) -> None:
        while True:
            try:
                swept = await self._whole(sweep(self._database, retention, time.time()))
                self._removed.labels("age").inc(swept.expired)
                self._removed.labels("size").inc(swept.evicted)
                self._removed.labels("abandoned").inc(swept.abandoned)
                self._stored.set(swept.kept_bytes)
                self._held.set(swept.durable_bytes)
                self._durable.full = swept.full
            except StoreError as error:
                self._errors.inc()
                log.warning("cannot delete old runs: %s", error)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _whole(self, work: Awaitable[T]) -> T:
        """A caller that leaves must not cancel a transaction half way."""
        task = asyncio.ensure_future(work)
        self._working.add(task)
        task.add_done_callback(self._working.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    async def _finish(self, app: web.Application) -> None:
        if self._working:
            await asyncio.wait(self._working, timeout=5)

    async def _serve(self, route: Route, right: Right, request: web.Request) -> web.Response:
        if is_forged(request):
            raise RefusalError(403, "cross_site_request", "other sites' pages may not call this")
        try:
            who, namespace = await self._access.admit(request, right)
            principal.set(who)
            reply = await self._whole(route(namespace, request))
            if isinstance(reply, Trajectory) and not await self._access.allows(
                who, may.GET_CONTENT, namespace
            ):
                reply = reply.without_content()
        except ConnectionError as error:
            raise RefusalError(
                503, "collector_unavailable", f"the token cannot be checked now: {error}"
            ) from None
        return _json(reply if isinstance(reply, bytes) else reply.model_dump_json(exclude_none=True).encode())

    async def _announce(self, request: web.Request, reply: web.StreamResponse) -> None:
        """The page then offers a choice of namespace."""
        if self._access.for_people:
            reply.headers["Shunter-Access"] = "reviews"

    async def _count(self, namespace: str, request: web.Request) -> bytes:
        who = principal.get()
        async with self._room:
            try:
                report = CostReport.model_validate_json(await body_of(request, MAX_BATCH_BYTES))
            except ValidationError as error:
                if error.errors()[0]["loc"] == ("format",):
                    raise _later_format() from None
                raise invalid(fault_of(error)) from None
        allowed = await self._access.chargeable(who, {one.namespace for one in report.sums} - {""})
        sums = [_charged(one, namespace, who.account, allowed) for one in report.sums]
        await self._costs.add(namespace, report.model_copy(update={"sums": sums}), time.time())
        return b"{}"

    async def _totals(self, namespace: str, request: web.Request) -> Record:
        try:
            return await self._costs.totals(namespace, query_of(request, CostQuery))
        except ValueError as error:
            raise invalid(str(error)) from None

    async def _take(self, namespace: str, request: web.Request) -> Receipt:
        async with self._room:
            try:
                batch = await read_batch(await body_of(request, MAX_BATCH_BYTES))
            except UnknownFormatError:
                raise _later_format() from None
            except ValueError as error:
                raise invalid(str(error)) from None
            missing = await self._runs.add(namespace, batch.runs, batch.bundles, time.time())
        self._received.labels("stored").inc(len(batch.runs))
        self._received.labels("rejected").inc(len(batch.faults))
        return Receipt(
            rejected=len(batch.faults), cause=next(iter(batch.faults), ""), missing_bundles=missing
        )

    async def _list(self, namespace: str, request: web.Request) -> Record:
        try:
            return await self._queries.page(namespace, query_of(request, RunFilter))
        except ValueError as error:
            raise invalid(str(error)) from None

    async def _show(self, namespace: str, request: web.Request) -> Trajectory:
        return _found(await self._runs.get(namespace, named(request)), request)

    async def _delete(self, namespace: str, request: web.Request) -> bytes:
        was_durable = await self._durable.runs.delete(namespace, named(request))
        if not await self._runs.delete(namespace, named(request)) and not was_durable:
            _found(None, request)
        return orjson.dumps({"id": named(request), "deleted": True})

    async def _feedback(self, namespace: str, request: web.Request) -> Trajectory:
        feedback = await read(request, Feedback)
        return _found(await self._runs.give_feedback(namespace, named(request), feedback), request)

    async def _attribute(self, namespace: str, request: web.Request) -> Trajectory:
        attribution = await read(request, Attribution)
        return _found(await self._runs.attribute(namespace, named(request), attribution), request)

    async def _lease(self, namespace: str, request: web.Request) -> Leases:
        asked = await read(request, LeaseRequest)
        await self._for_page.note_job(namespace)
        return Leases(leases=await self._runs.lease(namespace, asked, time.time()))

    async def _failures(self, namespace: str, request: web.Request) -> Failures:
        return Failures(steps=await self._queries.failures(namespace, query_of(request, Period)))

    async def _bundles(self, namespace: str, request: web.Request) -> Bundles:
        return Bundles(bundles=await self._queries.latest_bundles(namespace))

    async def _bundle_of_run(self, namespace: str, request: web.Request) -> bytes:
        return await self._revision(namespace, (await self._show(namespace, request)).revision)

    async def _bundle(self, namespace: str, request: web.Request) -> bytes:
        return await self._revision(namespace, named(request))

    async def _revision(self, namespace: str, revision: str) -> bytes:
        if revision == paths.NO_REVISION:
            raise RefusalError(404, "bundle_not_found", "calls that name no workflow have no plan bundle")
        if (text := await self._queries.bundle(namespace, revision)) is None:
            raise RefusalError(
                404, "bundle_not_found", f'no router has sent the bundle of revision "{revision[:64]}"'
            )
        return text

    async def _health(self, request: web.Request) -> web.Response:
        return _json(b'{"status":"ok"}')

    async def _readiness(self, request: web.Request) -> web.Response:
        await self._whole(self._queries.bundle("", ""))
        return await self._health(request)

    async def _exposition(self, request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    @web.middleware
    async def _uniform_errors(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except RefusalError as refusal:
            return _failure(refusal.status, refusal.code, str(refusal))
        except StoreError as error:
            self._errors.inc()
            log.error("the database failed: %s", error)
            return _failure(
                503, "collector_unavailable", "the database failed; the collector's log has the cause"
            )
        except web.HTTPClientError as error:
            code = "method_not_allowed" if error.status == 405 else "route_not_found"
            return _failure(error.status, code, f"there is no route {request.method} {request.path[:200]}")


def _json(body: bytes, status: int = 200) -> web.Response:
    return web.Response(
        body=body, status=status, content_type="application/json", headers={"Cache-Control": "no-store"}
    )


def _failure(status: int, code: str, message: str) -> web.Response:
    kind = "invalid_request_error" if status < 500 else "server_error"
    error = {"message": well_formed(message), "type": kind, "code": code}
    return _json(orjson.dumps({"error": error}), status)


def _later_format() -> RefusalError:
    return RefusalError(415, "unknown_format", "a later release wrote this batch; upgrade the collector")


def _charged(one: CostSum, sender: str, account: str, allowed: set[str]) -> CostSum:
    """What a sender may not charge to another namespace stays with its own, so that no call is lost."""
    if one.namespace in allowed:
        return one.model_copy(update={"caller": one.caller or account})
    caller = f"{one.namespace}/{one.caller}" if one.namespace else one.caller or account
    return one.model_copy(update={"namespace": sender, "caller": caller})


def _found(run: Trajectory | None, request: web.Request) -> Trajectory:
    if run is None:
        raise RefusalError(
            404, "run_not_found", f'there is no run "{named(request)[:128]}" in this namespace'
        )
    return run
