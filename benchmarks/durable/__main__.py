"""Durable runs: seeded faults at every stored transition, a step's time beside LangGraph's, and waiting."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import Any

import aiohttp
import asyncpg
import uvloop

from benchmarks import common
from benchmarks.durable import faults, steps
from benchmarks.durable.shape import CHAINS, STEPS
from benchmarks.durable.stage import Stage
from benchmarks.durable.trials import Trial
from benchmarks.durable.waiting import waiting_costs
from testbed.postgres import serve_postgres

PARTS = ("faults", "steps", "waiting")
SLOW_COMMIT_MS = 2


def main() -> None:
    parser = common.new_parser("durable", __doc__, "not used: this benchmark needs no data")
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--seed", type=int, default=0, help="for the order of runs and the length of pauses")
    flags = parser.parse_args()
    parts, scale = [flags.only] if flags.only else PARTS, 5 if flags.full else 1
    with serve_postgres() as server:  # with its defaults, so each commit waits for the disk
        common.run(lambda: uvloop.run(_measure(server, parts, scale, flags.seed)))


async def _measure(server: str, parts: Sequence[str], scale: int, seed: int) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    if "faults" in parts:
        figures |= await under_faults([None, await new_database(server, "faults")], 500 * scale, seed=seed)
    if "steps" in parts:
        figures |= await beside_langgraph(await new_database(server, "steps"), 100 * scale)
        print(f"With {SLOW_COMMIT_MS} ms added to each commit, as on a slower disk:")
        slow = await new_database(
            server, "slow", f"commit_delay = {1000 * SLOW_COMMIT_MS}", "commit_siblings = 0"
        )
        figures["slow_commits"] = await beside_langgraph(slow, 30 * scale)
    if "waiting" in parts:
        async with new_stage() as stage:
            found = await waiting_costs(stage, await new_database(server, "waiting"), 10_000)
        common.print_table(
            "Waiting runs, and runs whose router was killed.",
            ("waiting runs", "MiB added to the router", "seconds until the last had resumed"),
            [tuple(found.values())],
        )
        figures |= found
    return figures


async def under_faults(
    databases: Sequence[str | None],
    each: int,
    kinds: Sequence[str] = faults.KINDS,
    seed: int = 0,
    *,
    quick: bool = False,
) -> dict[str, Any]:
    rows, every = [], list[Trial]()
    for database in databases:
        async with new_stage() as stage:
            found = await faults.inject(stage, database, each, kinds, seed, quick=quick)
        for kind, trials in found.items():
            rows.append(("PostgreSQL" if database else "SQLite", kind, *_tally(trials).values()))
            every += trials
    figures = _tally(every)
    headings = ("database", "fault", *(name.replace("_", " ") for name in figures))
    common.print_table("Runs that each met one fault.", headings, rows)
    met = Counter(f"{trial.point.phase} {trial.point.name}" for trial in every if trial.met and trial.point)
    return figures | {"faults_at": dict(sorted(met.items()))}


def _tally(trials: Sequence[Trial]) -> dict[str, int]:
    outcomes = Counter(trial.outcome for trial in trials)
    return {
        "faults": sum(trial.met for trial in trials),
        "writes_repeated": sum(trial.writes_repeated for trial in trials),
        "runs_lost": outcomes["lost"],
        "outcome_unknown": outcomes["outcome_unknown"],
        "reads_repeated": sum(trial.reads_repeated for trial in trials),
        "most_in_a_run": max(trial.reads_repeated for trial in trials),
    }


async def beside_langgraph(database: str, runs: int) -> dict[str, Any]:
    async with new_stage() as stage:
        found = await steps.step_times(stage, database, runs)
    ratios = {chain: times[steps.OURS] / times[steps.THEIRS] for chain, times in found.items()}
    common.print_table(
        f"Milliseconds a step, in a lone run of {STEPS}.",
        ("each step", steps.OURS, steps.THEIRS, steps.PLAIN, "ratio"),
        [(chain, *times.values(), ratios[chain]) for chain, times in found.items()],
    )
    return {"step_vs_langgraph": max(ratios[chain] for chain in CHAINS), "step_ms": found}


@asynccontextmanager
async def new_stage() -> AsyncIterator[Stage]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        with ExitStack() as stack:
            yield Stage(stack, http)


async def new_database(server: str, name: str, *settings: str) -> str:
    connection = await asyncpg.connect(f"{server}/postgres")
    await connection.execute(f"CREATE DATABASE {name}")
    for setting in settings:
        await connection.execute(f"ALTER DATABASE {name} SET {setting}")
    await connection.close()
    return f"{server}/{name}?sslmode=disable"


if __name__ == "__main__":
    main()
