"""Shunter's planner, tiers and scaling against tuned rivals, in virtual time, on Azure's arrivals."""

import gc
import logging
import math
import multiprocessing
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import common, mmlu_pro, zeroeval
from benchmarks.bursts import data, large_fleet, live, report, scenarios
from benchmarks.bursts.contests import Contests
from benchmarks.bursts.scenarios import ASSUMED, ELASTIC, FIXED, LOSSES, TENANTS
from shunter.simulation.plot import plot

LADDERS = ("narrow", "wide")
PARTS = ("fixed", "bursts", "steady", "scaler", "ilp", "live")
PLOTTED_LOSS = 0.02


def main() -> None:
    options = parse()
    _quieten()
    common.run(lambda: measure(options))


def parse(arguments: Sequence[str] | None = None) -> Namespace:
    parser = common.new_parser("burst", __doc__, f"a checkout of {data.AZURE}, or a folder that holds it")
    parser.add_argument("--zeroeval", type=Path, metavar="DIR", help="default: beside or under --data")
    zeroeval.add_models_flag(parser, data.MODELS)
    parser.add_argument("--mmlu-pro", type=Path, metavar="DIR", help="default: beside or under --data")
    zeroeval.add_models_flag(parser, mmlu_pro.LADDER, "--mmlu-models")
    parser.add_argument(
        "--only",
        type=_names,
        default=(),
        metavar="A,B",
        help=f"ladders and parts: {', '.join(LADDERS + PARTS)}",
    )
    parser.add_argument(
        "--slowdown",
        type=_slowdown,
        default=ASSUMED.batch_slowdown,
        metavar="X",
        help="how much longer a call takes in a full batch (default: %(default)s)",
    )
    parser.add_argument(
        "--no-slowdown", dest="slowdown", action="store_const", const=0.0, help="--slowdown 0"
    )
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the rivals' results here, as pickles")
    parser.add_argument(
        "--jobs", type=common.positive, metavar="N", help="processes (default: one to a core)"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save an SVG of Shunter scaling on bursts")
    options = parser.parse_args(arguments)
    if "scaler" in options.only and "narrow" not in _chosen(LADDERS, options.only):
        parser.error("argument --only: the part scaler runs on the narrow ladder alone")
    return options


def measure(
    options: Namespace,
    live_shape: Sequence[tuple[float, float]] = live.SHAPE,
    workflows: int = large_fleet.WORKFLOWS,
) -> dict[str, Any]:
    parts, traces = _chosen(PARTS, options.only), data.read_traces(options.data)
    readers = {
        "narrow": lambda: data.read_ladder(options.data, options.zeroeval, options.models),
        "wide": lambda: data.read_wide_ladder(options.data, options.mmlu_pro, options.mmlu_models),
    }
    ladders = {name: readers[name]() for name in _chosen(LADDERS, options.only)}
    if options.cache:
        try:
            options.cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise common.DataError(f"--cache {options.cache} cannot be a folder: {error.strerror}") from None
    contests = {
        name: Contests(
            ladder,
            {scenario: scenarios.halves(scenario, traces, ladder) for scenario in (*FIXED, *ELASTIC)},
            options.slowdown,
            options.full,
            options.cache,
        )
        for name, (ladder, _) in ladders.items()
    }
    first = next(iter(contests.values()))
    _print_assumptions(options.slowdown)
    if options.plot:
        world = (
            first.stage(PLOTTED_LOSS).world(ELASTIC[0], scenarios.warmed(*first.halves[ELASTIC[0]])).play()
        )
        options.plot.write_text(plot(world, "Simulated: Shunter scaling on bursts"), encoding="utf-8")
    figures = {}
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), _quieten) as pool:
        started = {name: _start(pool, one, parts, scaler=name == "narrow") for name, one in contests.items()}
        for name, finish in started.items():
            report.replicas(name, *ladders[name])
            figures[name] = finish() | {"accuracies": ladders[name][1]}
    # These two are timed, so they wait until the workers have gone.
    timed = report.of_large_fleet(large_fleet.solves(workflows)) if "ilp" in parts else {}
    if "live" in parts:
        timed |= report.against_real_time(live.compare(first.ladder, options.slowdown, live_shape))
    return {
        "simulated": True,
        "batch_slowdown": options.slowdown,
        **worse_of(figures),
        **timed,
        "ladders": figures,
    }


def worse_of(ladders: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """What cannot be ranked is the first ladder's."""
    found = {}
    for key, value in next(iter(ladders.values())).items():
        if isinstance(value, Mapping | str) or key == "goodput_limit_bursts":
            found[key] = value
        else:
            values = [figures[key] for figures in ladders.values() if key in figures]
            found[key] = report.worst(values, higher_is_better=key.startswith(("goodput", "headroom")))
    return found


def _start(
    pool: Executor, contests: Contests, parts: Collection[str], *, scaler: bool
) -> Callable[[], dict[str, Any]]:
    """Hands out one ladder's work. What it returns waits for that, prints tables and gives figures."""
    scaler = scaler and "scaler" in parts
    curves = {s: pool.submit(contests.curves, s) for s in ELASTIC if s.name in parts or scaler}
    unscaled = {s.name: pool.submit(contests.at_fixed_capacity, s) for s in FIXED if "fixed" in parts}
    limit = pool.submit(contests.goodput_limit, FIXED[1]) if unscaled else None
    flexible = {
        s: {loss: pool.submit(contests.flexible, s, loss) for loss in LOSSES}
        for s in ELASTIC
        if s.name in parts
    }

    def finish() -> dict[str, Any]:
        figures: dict[str, Any] = {}
        if limit:
            results = {name: future.result() for name, future in unscaled.items()}
            figures |= report.at_fixed_capacity(results, limit.result())
        for scenario, futures in flexible.items():
            own = {loss: future.result() for loss, future in futures.items()}
            figures |= report.with_objective(scenario.name, own, curves[scenario].result())
        if scaler:
            bursts, steady = ELASTIC
            tuned, untuned, on_steady = (
                pool.submit(contests.inflexible, scenario, curves[scenario].result(), tuned=is_tuned)
                for scenario, is_tuned in ((bursts, True), (bursts, False), (steady, True))
            )
            figures |= report.with_no_objective(
                tuned.result(),
                untuned.result(),
                on_steady.result(),
                curves[bursts].result(),
                curves[steady].result(),
            )
        return figures

    return finish


def _print_assumptions(slowdown: float) -> None:
    print(
        f"Simulated, with {len(TENANTS)} tenants and {ASSUMED.routers} routers, and scored on second halves. "
        f"Metrics are scraped every {ASSUMED.scrape_seconds:g} s,\na replica starts in "
        f"{ASSUMED.replica_start_seconds:g} s, and a call's length deviates by {ASSUMED.variation:.0%} "
        f"and grows by {slowdown:.0%} in a full batch.\ndocs/benchmarks.md has every assumption.\n"
    )


def _quieten() -> None:
    logging.getLogger("shunter").setLevel(logging.ERROR)  # late runs are counted in the tables
    gc.set_threshold(100_000)  # with the default, much of the time goes on collecting


def _chosen(names: Sequence[str], only: Collection[str]) -> Sequence[str]:
    return [name for name in names if name in only] or names


def _names(text: str) -> list[str]:
    for name in (names := text.split(",")):
        if name not in LADDERS + PARTS:
            raise ArgumentTypeError(f'"{name}" is none of {", ".join(LADDERS + PARTS)}')
    return names


def _slowdown(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise ArgumentTypeError("it must be a number, and at least 0")
    return number


if __name__ == "__main__":
    main()
