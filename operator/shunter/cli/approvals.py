"""`shunter approvals`: with no subcommand, it lists."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Context, Option, Typer

from shunter.cli import judging
from shunter.cli.common import Format, FormatOption, print_json
from shunter.cli.runs import RunId, Whose, has_subcommand, run_id, with_router
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import printable, say

if TYPE_CHECKING:
    from shunter.client import Approval
    from shunter.quality.attribution.server import Server

approvals = Typer(help="List and answer the approvals that runs wait for.", rich_markup_mode=None)

StepName = Annotated[str, Argument(metavar="STEP", help="As `shunter approvals` shows it.")]
By = Annotated[str | None, Option(metavar="NAME", help="Who answers. The collector knows it from the token.")]


@approvals.callback(invoke_without_command=True)
@approvals.command(
    "list", help="List what waits for an answer, oldest first. `shunter approvals` does the same."
)
def list_approvals(
    context: Context,
    workflow: Annotated[str | None, Option(metavar="NAME", help="Only this workflow's.")] = None,
    run: Annotated[str | None, Option(metavar="RUN_ID", help="Only this run's.")] = None,
    limit: Annotated[int, Option(min=1, help="Most approvals.")] = 100,
    namespace: Whose = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    if has_subcommand(context):
        return
    judging.check_workflow(workflow)

    async def work(router: "Server") -> None:
        from shunter.cli.inspection.background import show_approvals
        from shunter.client import calls
        from shunter.client.results import approvals_in

        found: list[Approval] = []
        cursor = None
        while len(found) < limit:
            page = await router.make(calls.approvals(workflow, run, cursor))
            found += approvals_in(page)
            if not (cursor := page.get("next")):
                break
        more = bool(cursor or found[limit:])
        if output is Format.JSON:
            print_json({"approvals": [one.raw for one in found[:limit]], "more": more})
        else:
            show_approvals(found[:limit], more=more)

    with_router(server, output, work, namespace)


@approvals.command()
def approve(
    run: RunId,
    step: StepName,
    value: Annotated[
        str | None, Option(metavar="JSON", help="Takes the place of the value that was proposed.")
    ] = None,
    by: By = None,
    namespace: Whose = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Approve a step. The first answer stands."""
    _answer(run, step, True, None if value is None else _parsed(value), by, namespace, server, output)


@approvals.command()
def reject(
    run: RunId,
    step: StepName,
    by: By = None,
    namespace: Whose = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Turn a step down. The run goes on with that answer."""
    _answer(run, step, False, None, by, namespace, server, output)


def _answer(
    run: str,
    step: str,
    approved: bool,
    value: Any,
    by: str | None,
    namespace: str | None,
    server: str,
    output: Format,
) -> None:
    async def work(router: "Server") -> None:
        from shunter.client import calls

        try:
            call = calls.answer(run_id(run), step, approved, value, by)
        except ValueError as error:
            raise FatalError(printable(str(error))) from None
        reply = await router.make(call)
        if output is Format.JSON:
            print_json(reply)
        else:
            say(printable(f"{'Approved' if approved else 'Rejected'} {step} of run {run_id(run)}"))

    with_router(server, output, work, namespace)


def _parsed(text: str) -> Any:
    from shunter.spec.data import loads
    from shunter.spec.manifests.scalars import rounded_in

    try:
        value = loads(text.encode())
    except ValueError as error:
        raise BadParameter(
            f"it is not JSON, in which text has quotes: {error}", param_hint="--value"
        ) from None
    if value is None:
        raise BadParameter("null cannot take the place of a value", param_hint="--value")
    if number := rounded_in(text):
        raise BadParameter(f"{number[:60]} has more digits than can be kept", param_hint="--value")
    return value
