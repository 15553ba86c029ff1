"""`shunter simulate`."""

import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from shunter.cli.common import Files, Format, FormatOption, Namespace, errors_as, print_json
from shunter.runtime.errors import FatalError
from shunter.runtime.text import well_formed

GPU_HOUR_PRICE = 2.0
GpuHourPrice = Annotated[
    float, Option(metavar="PRICE", help="Of a GPU for an hour, to weigh against hosted backends' cost.")
]
BATCH_SLOWDOWN = 0.25
BatchSlowdown = Annotated[
    float, Option(metavar="SHARE", help="How much longer a call takes in a full batch than alone.")
]
RateScale = Annotated[float, Option(metavar="FACTOR", help="Multiplies the rate of arrivals.")]
Routers = Annotated[int, Option(min=1, max=1000, metavar="N", help="Routers that share the load.")]
Plot = Annotated[Path, Option(metavar="FILE", help="Where to save the SVG.")]


def simulate(
    files: Files,
    trace: Annotated[
        str | None,
        Option(metavar="FILE", help="CSV with a row for each request, or -. Default: a synthetic burst."),
    ] = None,
    rate_scale: RateScale = 1.0,
    routers: Routers = 3,
    replica_start: Annotated[
        str, Option(metavar="DURATION", help="How long a new replica takes to be ready.")
    ] = "3m",
    replicas: Annotated[
        list[str] | None,
        Option(metavar="BACKEND=N", help="Replicas at the start. Repeats. Default: minReplicas, else 1."),
    ] = None,
    gpus: Annotated[
        int | None, Option(min=0, metavar="N", help="The GPU budget of backends with scaling. Default: none.")
    ] = None,
    gpu_hour_price: GpuHourPrice = GPU_HOUR_PRICE,
    batch_slowdown: BatchSlowdown = BATCH_SLOWDOWN,
    plot: Plot = Path("simulation.svg"),
    namespace: Namespace = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Replay arrivals in virtual time, to size a fleet."""
    from shunter.cli.local import sizing
    from shunter.engine.workspace import Workspace
    from shunter.planner.fleet.problem import Limits
    from shunter.runtime.terminal import new_console
    from shunter.simulation.plot import plot as draw
    from shunter.simulation.setting import Assumptions
    from shunter.spec.kinds.duration import seconds
    from shunter.spec.kinds.patterns import DURATION

    check(files, trace, rate_scale, gpu_hour_price, batch_slowdown, plot)
    if not re.fullmatch(DURATION, replica_start):
        raise BadParameter("must be a duration, such as 90s or 3m", param_hint="--replica-start")
    assumed = Assumptions(
        routers,
        seconds(replica_start),
        dict(map(_count, replicas or ())),
        limits=Limits(gpus, gpu_hour_price=gpu_hour_price),
        batch_slowdown=batch_slowdown,
    )
    with errors_as(output):
        world, report = sizing.simulate(Workspace.read(files, namespace), trace, rate_scale, assumed)
        save(plot, draw(world, sizing.heading(report)))
    report["plot"] = str(plot)
    if output is Format.JSON:
        print_json(report)
    else:
        sizing.show(new_console(), report)


def check(
    files: list[str], trace: str | None, rate_scale: float, price: float, slowdown: float, plot: Path
) -> None:
    for flag, value in (("--rate-scale", rate_scale), ("--gpu-hour-price", price)):
        if not 0 < value <= 1e6:
            raise BadParameter("must be above 0, and at most a million", param_hint=flag)
    if not 0 <= slowdown <= 100:
        raise BadParameter("must be from 0 to 100, such as 0.25", param_hint="--batch-slowdown")
    if plot.suffix.lower() != ".svg":
        raise BadParameter("must end in .svg", param_hint="--plot")
    if trace == "-" and "-" in files:
        raise BadParameter("standard input is already taken by -f", param_hint="--trace")


def save(plot: Path, svg: str) -> None:
    try:
        plot.write_text(well_formed(svg), encoding="utf-8")
    except OSError as error:
        raise FatalError(f"cannot save the plot as {plot}: {error.strerror}; see --plot") from None


def _count(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"([^=]+)=([0-9]{1,4})", text)):
        raise BadParameter(f'"{text}" is not like large=2, with a count under 10000', param_hint="--replicas")
    return found[1], int(found[2])
