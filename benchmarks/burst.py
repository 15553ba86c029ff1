"""Shunter's planner, tiers and scaling against four rivals, in virtual time, on Azure's arrivals."""

import logging
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import common, zeroeval
from benchmarks.bursts import contests, data, elastic, fixed, live, scenarios
from benchmarks.bursts.scenarios import ASSUMED, ELASTIC, FIXED, SERVERS, TENANTS
from benchmarks.bursts.stage import Stage
from shunter.simulation.plot import plot
from shunter.simulation.summary import Service

_SERVICE = ("goodput", "late", "refused", "p95 s", "accuracy given up")


def main() -> None:
    parser = common.new_parser("burst", __doc__, f"a checkout of {data.AZURE}, or a folder that holds it")
    parser.add_argument("--zeroeval", type=Path, metavar="DIR", help="default: beside or under --data")
    zeroeval.add_models_flag(parser, data.MODELS)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save an SVG of Shunter scaling on bursts")
    options = parser.parse_args()
    logging.getLogger("shunter").setLevel(logging.ERROR)  # late runs are counted in the tables
    common.run(lambda: measure(options))


def measure(options: Namespace, live_shape: Sequence[tuple[float, float]] = live.SHAPE) -> dict[str, Any]:
    traces = data.read_traces(options.data)
    ladder, source = data.read_ladder(options.data, options.zeroeval, options.models)
    _print_assumptions(ladder, source)
    documents = scenarios.manifests(ladder, elastic=True)
    halves = {scenario: scenarios.halves(scenario, traces, ladder) for scenario in (*FIXED, *ELASTIC)}
    if options.plot:
        world = Stage(documents).world(ELASTIC[0], halves[ELASTIC[0]][1]).play()
        options.plot.write_text(plot(world, "Simulated: Shunter scaling on bursts"), encoding="utf-8")
    results = contests.play(documents, halves, full=options.full)
    return {
        "simulated": True,
        **_at_fixed_capacity(results.unscaled),
        **_with_scaling(results.scaled),
        **_against_real_time(live.compare(ladder, live_shape)),
        "accuracies": source,
    }


def _print_assumptions(ladder: data.Ladder, source: str) -> None:
    rows = [
        (
            role,
            server.gpus,
            server.slots,
            *(ladder[task][role].accuracy for task in ladder),
            *(scenarios.call_seconds(ladder, task, role) for task in ladder),
        )
        for role, server in SERVERS.items()
    ]
    print(
        f"Simulated, with {len(TENANTS)} tenants and {ASSUMED.routers} routers. Metrics are scraped every "
        f"{ASSUMED.scrape_seconds:g} s, a replica starts in {ASSUMED.replica_start_seconds:g} s,\n"
        f"and a call's length deviates by {ASSUMED.variation:.0%}. docs/benchmarks.md has every assumption.\n"
        f"Accuracies and lengths: {source}.\n"
    )
    headings = ("model", "GPUs", "slots", *ladder, *(f"{task} s" for task in ladder))
    common.print_table("One replica", headings, rows)


def _at_fixed_capacity(results: Mapping[str, fixed.Result]) -> dict[str, Any]:
    rows = [
        (name, policy, *_cells(service), result.settings.get(policy, ""))
        for name, result in results.items()
        for policy, service in result.services.items()
    ]
    common.print_table(
        "At fixed capacity, on the second halves", ("scenario", "policy", *_SERVICE, "setting"), rows
    )
    bursts = results["bursts"]
    return {
        "goodput_vs_best_static": min(result.against("best static") for result in results.values()),
        "goodput_vs_best_static_bursts": bursts.against("best static"),
        "goodput_vs_fallback_rule": bursts.against("fallback rule"),
        "goodput_vs_preferred_plan": bursts.against("preferred plan"),
        "p95_latency_seconds": bursts.services["shunter"].p95_seconds,
        "accuracy_given_up": bursts.services["shunter"].quality_given_up,
        "goodput": {
            name: {policy: service.goodput for policy, service in result.services.items()}
            for name, result in results.items()
        },
    }


def _with_scaling(results: Mapping[tuple[str, str], elastic.Result]) -> dict[str, Any]:
    common.print_table(
        "With scaling, on the second halves",
        (
            "load",
            "the autoscaler runs",
            "goodput",
            "GPU-hours",
            "its goodput",
            "its GPU-hours",
            "ratio",
            "setting",
        ),
        [
            (
                *key,
                r.shunter.goodput,
                r.shunter.gpu_hours,
                r.rival.goodput,
                r.rival.gpu_hours,
                r.ratio,
                r.setting,
            )
            for key, r in results.items()
        ],
    )
    bursts, untuned, with_choice, steady = results.values()
    return {
        "gpu_hours_vs_autoscaler": bursts.ratio,
        "gpu_hours_vs_autoscaler_untuned": untuned.ratio,
        "gpu_hours_vs_autoscaler_with_choice_of_model": with_choice.ratio,
        "gpu_hours_vs_autoscaler_steady": steady.ratio,
    }


def _against_real_time(services: Mapping[str, Service]) -> dict[str, Any]:
    common.print_table(
        "One burst in virtual time, and in real time through the router",
        ("time", "runs", *_SERVICE, "tier normal"),
        [(name, s.runs, *_cells(s), s.tiers.get("normal", 0) / s.runs) for name, s in services.items()],
    )
    return {
        "real_time_check": {
            name: {"goodput": service.goodput, "p95_latency_seconds": service.p95_seconds}
            for name, service in services.items()
        }
    }


def _cells(service: Service) -> tuple[float | None, ...]:
    runs = max(1, service.runs)
    shares = service.late / runs, service.refused / runs
    return service.goodput, *shares, service.p95_seconds, service.quality_given_up


if __name__ == "__main__":
    main()
