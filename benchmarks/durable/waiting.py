"""What waiting runs add to a router's memory, and how soon a lapsed run goes on among them."""

import asyncio
import time
from typing import Any

import asyncpg
from aiohttp import web

from benchmarks.durable.stage import Process, Stage
from benchmarks.overhead.contestants import resource
from shunter.client import AsyncClient
from shunter.runtime.listener import listening

AT_ONCE = 50
INPUT_BYTES = 4096
LAPSED_RUNS = 20
LIMIT_SECONDS = 120


async def waiting_costs(stage: Stage, database: str, runs: int, *flags: object) -> dict[str, float]:
    """`flags` are the routers'."""
    arrivals = asyncio.Queue[None]()

    async def hang(request: web.Request) -> web.Response:
        arrivals.put_nowait(None)
        await asyncio.Event().wait()
        raise AssertionError("nothing sets the event")

    (app := web.Application()).router.add_get("/hang", hang)
    async with listening(app, "127.0.0.1", 0, drain_seconds=0.1) as port:
        resources = [
            _workflow("ask", {"approval": {"prompt": "Refund this? {{ inputs.text }}"}}),
            _workflow("hang", {"http": {"url": f"http://127.0.0.1:{port}/hang"}}),
        ]
        collector = stage.collector(database)
        first, second = (stage.router(collector.url, resources, *flags) for _ in range(2))
        await asyncio.gather(collector.start(), first.start())
        async with AsyncClient(first.url) as client:
            await _leave_waiting(client, database, AT_ONCE)
            before = _mib(first)
            await _leave_waiting(client, database, runs)
            added = _mib(first) - before
            for _ in range(LAPSED_RUNS):
                await client.start("hang")
                await arrivals.get()
        await second.start()
        first.kill()
        killed_at = time.monotonic()
        async with asyncio.timeout(LIMIT_SECONDS):
            for _ in range(LAPSED_RUNS):
                await arrivals.get()
        return {"waiting_runs": runs, "waiting_mib": added, "resume_seconds": time.monotonic() - killed_at}


async def _leave_waiting(client: AsyncClient, database: str, runs: int) -> None:
    """Returns once the database has them all as waiting."""
    connection = await asyncpg.connect(database)
    unsettled = "SELECT count(*) FROM durable_runs WHERE status <> 'waiting'"
    for first in range(0, runs, AT_ONCE):
        texts = (str(number).ljust(INPUT_BYTES, ".") for number in range(first, min(first + AT_ONCE, runs)))
        await asyncio.gather(*(client.start("ask", {"text": text}) for text in texts))
        async with asyncio.timeout(LIMIT_SECONDS):
            while await connection.fetchval(unsettled):  # noqa: ASYNC110 (it is another process)
                await asyncio.sleep(0.1)
    await connection.close()


def _workflow(name: str, step: dict[str, Any]) -> dict[str, Any]:
    outputs = [{"name": "result", "value": "steps.only.output"}]
    return resource("AgentWorkflow", name, durable=True, steps=[{"name": "only"} | step], outputs=outputs)


def _mib(process: Process) -> float:
    return float(process.system.memory_info().rss / 2**20)
