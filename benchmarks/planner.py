"""The re-planner against the ILP, and the CPU time to compile one plan and a whole large workflow."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, TypeVar

from benchmarks.common import new_parser, print_table, run
from benchmarks.problems import a_problem
from benchmarks.workflows import a_workflow
from shunter.planner import ilp
from shunter.planner.compile import compile_workflow
from shunter.planner.effort import TIME_LIMIT_SECONDS, Effort
from shunter.planner.problem import Axis, Problem
from shunter.planner.replan import replan

PROBLEMS = {4: 60, 8: 60, 11: 60, 16: 45, 32: 6, 64: 3, 100: 3}  # by number of steps
FULL = 5  # times as many
COMPARED_UP_TO = 16
COMPILE_STEPS = 11
LARGE_STEPS = 100
LARGE_NODES = 1000  # beyond COMPARED_UP_TO the ILP stops here, and losses are measured from its bound

T = TypeVar("T")


@dataclass(frozen=True)
class Trial:
    ilp_ms: float
    replan_ms: float
    compile_ms: float
    loss: float  # the share of the optimum's quality that the re-planner gives up; all, if it finds no plan
    compile_loss: float
    ilp_finished: bool


def timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.process_time()
    return work(), (time.process_time() - began) * 1000


def trial(problem: Problem) -> Trial | None:
    """None if no plan fits. The ILP runs with its tuned settings, and is spared the search among ties."""
    nodes = ilp.MAX_NODES if len(problem.tasks) <= COMPARED_UP_TO else LARGE_NODES
    exact, ilp_ms = timed(lambda: ilp.solve(problem, math.inf, nodes, break_ties=False))
    if exact is None:
        return None
    fast, replan_ms = timed(lambda: replan(problem))
    compiled, compile_ms = timed(lambda: Effort().solve(problem))
    best = problem.predict(exact.assignment)[Axis.LOSS] if exact.bound is None else exact.bound
    loss, compile_loss = (
        1.0 if found is None or problem.broken(found) else problem.gap(found, best)
        for found in (fast, compiled.assignment if compiled else None)
    )
    return Trial(ilp_ms, replan_ms, compile_ms, loss, compile_loss, exact.bound is None)


def p95(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def summary(trials: Sequence[Trial]) -> dict[str, float]:
    ilp_ms, replan_ms = median(t.ilp_ms for t in trials), median(t.replan_ms for t in trials)
    return {
        "problems": len(trials),
        "ilp_unfinished": sum(not t.ilp_finished for t in trials),
        "ilp_ms": ilp_ms,
        "replan_ms": replan_ms,
        "speedup": ilp_ms / replan_ms,
        "loss_p95": p95([t.loss for t in trials]),
        "loss_max": max(t.loss for t in trials),
        "compile_ms": median(t.compile_ms for t in trials),
        "compile_p95_ms": p95([t.compile_ms for t in trials]),
        "compile_loss_max": max(t.compile_loss for t in trials),
    }


def whole_workflow(steps: int) -> dict[str, Any]:
    sources = a_workflow(0, steps)
    compiled, ms = timed(lambda: compile_workflow(sources, 0.0))
    bundle = compiled.release.bundle
    return {
        "steps": steps,
        "options": min(len(task.picks) for task in compiled.cases[0].problem.tasks),
        "goals": len(bundle.goals),
        "tiers": len(bundle.tiers),
        "seconds": ms / 1000,
        "limit_seconds": TIME_LIMIT_SECONDS,
        "cut_short": any(plan.cut_short for plan in bundle.plans),
        "gap": bundle.main_plan.gap,
        "gap_max": max(plan.gap for plan in bundle.plans),
        "bundle_bytes": len(compiled.release.text.encode()),
    }


def measure(
    problems: Mapping[int, int], compile_steps: int = COMPILE_STEPS, large_steps: int = LARGE_STEPS
) -> dict[str, Any]:
    trial(a_problem(-1, 4))  # neither side pays for its imports
    trials = {
        steps: [found for seed in range(count) if (found := trial(a_problem(seed, steps)))]
        for steps, count in problems.items()
    }
    sizes = {steps: summary(own) for steps, own in trials.items()}
    print_table(
        "One plan, 20 options a step (times are medians unless marked)",
        ["steps", *sizes[compile_steps]],
        [[steps, *row.values()] for steps, row in sizes.items()],
    )
    large = whole_workflow(large_steps)
    print_table("All the plans of one workflow", list(large), [list(large.values())])
    compared = [steps for steps in sizes if steps <= COMPARED_UP_TO]
    losses = [t.loss for steps in compared for t in trials[steps]]
    return {
        "replan_speedup": min(sizes[steps]["speedup"] for steps in compared),
        "replan_loss_p95": p95(losses),
        "replan_loss_max": max(losses),
        "replan_missed": losses.count(1.0),
        "compile_p95_ms": sizes[compile_steps]["compile_p95_ms"],
        "compile_p95_16_steps_ms": sizes[COMPARED_UP_TO]["compile_p95_ms"],
        "large_workflow": large,
        "by_steps": sizes,
    }


def main() -> None:
    arguments = new_parser("planner", __doc__, "ignored: the problems are generated").parse_args()
    run(lambda: measure({steps: n * (FULL if arguments.full else 1) for steps, n in PROBLEMS.items()}))


if __name__ == "__main__":
    main()
