"""The router as a process in a pod: an application's sidecar, or a replica that is shared."""

import asyncio
import logging
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from shunter.models.http import new_session
from shunter.models.secrets import Secrets, mounted_secrets
from shunter.router.app import Router
from shunter.router.catalog import Catalog
from shunter.router.delivery import ControllerLink, Delivery
from shunter.router.peers import PEERS_PATH, Peers
from shunter.router.recording.recorder import Recorder, recording
from shunter.router.recording.spool import Spool
from shunter.router.shared import Sharing, listening_shared
from shunter.router.tracing.switch import router_ports
from shunter.runtime.listener import listening
from shunter.runtime.process import background, until_stopped
from shunter.spec.formats.batch import SPOOL_BYTES
from shunter.spec.formats.durable import LEASE_SECONDS
from shunter.spec.formats.recording import Recording

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    port: int
    probe_host: str | None
    probe_port: int
    bundles: Path
    secrets: Path
    state: Path
    token_file: Path
    controller_url: str | None
    workflows: list[str] | None
    drain_seconds: float
    payload_megabytes: int
    sharing: Sharing | None
    collector_url: str | None = None
    recording: Recording | None = None  # of calls that name no workflow
    spool: Path | None = None  # else under `state`
    spool_bytes: int = SPOOL_BYTES
    lease_seconds: float = LEASE_SECONDS
    peers: tuple[tuple[str, int], ...] = ()  # hosts and ports of a shared router's replicas


def _recording(
    settings: Settings, catalog: Catalog, secrets: Secrets
) -> AbstractAsyncContextManager[Recorder | None]:
    if not settings.collector_url:
        return nullcontext()
    spool = Spool(settings.spool or settings.state / "spool", settings.spool_bytes)
    # The kubelet rotates the token.
    return recording(
        catalog, secrets, settings.collector_url, lambda: settings.token_file.read_text().strip(), spool
    )


async def serve_sidecar(settings: Settings, stop: asyncio.Event) -> None:
    catalog = Catalog(settings.workflows, settings.state)
    sharing, drain = settings.sharing, settings.drain_seconds
    secrets = mounted_secrets(settings.secrets)
    async with (
        router_ports(secrets, catalog.traffic) as ports,
        new_session() as session,
        _recording(settings, catalog, secrets) as recorder,
    ):
        url = settings.controller_url
        link = ControllerLink(session, url, settings.token_file) if url else None
        delivery = Delivery(
            catalog,
            settings.bundles,
            settings.state / "bundles",
            link,
            may_start_empty=not sharing,
            gateway=bool(sharing and sharing.gateway),
        )
        await delivery.boot()
        router = Router(
            catalog,
            ports,
            pass_keys=not sharing,
            recorder=recorder,
            recording=settings.recording,
            peers=Peers(settings.peers, session) if settings.peers else None,
            granted=link.granted if link else None,
            payload_megabytes=settings.payload_megabytes,
            drain_seconds=drain,
            lease_seconds=settings.lease_seconds,
        )
        probes = router.probe_app()
        if router.peers:
            probes.router.add_post(PEERS_PATH, router.peers.answer)
        serving = (
            listening_shared(router, sharing, settings.port, drain)
            if sharing
            else listening(router.app(), "127.0.0.1", settings.port, drain_seconds=drain)
        )
        async with (
            background(delivery.follow()) as following,
            listening(probes, settings.probe_host, settings.probe_port),
            serving as port,
        ):
            scheme, host = (
                "https" if sharing and sharing.tls else "http",
                sharing.host if sharing else "127.0.0.1",
            )
            log.info("listening on %s://%s:%d", scheme, host or "*", port)
            await until_stopped(stop, following)
        await delivery.report_last_calls()
