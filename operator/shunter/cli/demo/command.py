"""`shunter demo`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from shunter.cli.common import Format, FormatOption, errors_as, print_json


def demo(
    servers: Annotated[
        list[str] | None,
        Option(
            "--server",
            metavar="URL",
            help="An OpenAI-compatible server, once or twice, the larger first. Default: simulated ones.",
        ),
    ] = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME", help="Once or twice, the larger first. Default: the first listed."),
    ] = None,
    api_key: Annotated[
        str | None, Option(envvar="SHUNTER_DEMO_API_KEY", help="For the servers that you name.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", file_okay=False, help="Keep the proposal and its report.html here."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Optimise an agent, see a bad model rolled back, and run a workflow, with no cluster."""
    from shunter.cli.demo.story import tell_story
    from shunter.cli.demo.tour import take_tour
    from shunter.runtime import process
    from shunter.runtime.terminal import new_console

    if out and servers:
        raise BadParameter("with --server nothing is optimised, so there is no report", param_hint="--out")
    console = new_console()
    console.quiet = output is Format.JSON
    with errors_as(output):
        story = None if servers or models else process.run(tell_story(console, out))
        seen = process.run(take_tour(console, servers or [], models or [], api_key))
    if output is Format.JSON:
        print_json(seen | {"story": story})
