"""`shunter capacity`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from shunter.cli import judging, simulate
from shunter.cli.common import Files, Format, FormatOption, Namespace, errors_as, print_json
from shunter.cli.runs import Since, Until, checked, moment, naming
from shunter.runtime.errors import FatalError

if TYPE_CHECKING:
    from shunter.spec.formats.trajectory import RunFilter, RunRow


def capacity(
    files: Files,
    trace: Annotated[
        str | None, Option(metavar="FILE", help="CSV with a row for each request, or -. Else give --since.")
    ] = None,
    gpus: Annotated[int | None, Option(min=0, metavar="N", help="The most GPUs that it may take.")] = None,
    gpu_hour_price: simulate.GpuHourPrice = simulate.GPU_HOUR_PRICE,
    batch_slowdown: simulate.BatchSlowdown = simulate.BATCH_SLOWDOWN,
    rate_scale: simulate.RateScale = 1.0,
    routers: simulate.Routers = 3,
    since: Since = None,
    until: Until = None,
    server: judging.ServerUrl = judging.SERVER,
    plot: simulate.Plot = Path("capacity.svg"),
    namespace: Namespace = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Find the cheapest fixed fleet that meets every objective, for a trace or recorded runs."""
    from shunter.cli.local import capacity as report_of
    from shunter.cli.local import sizing
    from shunter.engine.workspace import Workspace
    from shunter.planner.fleet.problem import Limits
    from shunter.runtime import process
    from shunter.runtime.terminal import new_console
    from shunter.simulation.setting import Assumptions
    from shunter.spec.formats.trajectory import RunFilter

    simulate.check(files, trace, rate_scale, gpu_hour_price, batch_slowdown, plot)
    if (trace is None) == (since is None) or (until and not since):
        raise BadParameter("give either it, or --since for recorded runs", param_hint="--trace")
    period = checked(RunFilter, since=moment(since, "--since"), until=moment(until, "--until"))
    limits, notes = Limits(gpus, gpu_hour_price=gpu_hour_price), list[str]()
    assumed = Assumptions(routers, limits=limits, batch_slowdown=batch_slowdown)
    with errors_as(output):
        cast = sizing.Cast.of(Workspace.read(files, namespace))
        if trace is not None:
            played = sizing.traced(cast, trace, rate_scale, notes)
        else:
            spaces = list(dict.fromkeys(place.namespace for place in cast.places))
            rows = {
                space: process.run(
                    _recorded(server, space if spaces[1:] else namespace, period, report_of.MAX_RUNS)
                )
                for space in spaces
            }
            played = sizing.recorded(cast, rows, rate_scale, notes)
        report = report_of.size(cast, played, assumed, notes)
        report["plot"] = str(plot)
        simulate.save(plot, report_of.plot(report))
    refusal = "; ".join(limit["message"] for limit in report["limits"])
    if output is Format.JSON:
        print_json(report | ({"error": {"message": refusal}, "findings": []} if refusal else {}))
    else:
        report_of.show(new_console(), report)
    if refusal:
        raise FatalError(refusal)


async def _recorded(url: str, namespace: str | None, period: "RunFilter", most: int) -> "list[RunRow]":
    from shunter.models.http import new_session

    async with new_session() as session:
        session.headers.update(naming(namespace))
        rows = [row async for row in judging.server_at(session, url).rows(period, most + 1)]
    if len(rows) > most:
        raise FatalError(f"over {most:,} runs were recorded in that period; shorten it to the busiest part")
    return rows
