"""`shunter demo`."""

from typing import Annotated

from typer import Option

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
    output: FormatOption = Format.TEXT,
) -> None:
    """Show a plan and real runs through the router, with no cluster."""
    from shunter.cli.demo.tour import take_tour
    from shunter.runtime import process
    from shunter.runtime.terminal import new_console

    console = new_console()
    console.quiet = output is Format.JSON
    with errors_as(output):
        seen = process.run(take_tour(console, servers or [], models or [], api_key))
    if output is Format.JSON:
        print_json(seen)
