"""How the collector's queries slow down as its store grows from a hundred thousand steps to a million.

Two stores, a small and a large, are asked in turn, so that both meet the same noise. The runs are synthetic.
The best time counts, since waiting for a processor would add to both and hide the difference.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import sqlalchemy as sa

from benchmarks import common
from shunter.collector.batches import read_batch
from shunter.collector.overview import digest
from shunter.collector.store.database import Database
from shunter.collector.store.queries import Queries
from shunter.collector.store.runs import Runs
from shunter.spec.formats.batch import HEADER
from shunter.spec.formats.costs import ALL_NAMESPACES, HOUR
from shunter.spec.formats.trajectory import Attribution, Feedback, LeaseRequest, Period, RunFilter
from testbed.postgres import serve_postgres

STEPS_PER_RUN, WORKFLOWS, FAILING, BATCH = 5, 10, 0.05, 250
BEGAN = 1_700_000_000
OVERVIEW_MS, OVERVIEW_RATIO = 200, 2  # the most that an overview may take, and may grow by
NAMESPACE = "team"  # all in one, which is the worst case

Query = Callable[[], Awaitable[object]]


def _lines(first: int, count: int, draw: random.Random) -> Iterator[bytes]:
    """One run a second."""
    for at in range(first, first + count):
        failed = draw.random() < FAILING
        steps = [
            {"name": f"step{n}", "agent": f"step{n}", "status": "succeeded", "reads": [f"step{n - 1}"][:n]}
            | {"backend": "small", "startSeconds": n, "seconds": 1, "inputTokens": 300, "cost": 1e-4}
            | {"content": {"prompt": [{"role": "user", "content": "word " * 40}], "output": "word " * 20}}
            for n in range(STEPS_PER_RUN)
        ]
        if failed:
            draw.choice(steps)["status"] = "failed"
        run = {
            "id": draw.randbytes(16).hex(),
            "workflow": f"w{at % WORKFLOWS}",
            "revision": "1",
            "startedAt": BEGAN + at,
            "seconds": draw.lognormvariate(1, 1),
            "cost": 1e-4 * STEPS_PER_RUN,
        }
        yield orjson.dumps(run | {"status": "failed" if failed else "succeeded", "steps": steps})


class Store:
    def __init__(self, database: Database) -> None:
        self.database, self.runs, self.queries = database, Runs(database), Queries(database)
        self.ids: list[str] = []
        self._draw = random.Random(0)

    async def add(self, count: int) -> None:
        batch = await read_batch(b"\n".join([HEADER, *_lines(len(self.ids), count, self._draw)]))
        await self.runs.add(NAMESPACE, batch.runs, [], len(self.ids))
        self.ids += [arrival.row["id"] for arrival in batch.runs]

    async def fill(self, steps: int) -> None:
        await self.database.migrate()
        while len(self.ids) * STEPS_PER_RUN < steps:
            await self.add(BATCH)
        for lease in await self.runs.lease(NAMESPACE, LeaseRequest(limit=60), 0):
            await self.runs.attribute(NAMESPACE, lease.run, Attribution(method="rule", step="step0"))
        if not self.database.is_sqlite:  # as autovacuum would have, had the runs not come all at once
            async with self.database.writing() as connection:
                await connection.execute(sa.text("ANALYZE runs, run_sums"))

    def asked(self) -> dict[str, Query]:
        def page(**wanted: Any) -> Query:
            return lambda: self.queries.page(NAMESPACE, RunFilter(**wanted))

        def any_run() -> str:
            return self._draw.choice(self.ids)

        def overview(hours: int, namespace: str = NAMESPACE, workflow: str | None = None) -> Query:
            period = Period(since=end - hours * HOUR, workflow=workflow)
            return lambda: digest(self.database, namespace, period, end)

        end = BEGAN + len(self.ids)
        return {
            "overview of an hour": overview(1),
            "overview of a day": overview(24),
            "overview of a week": overview(168),
            "overview of 30 days": overview(720),
            "overview of one workflow's week": overview(168, workflow="w3"),
            "overview of all teams' week": overview(168, ALL_NAMESPACES),
            "one run": lambda: self.runs.get(NAMESPACE, any_run()),
            "latest page": page(),
            "page from the middle": page(until=(BEGAN + end) / 2),
            "page of one workflow": page(workflow="w3"),
            "page of failed runs": page(failed=True),
            "page by blamed step": page(blamed_step="step0"),
            "page of a status that no run has": page(status="cancelled"),
            "failures of the last 1,000 runs": lambda: self.queries.failures(
                NAMESPACE, Period(since=end - 1000)
            ),
            "failures of all time": lambda: self.queries.failures(NAMESPACE, Period()),
            "lease": lambda: self.runs.lease(NAMESPACE, LeaseRequest(), 0),
            "feedback": lambda: self.runs.give_feedback(NAMESPACE, any_run(), Feedback(ok=True)),
            "store 10 runs": lambda: self.add(10),
        }


async def _compare(locations: list[str], sizes: tuple[int, int], repeats: int) -> dict[str, Any]:
    async with AsyncExitStack() as stack:
        stores, began = [Store(Database(location)) for location in locations], time.perf_counter()
        for store, steps in zip(stores, sizes, strict=True):
            stack.push_async_callback(store.database.close)
            await store.fill(steps)
        rate = sum(len(store.ids) for store in stores) * STEPS_PER_RUN / (time.perf_counter() - began)
        asked, figures = [store.asked() for store in stores], {}
        for name in asked[0]:
            turns = [[await _milliseconds(queries[name]) for queries in asked] for _ in range(repeats)]
            small, large = map(min, zip(*turns, strict=True))
            figures[name] = {"small_ms": small, "large_ms": large, "ratio": large / small}
    overviews = [one for name, one in figures.items() if name.startswith("overview")]
    met = all(one["large_ms"] <= OVERVIEW_MS and one["ratio"] <= OVERVIEW_RATIO for one in overviews)
    return {"steps_stored_per_second": rate, "queries": figures, "overview_meets_its_target": met}


async def _milliseconds(query: Query) -> float:
    began = time.perf_counter()
    await query()
    return 1000 * (time.perf_counter() - began)


async def _schemas(url: str) -> list[str]:
    database = Database(url)
    async with database.writing() as connection:
        for name in ("small", "large"):
            await connection.execute(sa.text(f"CREATE SCHEMA {name}"))
    await database.close()
    return [f"{url}?search_path={name}" for name in ("small", "large")]


def measure(sizes: tuple[int, int], databases: list[str], repeats: int = 40) -> dict[str, Any]:
    results = {}
    if "sqlite" in databases:
        with TemporaryDirectory() as folder:
            files = [str(Path(folder, name)) for name in ("small", "large")]
            results["sqlite"] = asyncio.run(_compare(files, sizes, repeats))
    if "postgresql" in databases:
        with serve_postgres() as url:
            results["postgresql"] = asyncio.run(
                _compare(asyncio.run(_schemas(f"{url}/postgres")), sizes, repeats)
            )
    for name, result in results.items():
        common.print_table(
            f"{name}: best milliseconds; filled at {result['steps_stored_per_second']:,.0f} steps a second",
            ["", *(f"{size:,} steps" for size in sizes), "ratio"],
            [[query, *figures.values()] for query, figures in result["queries"].items()],
        )
    return {"steps": sizes} | results


def main() -> None:
    parser = common.new_parser("store", __doc__, "not used")
    parser.add_argument("--steps", type=int, default=1_000_000, help="of the large store")
    parser.add_argument(
        "--database", choices=("sqlite", "postgresql"), help="default: SQLite; with --full, both"
    )
    given = parser.parse_args()
    databases = [given.database] if given.database else ["sqlite", "postgresql"][: 1 + given.full]
    common.run(lambda: measure((given.steps // 10, given.steps), databases))


if __name__ == "__main__":
    main()
