"""`shunter costs`."""

from enum import StrEnum
from typing import Annotated

from typer import BadParameter, Option

from shunter.cli import judging
from shunter.cli.common import Format, errors_as, print_json
from shunter.cli.runs import Since, Until, Whose, checked, moment, naming


class By(StrEnum):
    NAMESPACE = "namespace"
    WORKFLOW = "workflow"
    STEP = "step"
    BACKEND = "backend"
    CALLER = "caller"


class CostFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def costs(
    by: Annotated[
        list[By] | None,
        Option(help="What a row is for. Repeats. Default: workflow and backend; with -A, namespace."),
    ] = None,
    since: Since = None,
    until: Until = None,
    workflow: Annotated[str | None, Option(metavar="NAME", help="Only this workflow's calls.")] = None,
    namespace: Whose = None,
    everywhere: Annotated[
        bool, Option("--all-namespaces", "-A", help="Ask the collector for every namespace.")
    ] = False,
    server: Annotated[
        str,
        Option(
            metavar="URL",
            envvar="SHUNTER_SERVER",
            help="A router, `shunter serve` or the collector. Key or token: SHUNTER_API_KEY.",
        ),
    ] = judging.SERVER,
    output: Annotated[
        CostFormat, Option("--format", "-o", help="json is for programs, and csv for spreadsheets.")
    ] = CostFormat.TEXT,
) -> None:
    """Add up model calls, tokens and cost. A period is widened to whole hours."""
    from shunter.cli.inspection.costs import as_csv, read_costs, show_costs
    from shunter.runtime import process
    from shunter.runtime.printing import say
    from shunter.spec.formats.costs import ALL_NAMESPACES, CostQuery

    if namespace is not None and everywhere:
        raise BadParameter("it cannot be given with --all-namespaces", param_hint="--namespace")
    headers = naming(ALL_NAMESPACES if everywhere else namespace)
    judging.check_workflow(workflow)
    start, end = moment(since, "--since"), moment(until, "--until")
    if start is not None and end is not None and end <= start:
        raise BadParameter("it must be later than --since", param_hint="--until")
    labels = ",".join(by or ([By.NAMESPACE] if everywhere else [By.WORKFLOW, By.BACKEND]))
    asked: CostQuery = checked(CostQuery, by=labels, workflow=workflow, since=start, until=end)

    async def main() -> None:
        found = await read_costs(server, asked, headers)
        if output is CostFormat.JSON:
            print_json(found.model_dump(exclude_none=True))
        elif output is CostFormat.CSV:
            say(as_csv(found), end="")
        else:
            show_costs(found)

    with errors_as(Format.JSON if output is CostFormat.JSON else Format.TEXT):
        process.run(main())
