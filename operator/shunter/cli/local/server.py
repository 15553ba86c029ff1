"""All of Shunter in one process. Saving a file is an edit, and a bad edit displaces no plan."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from shunter.cli.local.blaming import keep_blaming
from shunter.cli.local.page import add_local_page
from shunter.cli.local.profile_review import ProfileReview
from shunter.cli.local.quotas import LocalQuotas
from shunter.cli.local.recording import recording_here
from shunter.controller.monitoring.monitor import Monitor
from shunter.controller.monitoring.readers import Readers
from shunter.controller.planning import Planning, name_of
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.workspace import Workspace
from shunter.models.http import new_session
from shunter.models.secrets import local_secrets
from shunter.planner.fleet import control
from shunter.planner.fleet.problem import Limits
from shunter.planner.granted import Json, granted_manifests
from shunter.planner.view import View, is_lent
from shunter.planner.withdrawal import held_to
from shunter.router.app import Router
from shunter.router.catalog import Catalog
from shunter.router.recording.recorder import Recorder
from shunter.router.tracing.switch import router_ports
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.runtime.process import background
from shunter.runtime.prometheus import Prometheus, PrometheusSettings
from shunter.spec.formats.bundle import publish
from shunter.spec.formats.delivery import DRAIN_SECONDS, PAYLOAD_MEGABYTES
from shunter.spec.formats.recording import Recording
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.manifests.sources import STDIN, files_of

WATCH_SECONDS = 0.5
EXCHANGE_SECONDS = 0.5

log = logging.getLogger(__name__)


class LocalServer:
    def __init__(
        self,
        paths: Sequence[str],
        namespace: str | None = None,
        prometheus: PrometheusSettings | None = None,
        data: Path | None = None,
        payload_megabytes: int = PAYLOAD_MEGABYTES,
        recording: Recording | None = None,
        judge: str | None = None,
        currency: str = "",
    ) -> None:
        """With no `data` folder, runs are kept only while it serves."""
        self._data, self._currency = data, currency
        self._judge, self._blame_asked = judge, asyncio.Event()
        self._recording = recording
        self._payload_megabytes = payload_megabytes
        self.catalog = Catalog(state=data)
        self._paths = paths
        self._namespace = namespace
        self._secrets: dict[tuple[str, str], str] = {}
        self._prometheus = Prometheus(prometheus) if prometheus else None
        self._view = View("", {}, ())
        self._stamp: object = None

    @asynccontextmanager
    async def serving(self, port: int) -> AsyncIterator[str]:
        """Yields the base URL. Raises FatalError if the files are bad at the start."""
        await self.reload()
        secrets = local_secrets(self._secrets)
        async with (
            self._counting() as quotas,
            router_ports(secrets, self.catalog.traffic) as ports,
            recording_here(self.catalog, secrets, self._data) as recorder,
            listening(self._app(ports, recorder), "127.0.0.1", port, drain_seconds=DRAIN_SECONDS) as bound,
            background(self._follow_files()),
            background(self._follow_load(quotas)),
            background(keep_blaming(url := f"http://127.0.0.1:{bound}", self._judge, self._blame_asked)),
        ):
            yield url

    def _app(self, ports: Ports, recorder: Recorder) -> web.Application:
        router = Router(
            self.catalog,
            ports,
            recorder=recorder,
            recording=self._recording,
            granted=self._granted,
            payload_megabytes=self._payload_megabytes,
            drain_seconds=DRAIN_SECONDS,
        )
        add_local_page(app := router.app(), router, self._blame_asked, self._currency)
        return app

    async def _granted(self) -> list[Json]:
        return list(granted_manifests(self._view))

    async def reload(self) -> None:
        """If the files can be read and not planned, the last plans still lose the backends that are gone."""
        self._stamp = self._stamp_files()
        workspace = await asyncio.to_thread(Workspace.read, self._paths, self._namespace)
        view = workspace.view(workspace.served_namespace())
        try:
            workflows = await asyncio.to_thread(_compile, workspace, view.namespace)
        except FatalError:
            await self._hold_to(view)
            raise
        workflows = [await self.catalog.enforced(loaded) for loaded in workflows]
        self._secrets.clear()
        self._secrets.update(workspace.secrets(view.namespace))
        self._take(view)
        for loaded in workflows:
            self.catalog.put(loaded)
        self.catalog.keep_only({loaded.bundle.name for loaded in workflows})
        self.catalog.synced = True

    def _take(self, view: View) -> None:
        self._view = view
        self.catalog.declare(view.endpoints)
        self.catalog.allow_only(view.usable)

    async def _hold_to(self, view: View) -> None:
        self._take(view)
        for loaded in list(self.catalog.workflows.values()):
            if (bundle := held_to(loaded.bundle, view, time.time())) is not loaded.bundle:
                release = await asyncio.to_thread(publish, bundle, time.time())
                self.catalog.put(await asyncio.to_thread(LoadedWorkflow, release))

    def _count(self, quotas: LocalQuotas) -> None:
        quotas.exchange(
            self._view.namespace, self._view.endpoints.values(), asyncio.get_running_loop().time()
        )

    @asynccontextmanager
    async def _counting(self) -> AsyncIterator[LocalQuotas]:
        quotas = LocalQuotas(self.catalog.traffic.leases, self._data)
        self._count(quotas)
        try:
            yield quotas
        finally:
            self._count(quotas)
            quotas.save()

    async def _follow_load(self, quotas: LocalQuotas) -> None:
        """Does for this router what its poll of the controller does in a cluster."""
        traffic, clock, followed = self.catalog.traffic, asyncio.get_running_loop().time, None
        review = ProfileReview()
        async with new_session(reuse=False) as session:
            monitor = Monitor(Readers(session, self._prometheus, secrets=local_secrets(self._secrets)))
            planning = Planning(monitor, lambda question: asyncio.to_thread(control.answer, question))
            try:
                while True:
                    if followed is not (view := self._view):
                        monitor.follow(map(_at_home, (followed := view).backends.values()))
                    now = clock()
                    self._exchange(monitor, planning, now)
                    tallies = traffic.tallies.collect()
                    own = (profile for profile in view.profiles if not is_lent(profile))
                    self.catalog.notices = review.notices(own, view.served(time.time()), tallies, now)
                    self._count(quotas)
                    await self.catalog.keep_promises()
                    await asyncio.sleep(EXCHANGE_SECONDS)
            finally:
                self.catalog.promises.save()
                await planning.close()
                await monitor.close()

    def _exchange(self, monitor: Monitor, planning: Planning, now: float) -> None:
        """No fleet is scaled here, so the planner only divides the replicas that there are."""
        traffic, view, workflows = self.catalog.traffic, self._view, self.catalog.workflows
        load = monitor.exchange(view.namespace, "router", traffic.usage(now), now)
        allotments = planning.exchange(view.namespace, "router", traffic.work(now), workflows, now)
        traffic.absorb(load.model_copy(update={"allotments": allotments}), now)
        if planning.planner.is_due(now):
            fleets = {name_of(fleet): control.Fleet(fleet.fleet_load) for fleet in monitor.fleets.values()}
            planning.observe(((one.release, view) for one in workflows.values()), fleets, Limits(), now)

    async def _follow_files(self) -> None:
        while STDIN not in self._paths:  # it cannot be read twice
            await asyncio.sleep(WATCH_SECONDS)
            if self._stamp_files() != self._stamp:
                try:
                    await self.reload()
                except FatalError as error:
                    log.error("keeping the last good plans: %s", error)

    def _stamp_files(self) -> object:
        try:
            files = [file for path in self._paths if path != STDIN for file in files_of(path)]
            return [(file, (status := Path(file).stat()).st_mtime_ns, status.st_size) for file in files]
        except (FatalError, OSError):
            return None


def _compile(workspace: Workspace, namespace: str) -> list[LoadedWorkflow]:
    workflows = workspace.among(workspace.manifests.workflows, namespace)
    for workflow in workflows:
        if workflow.spec.pinned_revision:
            log.warning("%s is not pinned here, since only a cluster keeps earlier plans", workflow.name)
    return workspace.load(workflows)


def _at_home(backend: ModelBackend) -> ModelBackend:
    """Under the name that it has in its own namespace, by which its fleet is found."""
    metadata = backend.metadata.model_copy(update={"name": backend.name.rpartition("/")[2]})
    return backend.model_copy(update={"metadata": metadata})
