"""The controller as a process. Until it leads, it only hands routers' requests on to the one that does."""

import asyncio
import logging
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from shunter.controller.lease import Lease, LeaseSettings
from shunter.controller.monitoring.readers import Readers
from shunter.controller.reconciler import Reconciler
from shunter.controller.server import Server
from shunter.controller.solver import SolverPool
from shunter.controller.standby import Standby
from shunter.controller.watch import Watcher
from shunter.models.http import new_session
from shunter.planner.fleet.problem import DEFAULT_GPU_HOUR_PRICE, Limits
from shunter.runtime.kube.client import connect
from shunter.runtime.kube.tokens import TokenReviewer
from shunter.runtime.listener import listening
from shunter.runtime.process import background, until_stopped
from shunter.runtime.prometheus import Prometheus, PrometheusSettings
from shunter.runtime.tls import presenting
from shunter.spec.formats.delivery import TOKEN_AUDIENCE
from shunter.spec.kinds.hosts import AllowedHosts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    kubeconfig: Path | None
    namespace: str | None
    host: str | None
    port: int
    solvers: int
    resync_seconds: float
    prometheus: PrometheusSettings | None
    allow_queries: bool
    direct_metrics: bool
    gpu_budget: int | None
    hosts: AllowedHosts
    lease: LeaseSettings | None = None
    tls: Path | None = None
    tls_name: str | None = None
    fleet_owners: tuple[str, ...] = ()
    gpu_hour_price: float = DEFAULT_GPU_HOUR_PRICE


async def run_controller(settings: Settings, stop: asyncio.Event) -> None:
    prometheus = Prometheus(settings.prometheus) if settings.prometheus else None
    # A reused connection would always reach the same pod behind a load balancer.
    async with (
        connect(settings.kubeconfig) as kube,
        connect(settings.kubeconfig) as lease_kube,
        new_session(reuse=False) as session,
        new_session() as to_leader,
        presenting(settings.tls) as tls,
    ):
        lease = Lease(lease_kube, settings.lease)
        kube.write_only_while(lease.seconds_left)
        readers = Readers(
            session, prometheus, settings.allow_queries, settings.direct_metrics, namespaced=True
        )
        solver = SolverPool(settings.solvers)
        limits = Limits(settings.gpu_budget, gpu_hour_price=settings.gpu_hour_price)
        reconciler = Reconciler(kube, solver, readers, limits, settings.hosts, settings.fleet_owners)
        watcher = Watcher(kube, reconciler.cache, settings.namespace, settings.resync_seconds)
        server = Server(reconciler, TokenReviewer(kube, TOKEN_AUDIENCE), watcher, lease)
        app = server.app()
        app.middlewares.insert(0, Standby(lease, to_leader, settings.tls_name).hand_on)

        async def relist_forever() -> None:
            await lease.won.wait()  # everything else waits for the first listing
            await watcher.relist_forever()

        async def resync_forever() -> None:
            await watcher.listed.wait()
            reconciler.queue.open()
            while True:
                await asyncio.sleep(settings.resync_seconds)
                reconciler.resync()

        async def scale_forever() -> None:
            await watcher.listed.wait()
            await reconciler.backends.run_forever()

        try:
            async with (
                listening(app, settings.host, settings.port, tls=tls, drain_seconds=1) as port,
                background(lease.contend_forever(port)) as contending,
                aclosing(reconciler.queue),
                background(relist_forever()) as relisting,
                background(watcher.watch_forever()) as watching,
                background(resync_forever()) as resyncing,
                background(scale_forever()) as scaling,
                background(reconciler.follow_reports()) as following,
            ):
                log.info("listening on port %d", port)
                await until_stopped(stop, contending, relisting, watching, resyncing, scaling, following)
        finally:
            solver.close()
