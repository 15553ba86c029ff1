"""`shunter doctor`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Exit, Option

from shunter.cli.common import Format, FormatOption, errors_as, print_json


def doctor(
    files: Annotated[
        list[str] | None,
        Option(
            "--filename", "-f", metavar="PATH", help="Check these files' backends from here, and no cluster."
        ),
    ] = None,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Default: that of the current context.")
    ] = None,
    everywhere: Annotated[bool, Option("--all-namespaces", "-A", help="Check every namespace.")] = False,
    kubeconfig: Annotated[Path | None, Option(help="Default: KUBECONFIG, else ~/.kube/config.")] = None,
    calls: Annotated[bool, Option(help="Test capabilities, with two short calls to each model.")] = True,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check backends and the installation, and say how to mend what is wrong."""
    from shunter.cli.inspection.doctor.views import show_checks
    from shunter.runtime import process
    from shunter.runtime.terminal import new_console

    if files and (everywhere or kubeconfig):
        raise BadParameter("it cannot be given with -A or --kubeconfig", param_hint="-f")
    with errors_as(output):
        if files:
            from shunter.cli.inspection.doctor.files import check_files

            checks = process.run(check_files(files, namespace, calls=calls))
        else:
            from shunter.cli.inspection.doctor.cluster import check_cluster
            from shunter.runtime.kube.kubeconfig import users_scope

            checks = process.run(check_cluster(*users_scope(kubeconfig, namespace, everywhere), calls=calls))
    if output is Format.JSON:
        print_json({"checks": [check.model_dump() for check in checks]})
    else:
        show_checks(new_console(), checks)
    if any(check.outcome == "failed" for check in checks):
        raise Exit(1)
