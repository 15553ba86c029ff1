"""All of Shunter in one process. Saving a file is an edit, and a bad edit displaces no plan."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from shunter.cli.local.profile_review import ProfileReview
from shunter.cli.local.recording import recording_here
from shunter.collector.pages import add_page
from shunter.controller.monitoring.monitor import Monitor
from shunter.controller.monitoring.readers import Readers
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.workspace import Workspace
from shunter.models.http import new_session
from shunter.models.secrets import local_secrets
from shunter.router.app import Router
from shunter.router.catalog import Catalog
from shunter.router.recording.recorder import Recorder
from shunter.router.tracing.switch import router_ports
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.runtime.process import background
from shunter.runtime.prometheus import Prometheus, PrometheusSettings
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.delivery import DRAIN_SECONDS, PAYLOAD_MEGABYTES
from shunter.spec.formats.recording import Recording
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.profile import Profile
from shunter.spec.manifests.sources import STDIN, files_of

WATCH_SECONDS = 0.5
EXCHANGE_SECONDS = 0.5

_HERE = "local"  # the one namespace that is served, whatever the files call it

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
    ) -> None:
        """With no `data` folder, runs are kept only while it serves."""
        self._data = data
        self._recording = recording
        self._payload_megabytes = payload_megabytes
        self.catalog = Catalog(state=data)
        self._paths = paths
        self._namespace = namespace
        self._secrets: dict[tuple[str, str], str] = {}
        self._prometheus = Prometheus(prometheus) if prometheus else None
        self._backends: list[ModelBackend] = []
        self._profiles: list[Profile] = []
        self._models: dict[str, str] = {}
        self._stamp: object = None

    @asynccontextmanager
    async def serving(self, port: int) -> AsyncIterator[str]:
        """Yields the base URL. Raises FatalError if the files are bad at the start."""
        await self.reload()
        secrets = local_secrets(self._secrets)
        async with (
            router_ports(secrets, self.catalog.traffic) as ports,
            recording_here(self.catalog, secrets, self._data) as recorder,
            listening(self._app(ports, recorder), "127.0.0.1", port, drain_seconds=DRAIN_SECONDS) as bound,
            background(self._follow_files()),
            background(self._follow_load()),
        ):
            yield f"http://127.0.0.1:{bound}"

    def _app(self, ports: Ports, recorder: Recorder) -> web.Application:
        router = Router(
            self.catalog,
            ports,
            recorder=recorder,
            recording=self._recording,
            payload_megabytes=self._payload_megabytes,
            drain_seconds=DRAIN_SECONDS,
        )
        add_page(app := router.app())
        return app

    async def reload(self) -> None:
        self._stamp = self._stamp_files()
        workflows, self._backends, workspace, namespace = await asyncio.to_thread(self._compile)
        workflows = [await self.catalog.enforced(loaded) for loaded in workflows]
        self._profiles = workspace.among(workspace.manifests.profiles, namespace)
        self._models = workspace.models(namespace)
        self._secrets.clear()
        self._secrets.update(workspace.secrets(namespace))
        self.catalog.declare({backend.name: Endpoint.of(backend.spec) for backend in self._backends})
        for loaded in workflows:
            self.catalog.put(loaded)
        self.catalog.keep_only({loaded.bundle.name for loaded in workflows})
        self.catalog.synced = True

    def _compile(self) -> tuple[list[LoadedWorkflow], list[ModelBackend], Workspace, str]:
        workspace = Workspace.read(self._paths, self._namespace)
        workflows = workspace.among(workspace.manifests.workflows, self._namespace)
        namespace = workspace.sole_namespace(
            workflows
            or workspace.among(workspace.manifests.backends, self._namespace)
            or workspace.workflows()
        )
        backends = [
            backend.model_copy(update={"metadata": backend.metadata.model_copy(update={"namespace": _HERE})})
            for backend in workspace.among(workspace.manifests.backends, namespace)
        ]
        return workspace.load(workflows), backends, workspace, namespace

    async def _follow_load(self) -> None:
        """Does for this router what its poll of the controller does in a cluster."""
        traffic, clock, followed = self.catalog.traffic, asyncio.get_running_loop().time, None
        review = ProfileReview()
        async with new_session(reuse=False) as session:
            monitor = Monitor(Readers(session, self._prometheus, secrets=local_secrets(self._secrets)))
            try:
                while True:
                    if followed is not self._backends:
                        monitor.follow(followed := self._backends)
                    now = clock()
                    traffic.absorb(monitor.exchange(_HERE, "router", traffic.usage(now), now), now)
                    tallies = traffic.tallies.collect()
                    self.catalog.notices = review.notices(self._profiles, self._models, tallies, now)
                    await self.catalog.keep_promises()
                    await asyncio.sleep(EXCHANGE_SECONDS)
            finally:
                self.catalog.promises.save()
                await monitor.close()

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
