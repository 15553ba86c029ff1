"""`shunter plan`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from shunter.cli.common import Files, Format, FormatOption, Namespace, errors_as, print_json
from shunter.runtime.printing import say


def plan(
    files: Files,
    name: Annotated[str | None, Argument(help="One workflow. Default: all.")] = None,
    namespace: Namespace = None,
    as_mermaid: Annotated[bool, Option("--mermaid", help="Draw the graph in Mermaid instead.")] = False,
    base: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Earlier manifests. Prints what changes, as Markdown. Repeats."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show which backend each step gets, and why."""
    from shunter.cli.local.views import show_workflow
    from shunter.engine.workspace import Workspace
    from shunter.planner.mermaid import mermaid
    from shunter.planner.report import report
    from shunter.runtime.terminal import new_console

    if base:
        if as_mermaid:
            raise BadParameter("it cannot be given with --base", param_hint="--mermaid")
        _print_changes(base, files, name, namespace, output)
        return
    with errors_as(output):
        workspace = Workspace.read(files, namespace)
        workflows = workspace.workflows(name)
        compiled = workspace.compile(workflows)
    if as_mermaid and output is Format.TEXT:
        say("\n\n".join(map(mermaid, compiled)))
        return
    reports = [
        report(one)
        | {"notes": [*workspace.stale_notes(workflow), *map(str, workspace.doubts(workflow, one))]}
        | ({"mermaid": mermaid(one)} if as_mermaid else {})
        for workflow, one in zip(workflows, compiled, strict=True)
    ]
    if output is Format.JSON:
        print_json({"workflows": reports})
    else:
        for one in reports:
            show_workflow(new_console(), one)


def _print_changes(
    base: list[str], files: list[str], name: str | None, namespace: str | None, output: Format
) -> None:
    from shunter.cli.local.changes import as_markdown, changes_between

    with errors_as(output):
        changes = changes_between(base, files, name, namespace)
    if output is Format.JSON:
        print_json({"changes": [change.model_dump() for change in changes], "markdown": as_markdown(changes)})
    else:
        say(as_markdown(changes))
