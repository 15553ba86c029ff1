"""What waiting runs add to a router's memory, and how soon a lapsed run goes on among them."""

import asyncio
import time
from typing import Any

from aiohttp import web

from benchmarks.durable.stage import Process, Stage
from benchmarks.overhead.contestants import resource
from shunter.client import AsyncClient
from shunter.runtime.listener import listening

AT_ONCE = 16
INPUT_BYTES = 4096
LAPSED_RUNS = 20
RESUME_LIMIT_SECONDS = 120


async def waiting_costs(stage: Stage, database: str, runs: int, *flags: object) -> dict[str, float]:
    """`flags` are the routers'."""
    arrivals = asyncio.Queue[None]()

    async def hang(request: web.Request) -> web.Response:
        arrivals.put_nowait(None)
        await asyncio.Event().wait()
        raise AssertionError("nothing sets the event")

    (app := web.Application()).router.add_get("/hang", hang)
    async with listening(app, "127.0.0.1", 0, drain_seconds=0) as port:
        resources = [
            _workflow("ask", {"approval": {"prompt": "Refund this? {{ inputs.text }}"}}),
            _workflow("hang", {"http": {"url": f"http://127.0.0.1:{port}/hang"}}),
        ]
        collector = stage.collector(database)
        first, second = (stage.router(collector.url, resources, *flags) for _ in range(2))
        await asyncio.gather(collector.start(), first.start())
        async with AsyncClient(first.url) as client:
            await _leave_waiting(client, 10 * AT_ONCE)
            before = _mib(first)
            await _leave_waiting(client, runs)
            added = _mib(first) - before
            for _ in range(LAPSED_RUNS):
                await client.start("hang")
                await arrivals.get()
        await second.start()
        first.kill()
        killed_at = time.monotonic()
        async with asyncio.timeout(RESUME_LIMIT_SECONDS):
            for _ in range(LAPSED_RUNS):
                await arrivals.get()
        return {"waiting_runs": runs, "waiting_mib": added, "resume_seconds": time.monotonic() - killed_at}


async def _leave_waiting(client: AsyncClient, runs: int) -> None:
    numbers = iter(range(runs))

    async def keep_starting() -> None:
        for number in numbers:
            run = await client.run("ask", {"text": str(number).ljust(INPUT_BYTES, ".")})
            if run.status != "waiting":
                raise RuntimeError(f"a run that should wait is {run.status}")

    await asyncio.gather(*(keep_starting() for _ in range(AT_ONCE)))


def _workflow(name: str, step: dict[str, Any]) -> dict[str, Any]:
    outputs = [{"name": "result", "value": "steps.only.output"}]
    return resource("AgentWorkflow", name, durable=True, steps=[{"name": "only"} | step], outputs=outputs)


def _mib(process: Process) -> float:
    return float(process.system.memory_info().rss / 2**20)
