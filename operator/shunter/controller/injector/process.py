"""The injector process: the webhook over TLS, and its probes in plain HTTP on another port."""

import logging
from pathlib import Path

from aiohttp import web

from shunter.controller.injector.sidecar import Settings
from shunter.controller.injector.trust import Trust
from shunter.controller.injector.webhook import webhook_app
from shunter.runtime.kube.client import connect
from shunter.runtime.listener import listening
from shunter.runtime.process import background, stop_signal

log = logging.getLogger(__name__)

# Shorter than the webhook's timeout in the chart, so that the API server hears why we failed.
_API_TIMEOUT_SECONDS = 8


async def run_injector(
    settings: Settings,
    *,
    kubeconfig: Path | None,
    namespace: str,
    name: str,
    host: str | None,
    port: int,
    probe_port: int,
) -> None:
    stop = stop_signal()
    async with connect(kubeconfig, timeout=_API_TIMEOUT_SECONDS) as kube:
        trust = Trust(kube, namespace, name)
        async with (
            listening(webhook_app(kube, settings), host, port, tls=trust.tls) as bound,
            background(trust.maintain()) as upkeep,
            listening(_probes(trust), host, probe_port),
        ):
            log.info("injecting %s, on port %d", settings.image, bound)
            upkeep.add_done_callback(lambda _: stop.set())
            await stop.wait()


def _probes(trust: Trust) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        if not trust.ready:
            raise web.HTTPServiceUnavailable(text="the webhook's caBundle does not match our certificate yet")
        return web.Response(text="ok")

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz)])
    return app
