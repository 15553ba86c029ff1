"""One seeded split: profile on half of the questions, then plan and run the other half at each budget."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from benchmarks.quality.replay import Recordings
from benchmarks.quality.rivals import Half, Plan, Score
from benchmarks.zeroeval import TASKS
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.planner.compile import compile_workflow
from shunter.planner.sources import Sources
from shunter.quality.evaluation.example import Example
from shunter.quality.profiling.calls import Calls, Limits
from shunter.quality.profiling.figures import manifests, profiles
from shunter.quality.profiling.journal import Journal
from shunter.quality.profiling.profiler import Profiler
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.profile import Profile

CRUX, MATH = TASKS
WORKFLOWS = ((CRUX, MATH), (CRUX, CRUX, MATH), (CRUX, MATH, MATH), (CRUX, CRUX, MATH, MATH))
# Times the cost of the largest model alone. One budget is drawn from each band: the gain jumps wherever a
# single model starts to fit, so its mean over a few fixed budgets would depend on where they fell.
BANDS = tuple(pairwise((0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.1, 1.25)))


@dataclass(frozen=True)
class Cell:
    """One workflow at one budget. Costs are shares of the largest model's, and None means no fit."""

    seed: int
    steps: int
    budget: float
    predicted: float | None
    shunter: Score
    single: Score | None
    search: Score | None
    hindsight: Score | None
    verify_all: Score | None
    cascade: Score
    singles: Mapping[str, Score]


async def run_split(recordings: Recordings, seed: int) -> list[Cell]:
    rng, seen, unseen = random.Random(seed), {}, {}
    for task, gold in recordings.gold.items():
        numbers = rng.sample(range(len(gold)), len(gold))
        seen[task], unseen[task] = numbers[: len(gold) // 2], numbers[len(gold) // 2 :]
    measured, held_out = await _profile(recordings, seen), Half(recordings, unseen)
    profiled, cells = Half(recordings, seen), list[Cell]()
    for tasks in WORKFLOWS:
        runs = _compose([rng.sample(unseen[task], len(unseen[task])) for task in tasks])
        cells += [
            await _cell(recordings, measured, profiled, held_out, tasks, runs, rng.uniform(*band), seed)
            for band in BANDS
        ]
    return cells


def _compose(columns: Sequence[Sequence[int]]) -> list[list[int]]:
    """A question for each step of each run. Every question is used, and a shorter list starts again."""
    return [[column[at % len(column)] for column in columns] for at in range(max(map(len, columns)))]


def _inputs(run: Sequence[int]) -> dict[str, int]:
    return {f"q{at}": number for at, number in enumerate(run)}


async def _profile(recordings: Recordings, seen: Mapping[str, Sequence[int]]) -> list[Profile]:
    sources = Sources.gather(recordings.workflow(TASKS), recordings.backends(), ())
    examples = [
        Example(line, _inputs(run), {f"s{at}": recordings.gold[TASKS[at]][n] for at, n in enumerate(run)})
        for line, run in enumerate(_compose([seen[task] for task in TASKS]))
    ]
    endpoints = {name: Endpoint.of(spec) for name, spec in sources.backends.items()}
    # No times were recorded, so the clock stands still and the Profiles have no speed.
    calls = Calls(endpoints, recordings, recordings, Journal(), Limits(), clock=lambda: 0.0)
    return profiles(manifests([await Profiler(sources, examples, calls).measure()], calls.replies))


async def _cell(
    recordings: Recordings,
    measured: Sequence[Profile],
    profiled: Half,
    held_out: Half,
    tasks: Sequence[str],
    runs: Sequence[Sequence[int]],
    share: float,
    seed: int,
) -> Cell:
    everywhere = {policy[0]: (policy,) * len(tasks) for policy in held_out.singles}
    whole = held_out.expected(tasks, everywhere[held_out.ladder[-1]]).cost
    budget = share * whole

    def score(plan: Plan) -> Score:
        found = held_out.scored(tasks, plan, runs)
        return Score(found.quality, found.cost / whole)

    def best(plans: Sequence[Plan], judged_on: Half = held_out) -> Score | None:
        return score(plan) if (plan := judged_on.best(tasks, plans, budget)) else None

    policies = [*held_out.singles, *held_out.trios]
    predicted, ours = await _run(recordings, measured, tasks, runs, budget)
    return Cell(
        seed,
        len(tasks),
        share,
        predicted,
        Score(ours.quality, ours.cost / whole),
        single=best(list(everywhere.values())),
        search=best(profiled.frontier(tasks, policies), profiled),
        hindsight=best(held_out.frontier(tasks, policies)),
        verify_all=best([(trio,) * len(tasks) for trio in held_out.trios]),
        cascade=score((held_out.ladder,) * len(tasks)),
        singles={name: score(plan) for name, plan in everywhere.items()},
    )


async def _run(
    recordings: Recordings,
    measured: Sequence[Profile],
    tasks: Sequence[str],
    runs: Sequence[Sequence[int]],
    budget: float,
) -> tuple[float | None, Score]:
    """The predicted quality, and what came of it. Where no plan is found, every run counts as wrong."""
    sources = Sources.gather(recordings.workflow(tasks, budget), recordings.backends(), measured)
    try:
        loaded = LoadedWorkflow(compile_workflow(sources, 0).release)
    except SpecError:
        return None, Score(0, 0)
    ports, rights, costs = Ports(recordings, recordings), [], []
    for run in runs:
        record = await Executor(loaded, RunRequest(_inputs(run)), ports).execute()
        if record.error:
            raise record.error
        rights.append(
            record.outputs["all"] == [recordings.gold[t][n] for t, n in zip(tasks, run, strict=True)]
        )
        costs.append(sum(step.cost for step in record.steps.values()))
    return loaded.bundle.main_plan.quality, Score(fmean(rights), fmean(costs))
