"""The doctor with no cluster: backends from files, reached from this machine."""

import asyncio
from collections.abc import Sequence

from shunter.cli.inspection.doctor.checks import About, Check
from shunter.cli.inspection.doctor.connections import Line
from shunter.cli.inspection.doctor.servers import check_server
from shunter.controller.monitoring.readers import Readers
from shunter.engine.workspace import Workspace
from shunter.load.fleets import Address, Place
from shunter.load.meter import Meter
from shunter.load.presets import PRESETS
from shunter.models.http import new_session
from shunter.models.secrets import local_secrets
from shunter.models.transport import HttpTransport
from shunter.runtime.errors import FatalError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.status import Reason


async def check_files(paths: Sequence[str], namespace: str | None, *, calls: bool) -> list[Check]:
    workspace = Workspace.read(paths, namespace)
    backends = workspace.among(workspace.manifests.backends, namespace)
    if namespace:  # as its routers would call them
        backends += [one for name, one in workspace.view(namespace).backends.items() if "/" in name]
    if not backends:
        raise FatalError("the files hold no ModelBackend")
    async with new_session(reuse=False) as session:

        async def one(backend: ModelBackend) -> list[Check]:
            subject = f"ModelBackend {backend.name}"
            secrets = local_secrets(workspace.secrets(namespace or workspace.namespace_of(backend)))
            line = Line(HttpTransport(session, secrets), Endpoint.of(backend.spec))
            found = [check async for check in check_server(backend, subject, line, calls=calls)]
            if found[0].outcome == "ok":
                found.append(
                    await _metrics(backend, About(subject, "metrics"), Readers(session, secrets=secrets))
                )
            return found

        return [check for some in await asyncio.gather(*map(one, backends)) for check in some]


async def _metrics(backend: ModelBackend, about: About, readers: Readers) -> Check:
    if readers.source_of(backend.spec) == "Prometheus":
        return about.unknown("they are read from Prometheus", "run the doctor against the cluster")
    preset, place = PRESETS.get(backend.spec.engine), Place((Address.of(backend).authority,))
    problem = (await readers.read(backend, place, Meter(preset) if preset else None, 0.0)).problem
    if problem is None:
        return about.ok("its load can be read")
    if problem.reason is Reason.METRICS_OFF:
        return about.ok(str(problem))
    remedy = "correct spec.engine, turn metrics on (llama.cpp: --metrics), or set spec.metrics.source: None"
    return about.warning(str(problem), remedy)
