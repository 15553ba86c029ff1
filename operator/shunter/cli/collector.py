"""`shunter collector`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from shunter.cli.common import Format, FormatOption, TlsFolder


def collector(
    database: Annotated[
        str,
        Option(envvar="SHUNTER_DATABASE", help="A SQLite file, or a postgresql:// URL for several replicas."),
    ] = ".shunter/runs.sqlite",
    host: Annotated[str | None, Option(help="Address to listen on. Default: every address.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="For routers, the page, probes and metrics.")] = 8080,
    retention_days: Annotated[
        float, Option(min=0.001, help="Runs are deleted this long after they arrive.")
    ] = 14,
    max_megabytes: Annotated[
        int, Option(min=1, help="Past this, the largest namespaces lose their oldest runs.")
    ] = 4096,
    kubeconfig: Annotated[
        Path | None, Option(help="For TokenReview. Default: the pod's ServiceAccount.")
    ] = None,
    tokens: Annotated[
        Path | None,
        Option(metavar="DIR", help="With no cluster: a file for each namespace, which holds its token."),
    ] = None,
    tls: TlsFolder = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Run the collector, which stores routers' trajectories and serves the page of runs."""
    if tokens and kubeconfig:
        raise BadParameter("it cannot be given with --kubeconfig", param_hint="--tokens")

    from shunter.collector.main import Settings, run_collector
    from shunter.collector.store.retention import Retention
    from shunter.runtime import process
    from shunter.runtime.logs import configure_logs

    async def main() -> None:
        retention = Retention(retention_days * 86_400, max_megabytes << 20)
        await run_collector(
            Settings(database, host, port, retention, kubeconfig, tokens, tls=tls), process.stop_signal()
        )

    configure_logs(as_json=output is Format.JSON)
    process.run(main())
