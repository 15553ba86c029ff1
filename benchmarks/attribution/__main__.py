"""How often attribution names the right step: on seeded faults, by replay, and on Who&When, by a judge."""

import argparse
import logging
import os
import time
from pathlib import Path
from typing import Any

from benchmarks import common, zeroeval
from benchmarks.attribution import seeded, who_and_when
from benchmarks.common import DataError, print_table
from shunter.models.http import new_session
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.judge import DEFAULT_CONTEXT_TOKENS, Judge
from shunter.quality.attribution.prompts import size_of
from shunter.runtime import process

SECONDS = 280


def arguments() -> argparse.Namespace:
    parser = common.new_parser("attribution", __doc__, "holds ZeroEval, Who&When or both")
    zeroeval.add_models_flag(parser)
    parser.add_argument("--runs", type=int, help="of each workflow (default: 15, or 100 with --full)")
    parser.add_argument("--workflows", type=int, default=20, help="to seed faults in (default: 20)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--judge-url", metavar="URL", help="OpenAI-compatible; key: SHUNTER_JUDGE_API_KEY")
    parser.add_argument("--judge", metavar="MODEL", help="if that server has several")
    parser.add_argument(
        "--tuned-url", metavar="URL", help="a tuned judge; only held-out logs are then scored"
    )
    parser.add_argument("--tuned", metavar="MODEL", help="its name there, or at --judge-url")
    parser.add_argument("--judge-context", type=int, default=DEFAULT_CONTEXT_TOKENS, metavar="TOKENS")
    parser.add_argument("--step-by-step", action="store_true", help="judges read one step at a time")
    parser.add_argument("--longest", type=int, metavar="BYTES", help="leave out longer Who&When logs")
    options = parser.parse_args()
    if (options.judge or options.tuned or options.tuned_url) and not options.judge_url:
        parser.error("a judge needs --judge-url")
    if min(options.workflows, 1 if options.runs is None else options.runs) < 1 or options.judge_context < 768:
        parser.error("--runs and --workflows must be at least 1, and --judge-context 768")
    return options


async def seeded_faults(options: argparse.Namespace) -> dict[str, Any]:
    ladders = {
        task: list(zeroeval.read(options.data, task, options.models).values()) for task in zeroeval.TASKS
    }
    runs = options.runs or (100 if options.full else 15)
    found = await seeded.measure(ladders, options.workflows, runs, options.seed)
    print_table(
        f"{found['runs']} runs of one fault and {found['harmless_errors_per_run']:.1f} harmless errors",
        ("method", "runs", "step accuracy", "confirmed", "precision", "abstained", "calls a run"),
        [
            *((f"replay, {name}", *scores.values()) for name, scores in found["settings"].items()),
            *(
                (f"blame the {name.replace('_', '-')} step", found["runs"], hit, *[None] * 4)
                for name, hit in found["baselines"].items()
            ),
        ],
    )
    return dict(found["settings"][seeded.PLAIN] | found)


async def judged_logs(options: argparse.Namespace, folder: Path, seconds: float | None) -> dict[str, Any]:
    is_tuned, key = bool(options.tuned or options.tuned_url), os.environ.get("SHUNTER_JUDGE_API_KEY")
    sets = {
        name: [
            log
            for log in logs
            if (log.held_out or not is_tuned)
            and not (options.longest and sum(size_of(entry.text) for entry in log.entries) > options.longest)
        ]
        for name, logs in who_and_when.read(folder).items()
    }
    async with new_session() as session:

        def judge(url: str, model: str | None, *, evaluators: bool = False) -> Judge:
            return Judge(
                HttpChat(session, url, model, key), options.judge_context, options.step_by_step, evaluators
            )

        judges = {}
        if options.judge_url:
            judges["judge alone"] = judge(options.judge_url, options.judge)
            judges["with evaluators"] = judge(options.judge_url, options.judge, evaluators=True)
        if is_tuned:
            judges["tuned"] = judge(options.tuned_url or options.judge_url, options.tuned)
        found = await who_and_when.measure(sets, judges, seconds)
    columns = ("agent_accuracy", "step_accuracy", "abstained_share", "tokens_per_log")
    for name, figures in found.items():
        print_table(
            f"Who&When, {name}: {figures['logs']} logs",
            ("method", "agent accuracy", "step accuracy", "abstained", "tokens a log"),
            [(method, *map(scores.get, columns)) for method, scores in figures["methods"].items()],
        )
    if not judges or not found:
        print("No log was read in time; give --full.\n" if judges else "Give --judge-url to score a judge.\n")
    return found


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    began, data = time.monotonic(), options.data
    answers, logs = (find(data) if data else None for find in (zeroeval.find, who_and_when.find))
    if not (answers or logs):
        raise DataError(f"clone {zeroeval.SOURCE} or {who_and_when.SOURCE}, and give its folder with --data")
    figures = await seeded_faults(options) if answers else {}
    if logs:
        seconds = None if options.full else SECONDS - (time.monotonic() - began)
        figures["who_and_when"] = await judged_logs(options, logs, seconds)
    return figures


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    common.run(lambda: process.run(measure(arguments())))
