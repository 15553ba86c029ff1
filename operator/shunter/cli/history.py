"""`shunter history`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shunter.cli.common import Format, FormatOption, errors_as, print_json
from shunter.runtime.printing import say


def history(
    name: Annotated[str, Argument(help="The workflow.")],
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Default: that of the current context.")
    ] = None,
    since: Annotated[
        str | None,
        Option(metavar="REVISION", help="Compare this one with the served plan. Default: the one before it."),
    ] = None,
    kubeconfig: Annotated[Path | None, Option(help="Default: KUBECONFIG, else ~/.kube/config.")] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """List a workflow's last plans in a cluster, and show how an earlier one differs from the served one."""
    from shunter.cli.inspection.history import read_history, show_history
    from shunter.cli.local.changes import as_markdown
    from shunter.runtime import process
    from shunter.runtime.kube.kubeconfig import users_scope
    from shunter.runtime.terminal import new_console

    with errors_as(output):
        path, space = users_scope(kubeconfig, namespace, False)
        plans, change = process.run(read_history(path, space or "default", name, since))
    if output is Format.JSON:
        print_json({"plans": [plan.model_dump() for plan in plans], "change": change and change.model_dump()})
        return
    show_history(new_console(), plans)
    say(as_markdown([change]) if change else "It has had no other plan.")
