"""`shunter router`."""

import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from shunter.cli import record
from shunter.cli.common import Format, FormatOption, PayloadMegabytes, TlsFolder
from shunter.spec.formats import delivery
from shunter.spec.formats.batch import SPOOL_BYTES


def _host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    named = re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[\w:.]+\]", host)
    if not (named and re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise BadParameter(f"{text!r} is not HOST:PORT", param_hint="--peer")
    return host.strip("[]"), int(port)


def router(
    controller_url: Annotated[
        str | None,
        Option(envvar="SHUNTER_CONTROLLER_URL", help="Polled for edits. Default: follow mounts only."),
    ] = None,
    workflows: Annotated[
        str | None, Option(envvar="SHUNTER_WORKFLOWS", help="Names, separated by commas. Default: all.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="For runs.")] = delivery.ROUTER_PORT,
    probe_host: Annotated[str | None, Option(help="For probes and metrics. Default: every address.")] = None,
    probe_port: Annotated[
        int, Option(min=0, max=65535, help="For probes and metrics.")
    ] = delivery.PROBE_PORT,
    root: Annotated[Path, Option(help="Holds bundles/, secrets/, token/ and state/.")] = Path(delivery.ROOT),
    keys: Annotated[
        Path | None,
        Option(help="Share the router. This folder has a file for each caller, which holds its key."),
    ] = None,
    gateway: Annotated[
        str | None,
        Option(
            metavar="NAMESPACE", help="Be the gateway of its own namespace, for teams with tokens and grants."
        ),
    ] = None,
    kubeconfig: Annotated[
        Path | None, Option(help="With --gateway, for TokenReview. Default: the pod's ServiceAccount.")
    ] = None,
    host: Annotated[str | None, Option(help="If it is shared, for runs. Default: every address.")] = None,
    tls: TlsFolder = None,
    peer: Annotated[
        list[str] | None,
        Option(
            metavar="HOST:PORT",
            help="With --keys, the probe port of replicas that share runs' limits. A name may mean many.",
        ),
    ] = None,
    linger_seconds: Annotated[
        float, Option(min=0, help="If it is shared, how long new calls are still taken after SIGTERM.")
    ] = 5,
    drain_seconds: Annotated[
        float, Option(min=1, help="How long open calls then have to finish.")
    ] = delivery.DRAIN_SECONDS,
    payload_megabytes: PayloadMegabytes = delivery.PAYLOAD_MEGABYTES,
    collector: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="SHUNTER_COLLECTOR_URL",
            help="Gets trajectories. Default: only the latest are kept, in memory.",
        ),
    ] = None,
    spool: Annotated[
        Path | None,
        Option(metavar="DIR", help="Holds them until it has them. Default: state/spool under --root."),
    ] = None,
    spool_megabytes: Annotated[int, Option(min=1, help="Past this, the oldest are dropped.")] = SPOOL_BYTES
    >> 20,
    lease_seconds: Annotated[
        float,
        Option(min=0.1, max=3600, help="How long its durable runs wait for another router if it vanishes."),
    ] = 15,
    record_mode: record.Mode = None,
    record_sample: record.Sample = None,
    record_redact: record.Redact = None,
    record_retention: record.Retention = None,
    record_max_bytes: record.MaxBytes = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Run the router: as a sidecar on 127.0.0.1, shared by callers with keys, or as an owner's gateway."""
    if gateway and (keys or workflows or record_mode):
        raise BadParameter("a gateway takes no --keys, --workflows or --record", param_hint="--gateway")
    if gateway and not controller_url:
        raise BadParameter("it needs --controller-url, which knows the grants", param_hint="--gateway")
    if kubeconfig and not gateway:
        raise BadParameter("only a gateway uses one", param_hint="--kubeconfig")
    if (host or tls) and not (keys or gateway):
        raise BadParameter(
            "a router with no --keys listens only on 127.0.0.1", param_hint="--host" if host else "--tls"
        )
    if peer and not keys:
        raise BadParameter("only a router with --keys has replicas", param_hint="--peer")
    peers = tuple(map(_host_and_port, peer or ()))
    if collector and not collector.startswith(("http://", "https://")):
        raise BadParameter("it must begin with http:// or https://", param_hint="--collector")
    recording = record.settings(record_mode, record_sample, record_redact, record_retention, record_max_bytes)
    if recording and not collector:
        raise BadParameter("it needs --collector, which stores the runs", param_hint="--record")

    from shunter.router.shared import Sharing
    from shunter.router.sidecar import Settings, serve_sidecar
    from shunter.runtime import process
    from shunter.runtime.logs import configure_logs

    settings = Settings(
        port=port,
        probe_host=probe_host,
        probe_port=probe_port,
        bundles=root / delivery.BUNDLES_DIR.relative_to(delivery.ROOT),
        secrets=root / delivery.SECRETS_DIR.relative_to(delivery.ROOT),
        state=root / delivery.STATE_DIR.relative_to(delivery.ROOT),
        token_file=root / delivery.TOKEN_FILE.relative_to(delivery.ROOT),
        controller_url=controller_url,
        workflows=(workflows or "").replace(",", " ").split() or None,
        drain_seconds=drain_seconds,
        payload_megabytes=payload_megabytes,
        sharing=Sharing(keys, host, linger_seconds, tls, gateway, kubeconfig) if keys or gateway else None,
        collector_url=collector,
        recording=recording,
        spool=spool,
        peers=peers,
        lease_seconds=lease_seconds,
        spool_bytes=spool_megabytes << 20,
    )

    async def main() -> None:
        await serve_sidecar(settings, process.stop_signal())

    process.tune_for_serving()
    configure_logs(as_json=output is Format.JSON)
    process.run(main())
