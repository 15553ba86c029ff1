"""`shunter runs start`, `status`, `follow` and `cancel`: durable runs, through a router."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from shunter.cli import judging
from shunter.cli.common import Format, FormatOption, print_json
from shunter.cli.run import Given, Inputs, Language, Outputs, typed_values
from shunter.cli.runs import RunId, Whose, run_id, with_router
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import printable, say

if TYPE_CHECKING:
    from shunter.quality.attribution.server import Server
    from shunter.spec.graph.graph import Graph


def start(
    name: Annotated[str, Argument(help="A workflow with `durable: true`.")],
    inputs: Inputs = None,
    outputs: Outputs = None,
    language: Language = None,
    given: Given = None,
    conversation: Annotated[
        str | None, Option(metavar="ID", help="Carries values over from its earlier runs.")
    ] = None,
    idempotency_key: Annotated[
        str | None, Option(metavar="KEY", help="With the same key and options, it names the same run.")
    ] = None,
    follows: Annotated[bool, Option("--follow", help="Then go on as `shunter runs follow`.")] = False,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Start a run in the background, and print its id."""
    judging.check_workflow(name)

    async def work(router: "Server") -> None:
        from shunter.client import calls
        from shunter.client.results import status_of

        values, supplied = typed_values(await _graph_of(router, name), inputs, given)
        try:
            call = calls.run(
                name,
                values,
                outputs or (),
                language,
                supplied,
                conversation=conversation,
                idempotency_key=idempotency_key,
                background=True,
            )
        except ValueError as error:
            raise BadParameter(str(error)) from None
        run = status_of(await router.make(call))
        if output is Format.TEXT:
            say(printable(run.id))
        elif not follows:
            print_json(run.raw)
        if follows:
            await _follow(router, run.id, None, output)

    with_router(server, output, work)


def status(
    run: RunId, server: judging.ServerUrl = judging.SERVER, output: FormatOption = Format.TEXT
) -> None:
    """Show how a run stands: the approvals that it waits for, or its outputs."""

    async def work(router: "Server") -> None:
        from shunter.cli.inspection.background import show_status
        from shunter.client import calls
        from shunter.client.results import status_of

        found = status_of(await router.make(calls.status(run_id(run))))
        if output is Format.JSON:
            print_json(found.raw)
        else:
            show_status(found)

    with_router(server, output, work)


def follow(
    run: RunId,
    after: Annotated[int, Option(min=0, metavar="ID", help="Leave out this event and those before it.")] = 0,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Print a run's events until it ends; with -o json, as JSON Lines. It exits 1 unless the run succeeds."""
    with_router(
        server, output, lambda router: _follow(router, run_id(run), str(after) if after else None, output)
    )


def cancel(
    run: RunId,
    namespace: Whose = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Stop a durable run, wherever it runs."""

    async def work(router: "Server") -> None:
        from shunter.client import calls
        from shunter.client.results import status_of

        found = status_of(await router.make(calls.cancel(run_id(run))))
        if found.has_ended and found.status != "cancelled":
            raise FatalError(printable(f"run {found.id} had already {found.status}"))
        if output is Format.JSON:
            print_json(found.raw)
        else:
            say(printable(f"Run {found.id} is {'cancelled' if found.has_ended else 'being cancelled'}"))

    with_router(server, output, work, namespace)


async def _graph_of(router: "Server", name: str) -> "Graph":
    """Its schemas say which inputs are not text."""
    from urllib.parse import quote

    from shunter.spec.data import dumps
    from shunter.spec.formats.bundle import BundleError, read_release
    from shunter.spec.graph.build import build_graph

    published = await router.send("GET", f"/v1/workflows/{quote(name, safe='')}/bundle")
    try:
        return build_graph(read_release(dumps(published).decode()).bundle.workflow, as_written=False)
    except BundleError as error:
        raise FatalError(printable(f'cannot read workflow "{name}": {error}')) from None


async def _follow(router: "Server", run: str, after: str | None, output: Format) -> None:
    from shunter.cli.inspection.background import show_event

    succeeded = False
    async for event in router.events(run, after):
        show_event(run, event, as_json=output is Format.JSON)
        succeeded = event.data.get("status") == "succeeded"
    if not succeeded:
        raise Exit(1)
