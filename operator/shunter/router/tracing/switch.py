"""Whether to trace, by OpenTelemetry's own environment variables."""

import logging
import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from shunter.engine.http_ports import http_ports
from shunter.engine.ports import Ports
from shunter.load.traffic import Traffic
from shunter.models.secrets import Secrets

log = logging.getLogger(__name__)


def _setting(environment: Mapping[str, str], name: str) -> str:
    specific, general = f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return environment.get(specific) or environment.get(general, "")


def is_wanted(environment: Mapping[str, str]) -> bool:
    return (
        bool(_setting(environment, "ENDPOINT"))
        and environment.get("OTEL_SDK_DISABLED", "").lower() != "true"
        and environment.get("OTEL_TRACES_EXPORTER", "").lower() != "none"
    )


def router_ports(secrets: Secrets, traffic: Traffic) -> AbstractAsyncContextManager[Ports]:
    """The variables may have been meant for another program, so no fault in them stops the router."""
    if not is_wanted(os.environ):
        return http_ports(secrets, traffic)
    if _setting(os.environ, "PROTOCOL") == "grpc":
        log.warning(
            "not tracing: spans go over OTLP/HTTP (usually port 4318), and the protocol is set to grpc"
        )
        return http_ports(secrets, traffic)
    try:
        from shunter.router.tracing.export import traced_ports
    except ImportError:
        log.warning("not tracing: an OTLP endpoint is set, but the extra shunter[otel] is not installed")
        return http_ports(secrets, traffic)
    log.info("sending spans over OTLP/HTTP")
    return traced_ports(secrets, traffic)
