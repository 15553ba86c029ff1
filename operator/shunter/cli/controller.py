"""`shunter controller`."""

import math
import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from shunter.cli import prometheus
from shunter.cli.common import AllowHost, Format, FormatOption, TlsFolder, allowed_hosts


def controller(
    kubeconfig: Annotated[Path | None, Option(help="Default: the pod's ServiceAccount.")] = None,
    namespace: Annotated[str | None, Option("--namespace", "-n", help="Watch only this one.")] = None,
    host: Annotated[str | None, Option(help="Address to listen on. Default: every address.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="For routers, probes and metrics.")] = 8080,
    solvers: Annotated[int, Option(min=1, max=64, help="Most solver processes at once.")] = 3,
    resync_seconds: Annotated[float, Option(min=1, help="How often everything is listed and checked.")] = 60,
    prometheus_url: prometheus.Url = None,
    prometheus_token_file: prometheus.TokenFile = None,
    prometheus_ca_file: prometheus.CaFile = None,
    prometheus_tenant: prometheus.Tenant = None,
    prometheus_tenant_header: prometheus.TenantHeader = prometheus.TENANT_HEADER,
    allow_queries: Annotated[
        bool, Option(help="Run backends' own PromQL, which can read any series in Prometheus.")
    ] = False,
    direct_metrics: Annotated[bool, Option(help="Whether backends' own /metrics may be read.")] = True,
    gpu_budget: Annotated[
        int | None, Option(min=0, help="GPUs that scaled backends may hold together.")
    ] = None,
    gpu_hour_price: Annotated[
        float, Option(help="Of one GPU for an hour, in the unit of backends' cost. It weighs hosted ones.")
    ] = 2.0,
    allow_host: AllowHost = None,
    fleet_owner: Annotated[
        list[str] | None,
        Option(
            metavar="NAMESPACE", help="Only these may grant backends, reserve URLs and limit GPUs. Repeats."
        ),
    ] = None,
    lease: Annotated[
        str | None,
        Option(metavar="NAMESPACE/NAME", help="Lead only while holding this Lease. Without it, run one."),
    ] = None,
    lease_seconds: Annotated[
        int, Option(min=2, max=300, help="How long a silent leader keeps the Lease.")
    ] = 15,
    own_address: Annotated[
        str | None,
        Option(envvar="SHUNTER_OWN_ADDRESS", help="With --lease, the IP address at which standbys reach it."),
    ] = None,
    tls: TlsFolder = None,
    tls_name: Annotated[
        str | None,
        Option(help="The name that a standby expects in the leader's certificate. Default: its address."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Run the controller, which compiles workflows into ConfigMaps, reads load and scales backends."""
    if lease is not None and not re.fullmatch(r"[a-z0-9-]{1,63}/[a-z0-9][a-z0-9.-]{0,252}", lease):
        raise BadParameter("write it as NAMESPACE/NAME", param_hint="--lease")
    if not 0 < gpu_hour_price < math.inf:
        raise BadParameter("it must be a number above 0", param_hint="--gpu-hour-price")
    if tls_name and not tls:
        raise BadParameter("it needs --tls", param_hint="--tls-name")
    if lease and not own_address:
        raise BadParameter("it needs --own-address, to which standbys hand on polls", param_hint="--lease")

    from shunter.controller.lease import LeaseSettings
    from shunter.controller.main import Settings, run_controller
    from shunter.runtime import process
    from shunter.runtime.logs import configure_logs

    space, _, name = (lease or "").partition("/")
    election = LeaseSettings(space, name, own_address, lease_seconds) if lease and own_address else None

    async def main() -> None:
        source = prometheus.settings(
            prometheus_url,
            prometheus_token_file,
            prometheus_ca_file,
            prometheus_tenant,
            prometheus_tenant_header,
        )
        settings = Settings(
            *(kubeconfig, namespace, host, port, solvers, resync_seconds),
            *(source, allow_queries, direct_metrics, gpu_budget, allowed_hosts(allow_host)),
            lease=election,
            tls=tls,
            tls_name=tls_name,
            fleet_owners=tuple(fleet_owner or ()),
            gpu_hour_price=gpu_hour_price,
        )
        await run_controller(settings, process.stop_signal())

    configure_logs(as_json=output is Format.JSON)
    process.run(main())
