"""`shunter collector`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Context, Option

from shunter.cli.common import Currency, Format, FormatOption, TlsFolder


def collector(
    context: Context,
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
    cost_retention_days: Annotated[
        float, Option(min=1, max=36_500, help="Hourly costs are kept this long.")
    ] = 731,
    kubeconfig: Annotated[Path | None, Option(help="For reviews. Default: the pod's ServiceAccount.")] = None,
    tokens: Annotated[
        Path | None,
        Option(metavar="DIR", help="With no cluster: a file for each namespace, which holds its token."),
    ] = None,
    access_reviews: Annotated[
        bool, Option("--access-reviews", help="Also let in whoever RBAC allows, by SubjectAccessReview.")
    ] = False,
    proxy_secret: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Believe the user that a proxy names, if it sends this in Shunter-Proxy-Secret.",
        ),
    ] = None,
    proxy_user_header: Annotated[
        str, Option(metavar="NAME", help="Where the proxy names the user.")
    ] = "X-Forwarded-User",
    proxy_groups_header: Annotated[
        str, Option(metavar="NAME", help="Where it lists their groups. Default: none is believed.")
    ] = "",
    proxy_prefix: Annotated[
        str, Option(metavar="TEXT", help="Put before those names, as role bindings have it.")
    ] = "",
    tls: TlsFolder = None,
    currency: Currency = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Run the collector, which stores routers' trajectories and costs, and serves the page of runs."""
    if tokens and kubeconfig:
        raise BadParameter("it cannot be given with --kubeconfig", param_hint="--tokens")
    if tokens and access_reviews:
        raise BadParameter(
            "it needs a cluster, so it cannot be given with --tokens", param_hint="--access-reviews"
        )
    if proxy_secret and not access_reviews:
        raise BadParameter("it needs --access-reviews", param_hint="--proxy-secret")
    for name in ("proxy_user_header", "proxy_groups_header", "proxy_prefix"):
        if not proxy_secret and getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE":
            raise BadParameter("it needs --proxy-secret", param_hint=f"--{name}".replace("_", "-"))

    from shunter.collector.main import Settings, run_collector
    from shunter.collector.proxy import Proxy
    from shunter.collector.store.retention import Retention
    from shunter.runtime import process
    from shunter.runtime.logs import configure_logs

    async def main() -> None:
        retention = Retention(retention_days * 86_400, max_megabytes << 20, cost_retention_days * 86_400)
        proxy = (
            Proxy(proxy_secret, proxy_user_header, proxy_groups_header, proxy_prefix)
            if proxy_secret
            else None
        )
        await run_collector(
            Settings(
                database, host, port, retention, kubeconfig, tokens, access_reviews, proxy, tls, currency
            ),
            process.stop_signal(),
        )

    configure_logs(as_json=output is Format.JSON)
    process.run(main())
