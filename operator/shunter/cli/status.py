"""`shunter status`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from shunter.cli.common import Format, FormatOption, errors_as, print_json

if TYPE_CHECKING:
    from shunter.spec.formats.status import Overview


def status(
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Default: that of the current context.")
    ] = None,
    everywhere: Annotated[bool, Option("--all-namespaces", "-A", help="Show every namespace.")] = False,
    kubeconfig: Annotated[Path | None, Option(help="Default: KUBECONFIG, else ~/.kube/config.")] = None,
    server: Annotated[
        str | None, Option(metavar="URL", help="Ask `shunter serve` or a sidecar, and no cluster.")
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show backends, their load and replicas, workflows' tiers and promises, and what needs attention."""
    from shunter.cli.inspection.router import read_router
    from shunter.cli.inspection.views import show_overview
    from shunter.runtime import process
    from shunter.runtime.terminal import new_console

    if server is not None and (namespace or everywhere or kubeconfig):
        raise BadParameter("it cannot be given with -n, -A or --kubeconfig", param_hint="--server")
    with errors_as(output):
        overview = process.run(
            _from_cluster(kubeconfig, namespace, everywhere) if server is None else read_router(server)
        )
    if output is Format.JSON:
        print_json(overview.model_dump())
    else:
        show_overview(new_console(), overview, namespaces=everywhere)


async def _from_cluster(kubeconfig: Path | None, namespace: str | None, everywhere: bool) -> "Overview":
    from shunter.cli.inspection.cluster import read_cluster
    from shunter.runtime.kube.kubeconfig import users_scope

    return await read_cluster(*users_scope(kubeconfig, namespace, everywhere))
