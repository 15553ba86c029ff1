"""A load monitor that follows some backends."""

from contextlib import asynccontextmanager

from shunter.controller.monitoring.monitor import Monitor
from shunter.controller.monitoring.readers import Readers
from shunter.models.http import new_session
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from tests.support.factories import a_backend


def backend(name="large", namespace="default", **spec):
    manifest = a_backend(name, **{"model": "smol-360M"} | spec)
    manifest["metadata"]["namespace"] = namespace
    return parse_resource(ModelBackend, manifest)


@asynccontextmanager
async def following(*backends, **options):
    async with new_session() as session:
        monitor = Monitor(Readers(session, **options))
        monitor.follow(backends)
        try:
            yield monitor
        finally:
            await monitor.close()
