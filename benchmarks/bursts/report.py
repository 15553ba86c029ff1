"""One ladder's tables, and its figures for the closing line."""

import math
from collections.abc import Mapping
from typing import Any

from benchmarks import common
from benchmarks.bursts import data, elastic, fixed, large_fleet, scenarios
from benchmarks.bursts.elastic import Flexible, Point
from benchmarks.bursts.scenarios import SERVERS
from benchmarks.bursts.tuning import Curves
from shunter.simulation.summary import Service

_SERVICE = ("goodput", "late", "refused", "p95 s", "accuracy given up")
_HOURS = ("goodput", "GPU-hours", "rival's", "its GPU-hours", "ratio")


def replicas(name: str, ladder: data.Ladder, source: str) -> None:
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
    headings = ("model", "GPUs", "slots", "code steps", "maths steps", "code s", "maths s")
    common.print_table(f"The {name} ladder. Accuracies and lengths: {source}", headings, rows)


def at_fixed_capacity(results: Mapping[str, fixed.Result], limit: float) -> dict[str, Any]:
    rows = [
        (name, policy, *_cells(service), result.settings.get(policy, ""))
        for name, result in results.items()
        for policy, service in result.services.items()
    ]
    rows.append(("bursts", "relaxation", limit, None, None, None, None, "knows all arrivals"))
    common.print_table("At fixed capacity", ("scenario", "policy", *_SERVICE, "setting"), rows)
    bursts = results["bursts"]
    return {
        "goodput_vs_best_static": min(result.against("best static") for result in results.values()),
        "goodput_vs_best_static_bursts": bursts.against("best static"),
        "goodput_vs_fallback_rule": bursts.against("fallback rule"),
        "goodput_vs_preferred_plan": bursts.against("preferred plan"),
        "headroom_captured": bursts.headroom_captured(limit),
        "goodput_limit_bursts": limit,
        "p95_latency_seconds": bursts.services["shunter"].p95_seconds,
        "accuracy_given_up": bursts.services["shunter"].quality_given_up,
        "goodput": {
            name: {policy: service.goodput for policy, service in result.services.items()}
            for name, result in results.items()
        },
    }


def with_objective(name: str, own: Mapping[float, tuple[Flexible, float]], rival: Curves) -> dict[str, Any]:
    """`own` is by `maxQualityLoss`, with the relaxation's GPU-hours."""
    rows, by_loss, suffix = [], {}, "" if name == "bursts" else f"_{name}"
    for loss, (one, least) in own.items():
        result = elastic.Result.at_equal_goodput(one.point, rival.best)
        over = one.point.gpu_hours / least if least > 0 else math.nan
        shown = None if math.isnan(over) else over
        rows.append((loss, one.given_up, one.lost, *_hours(result), shown, _named(result)))
        by_loss[f"{loss:g}"] = {
            "goodput": one.point.goodput,
            "gpu_hours": one.point.gpu_hours,
            "vs_best_rival": result.ratio,
            "is_upper_bound": result.is_upper_bound,
            "vs_relaxation": over,
            "given_up": one.given_up,
            "lost": one.lost,
        }
    headings = ("maxQualityLoss", "given up", "lost", *_HOURS, "over relaxation", "nearest rival")
    common.print_table(
        f"With scaling, on {name} arrivals" if suffix else "With scaling, on bursts", headings, rows
    )
    figures = {
        f"gpu_hours_vs_best_rival{suffix}": max(one["vs_best_rival"] for one in by_loss.values()),
        f"loss_vs_objective{suffix}": max(one.lost / loss for loss, (one, _) in own.items()),
        f"by_loss{suffix}": by_loss,
    }
    if not suffix:
        figures["gpu_hours_vs_relaxation"] = worst([one["vs_relaxation"] for one in by_loss.values()])
    return figures


def with_no_objective(
    tuned: Point, untuned: Point, steady: Point, on_bursts: Curves, on_steady: Curves
) -> dict[str, Any]:
    contests = {
        "": ("bursts", "the preferred plan", tuned, on_bursts.preferred),
        "_untuned": ("bursts", "the preferred plan", untuned, on_bursts.preferred),
        "_with_choice_of_model": ("bursts", "that, or all medium", tuned, on_bursts.preferred_or_medium),
        "_steady": ("steady", "the preferred plan", steady, on_steady.preferred),
    }
    rows, figures = [], {}
    for suffix, (load, runs, own, points) in contests.items():
        result = elastic.Result.at_equal_goodput(own, points)
        rows.append((load, runs, *_hours(result), own.label))
        figures[f"gpu_hours_vs_autoscaler{suffix}"] = result.ratio
    headings = ("load", "the autoscaler runs", *_HOURS, "Shunter's setting")
    common.print_table("With scaling, and no maxQualityLoss", headings, rows)
    return figures


def against_real_time(services: Mapping[str, Service]) -> dict[str, Any]:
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


def of_large_fleet(solves: list[large_fleet.Solve]) -> dict[str, Any]:
    common.print_table(
        f"The fleet's ILP, on {large_fleet.BACKENDS} backends",
        ("seed", "budget", "CPU s", "GPUs", "workflows beyond their loss"),
        [(s.seed, s.budget, s.seconds, s.gpus, s.short) for s in solves],
    )
    return {
        "fleet_ilp_seconds": max(solve.seconds for solve in solves),
        "fleet_ilp_cut_short": sum(solve.gpus is None for solve in solves),
    }


def worst(values: list[float | None], *, higher_is_better: bool = False) -> float:
    """Not a number if any is missing."""
    known = [value for value in values if value is not None and not math.isnan(value)]
    return (min if higher_is_better else max)(known) if len(known) == len(values) else math.nan


def _hours(result: elastic.Result) -> tuple[float, ...]:
    own, rival = result.shunter, result.rival
    return own.goodput, own.gpu_hours, rival.goodput, rival.gpu_hours, result.ratio


def _named(result: elastic.Result) -> str:
    return (
        result.rival.label + "; none reaches Shunter, so the ratio is an upper bound" * result.is_upper_bound
    )


def _cells(service: Service) -> tuple[float | None, ...]:
    runs = max(1, service.runs)
    shares = service.late / runs, service.refused / runs
    return service.goodput, *shares, service.p95_seconds, service.quality_given_up
