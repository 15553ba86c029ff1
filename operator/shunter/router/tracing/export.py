"""Sends spans over OTLP/HTTP from a thread, in batches. A receiver that is slow or gone only loses spans."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from shunter import __version__
from shunter.engine.http_ports import http_ports
from shunter.engine.ports import Ports
from shunter.load.traffic import Traffic
from shunter.models.secrets import Secrets
from shunter.router.tracing import names
from shunter.router.tracing.calls import TracedTransport, propagation
from shunter.router.tracing.spans import TracedSpans

FLUSH_SECONDS = 3


def _provider() -> TracerProvider:
    """Its own, and not the global one, so that no library's spans, which may hold content, go with ours."""
    ours = {
        names.SERVICE_NAME: names.SHUNTER,
        names.SERVICE_VERSION: __version__,
        names.SERVICE_INSTANCE: socket.gethostname(),
    }
    resource = Resource.create(ours).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


@asynccontextmanager
async def traced_ports(secrets: Secrets, traffic: Traffic) -> AsyncIterator[Ports]:
    provider = _provider()
    spans = TracedSpans(provider.get_tracer(names.SHUNTER, __version__))
    try:
        async with http_ports(secrets, traffic, [propagation()]) as ports:
            yield replace(ports, models=TracedTransport(spans, ports.models), spans=spans)
    finally:
        flush = threading.Thread(target=provider.shutdown, daemon=True)  # which can be given no time limit
        flush.start()
        await asyncio.to_thread(flush.join, FLUSH_SECONDS)
