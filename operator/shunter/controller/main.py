"""The controller as a process. Run one: the chart's Deployment has one replica and never overlaps two."""

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path

from shunter.controller.monitoring.readers import Readers
from shunter.controller.reconciler import Reconciler
from shunter.controller.server import Server
from shunter.controller.solver import SolverPool
from shunter.controller.watch import Watcher
from shunter.models.http import new_session
from shunter.runtime.kube.client import connect
from shunter.runtime.kube.tokens import TokenReviewer
from shunter.runtime.listener import listening
from shunter.runtime.process import background, until_stopped
from shunter.runtime.prometheus import Prometheus, PrometheusSettings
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


async def run_controller(settings: Settings, stop: asyncio.Event) -> None:
    prometheus = Prometheus(settings.prometheus) if settings.prometheus else None
    # A reused connection would always reach the same pod behind a load balancer.
    async with connect(settings.kubeconfig) as kube, new_session(reuse=False) as session:
        readers = Readers(
            session, prometheus, settings.allow_queries, settings.direct_metrics, namespaced=True
        )
        solver = SolverPool(settings.solvers)
        reconciler = Reconciler(kube, solver, readers, settings.gpu_budget, settings.hosts)
        watcher = Watcher(kube, reconciler.cache, settings.namespace, settings.resync_seconds)
        server = Server(reconciler, TokenReviewer(kube, TOKEN_AUDIENCE), watcher)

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
                listening(server.app(), settings.host, settings.port, drain_seconds=1) as port,
                background(watcher.relist_forever()) as relisting,
                background(watcher.watch_forever()) as watching,
                background(resync_forever()) as resyncing,
                background(scale_forever()) as scaling,
                background(reconciler.follow_reports()) as following,
            ):
                log.info("listening on port %d", port)
                await until_stopped(stop, relisting, watching, resyncing, scaling, following)
        finally:
            await reconciler.queue.close()
            solver.close()
