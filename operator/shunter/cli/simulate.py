"""`shunter simulate`."""

import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from shunter.cli.common import Files, Format, FormatOption, Namespace, errors_as, print_json
from shunter.runtime.errors import FatalError
from shunter.runtime.text import well_formed


def simulate(
    files: Files,
    trace: Annotated[
        str | None,
        Option(metavar="FILE", help="CSV with a row for each request, or -. Default: a synthetic burst."),
    ] = None,
    rate_scale: Annotated[float, Option(metavar="FACTOR", help="Multiplies the rate of arrivals.")] = 1.0,
    routers: Annotated[int, Option(min=1, max=1000, metavar="N", help="Routers that share the load.")] = 3,
    replica_start: Annotated[
        str, Option(metavar="DURATION", help="How long a new replica takes to be ready.")
    ] = "3m",
    replicas: Annotated[
        list[str] | None,
        Option(metavar="BACKEND=N", help="Replicas at the start. Repeats. Default: minReplicas, else 1."),
    ] = None,
    plot: Annotated[Path, Option(metavar="FILE", help="Where to save the SVG.")] = Path("simulation.svg"),
    namespace: Namespace = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Replay arrivals in virtual time, to size a fleet."""
    from shunter.cli.local import sizing
    from shunter.engine.workspace import Workspace
    from shunter.runtime.terminal import new_console
    from shunter.simulation.plot import plot as draw
    from shunter.simulation.setting import Assumptions
    from shunter.spec.kinds.duration import seconds
    from shunter.spec.kinds.patterns import DURATION

    if not 0 < rate_scale <= 1e6:
        raise BadParameter("must be above 0, and at most a million", param_hint="--rate-scale")
    if not re.fullmatch(DURATION, replica_start):
        raise BadParameter("must be a duration, such as 90s or 3m", param_hint="--replica-start")
    if plot.suffix.lower() != ".svg":
        raise BadParameter("must end in .svg", param_hint="--plot")
    if trace == "-" and "-" in files:
        raise BadParameter("standard input is already taken by -f", param_hint="--trace")
    assumed = Assumptions(routers, seconds(replica_start), dict(map(_count, replicas or ())))
    with errors_as(output):
        world, report = sizing.simulate(Workspace.read(files, namespace), trace, rate_scale, assumed)
        try:
            plot.write_text(well_formed(draw(world, sizing.heading(report))), encoding="utf-8")
        except OSError as error:
            raise FatalError(f"cannot save the plot as {plot}: {error.strerror}; see --plot") from None
    report["plot"] = str(plot)
    if output is Format.JSON:
        print_json(report)
    else:
        sizing.show(new_console(), report)


def _count(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"([^=]+)=([0-9]{1,4})", text)):
        raise BadParameter(f'"{text}" is not like large=2, with a count under 10000', param_hint="--replicas")
    return found[1], int(found[2])
