"""`shunter optimize` on recorded answers: what it saves with labels, and if its promise holds without."""

import argparse
import asyncio
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, quantiles
from typing import Any

from benchmarks import mmlu_pro, zeroeval
from benchmarks.common import new_parser, positive, print_table, run
from benchmarks.optimize import labelled, purity, unlabelled
from benchmarks.optimize.recorded import Traffic

GSM_LADDER = ("Phi-3.5-mini-instruct", "Qwen2-7B-Instruct", "Qwen2-72B-Instruct")
SPLITS, FULL_SPLITS, PROMISE_SPLITS = 10, 40, 100
LIMITS = (0.05, 0.2)
METHODS = ("shunter", "mix", "agree")


def read(data: Path | None, models: Sequence[str], gsm: Sequence[str], mmlu: Sequence[str]) -> list[Traffic]:
    return [
        Traffic.of("CRUXEval and MATH", [zeroeval.read(data, task, models) for task in zeroeval.TASKS]),
        Traffic.of("GSM8K", [zeroeval.read(data, "gsm", gsm)]),
        Traffic.of("MMLU-Pro", [mmlu_pro.read(data, mmlu)]),
    ]


async def with_labels(traffics: Sequence[Traffic], splits: int) -> dict[str, Any]:
    tasks, decisions = dict[str, dict[str, float]](), list[float]()
    for traffic in traffics:
        scores = [await labelled.score(traffic, seed) for seed in range(splits)]
        decisions += [seconds for one in scores for seconds in one.decisions]
        tasks[traffic.name] = {
            **{f"cost_{name}": fmean(one.cost_within_a_point[name] for one in scores) for name in METHODS},
            **{f"gain_{name}": fmean(one.gain_at_half_cost[name] for one in scores) for name in METHODS[::2]},
            "aimed_cost": fmean(one.aimed[0] for one in scores),
            "aimed_loss": fmean(one.aimed[1] for one in scores),
        }
    means = {key: fmean(row[key] for row in tasks.values()) for key in tasks[traffics[0].name]}
    print_table(
        f"With {labelled.LABELS} labels, over {splits} splits: cost within a point of the largest model, "
        "points gained on the mix at half its cost,\nand the plan that was predicted to lose one point",
        ["traffic", *(key.replace("_", " ") for key in means)],
        [[name, *row.values()] for name, row in (tasks | {"mean": means}).items()],
    )
    return {
        "cost_within_1_point": means["cost_shunter"],
        "cost_within_1_point_mix": means["cost_mix"],
        "cost_within_1_point_agree": means["cost_agree"],
        "gain_at_half_cost": means["gain_shunter"],
        "gain_at_half_cost_agree": means["gain_agree"],
        "worst_task_gain": min(row["gain_shunter"] for row in tasks.values()),
        "decision_p95_ms": 1000 * quantiles(decisions, n=20)[-1] if decisions[1:] else None,
        "tasks": tasks,
    }


async def with_none(traffics: Sequence[Traffic], splits: int) -> dict[str, Any]:
    found: dict[tuple[str, float], unlabelled.Kept] = {}
    for traffic in traffics:
        steps = await unlabelled.measured(traffic)
        found |= {(traffic.name, limit): unlabelled.kept(traffic, steps, limit, splits) for limit in LIMITS}
    print_table(
        f"With no labels, over {splits} splits",
        ["traffic", "limit", "promises broken", "on all rows", "with no bound", "cost"],
        [
            [name, limit, one.broken, one.broken_overall, one.broken_unbounded, one.cost]
            for (name, limit), one in found.items()
        ],
    )
    strict, loose = ([one for (_, own), one in found.items() if own == limit] for limit in LIMITS)
    return {
        "promise_broken_share": max(one.broken for one in strict),
        "promise_broken_share_on_all_rows": max(one.broken_overall for one in strict),
        "promise_broken_share_at_20": max(one.broken for one in loose),
        "broken_share_with_no_bound": fmean(one.broken_unbounded for one in strict),
        "cost_under_promise": fmean(one.cost for one in strict),
        "cost_under_promise_at_20": fmean(one.cost for one in loose),
    }


async def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    traffics = read(arguments.data, arguments.models, arguments.gsm_models, arguments.mmlu_models)
    figures = await with_labels(traffics, arguments.splits or (FULL_SPLITS if arguments.full else SPLITS))
    figures |= await with_none(traffics, arguments.promise_splits)
    others = unlabelled.noticing() | purity.measure()
    print_table("On simulated rollouts and generated prompts", ["figure", "value"], others.items())
    return figures | others


def main() -> None:
    parser = new_parser("optimize", __doc__, f"holds checkouts of {zeroeval.SOURCE} and {mmlu_pro.SOURCE}")
    zeroeval.add_models_flag(parser)
    zeroeval.add_models_flag(parser, GSM_LADDER, "--gsm-models")
    zeroeval.add_models_flag(parser, mmlu_pro.LADDER, "--mmlu-models")
    parser.add_argument("--splits", type=positive, help=f"with labels (default: {SPLITS})")
    parser.add_argument("--promise-splits", type=positive, default=PROMISE_SPLITS, help="with none")
    arguments = parser.parse_args()
    run(lambda: asyncio.run(measure(arguments)))


if __name__ == "__main__":
    main()
