"""`shunter serve`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from shunter.cli import prometheus, record
from shunter.cli.common import Currency, Files, Format, FormatOption, Namespace, PayloadMegabytes, errors_as
from shunter.runtime.printing import say
from shunter.spec.formats.delivery import PAYLOAD_MEGABYTES, ROUTER_PORT


def serve(
    files: Files,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")] = ROUTER_PORT,
    namespace: Namespace = None,
    data: Annotated[
        Path, Option(metavar="DIR", envvar="SHUNTER_DATA", help="Where runs are recorded.")
    ] = Path(".shunter"),
    blame: Annotated[bool, Option("--blame", help="Attribute failed runs as they come.")] = False,
    judge: Annotated[
        str | None, Option(metavar="BACKEND", help="The judge for that. Implies --blame.")
    ] = None,
    payload_megabytes: PayloadMegabytes = PAYLOAD_MEGABYTES,
    record_mode: record.Mode = None,
    record_sample: record.Sample = None,
    record_redact: record.Redact = None,
    record_retention: record.Retention = None,
    record_max_bytes: record.MaxBytes = None,
    prometheus_url: prometheus.Url = None,
    prometheus_token_file: prometheus.TokenFile = None,
    prometheus_ca_file: prometheus.CaFile = None,
    prometheus_tenant: prometheus.Tenant = None,
    prometheus_tenant_header: prometheus.TenantHeader = prometheus.TENANT_HEADER,
    currency: Currency = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Plan and serve workflows from files, with no cluster. Edits to the files apply as they are saved."""
    recording = record.settings(record_mode, record_sample, record_redact, record_retention, record_max_bytes)

    from shunter.cli.local.blaming import keep_blaming
    from shunter.cli.local.server import LocalServer
    from shunter.runtime import process
    from shunter.runtime.logs import configure_logs

    async def main() -> None:
        source = prometheus.settings(
            prometheus_url,
            prometheus_token_file,
            prometheus_ca_file,
            prometheus_tenant,
            prometheus_tenant_header,
        )
        stop, server = (
            process.stop_signal(),
            LocalServer(files, namespace, source, data, payload_megabytes, recording, judge, currency),
        )
        async with server.serving(port) as url:
            names = sorted(server.catalog.workflows)
            line = f"Serving {', '.join(names or sorted(server.catalog.endpoints))} at {url}"
            say(json.dumps({"url": url, "workflows": names}) if output is Format.JSON else line)
            if blame or judge:
                async with process.background(keep_blaming(url, judge)) as blaming:
                    await process.until_stopped(stop, blaming)
            await stop.wait()

    process.tune_for_serving()
    configure_logs()
    with errors_as(output):
        process.run(main())
