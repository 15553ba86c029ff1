"""Checks the virtual-time model: one short burst in real time, through `shunter serve`, on loopback.

The backends are simulated servers, five times as fast as the benchmark's and with half the slots.
"""

import asyncio
import json
import math
import random
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp

from benchmarks.bursts.data import Ladder
from benchmarks.bursts.rivals import pick_on
from benchmarks.bursts.scenarios import SERVERS, TENANTS, manifests
from benchmarks.bursts.stage import Stage
from shunter.cli.local.server import LocalServer
from shunter.runtime.listener import listening
from shunter.simulation.mock.server import Simulator
from shunter.simulation.mock.settings import Settings
from shunter.simulation.runs import Fate, RunResult, chance_right
from shunter.simulation.setting import Arrival, Assumptions
from shunter.simulation.summary import Service
from shunter.simulation.world import World

SPEED_UP = 5
SHAPE = ((4, 1.5), (10, 12.0), (10, 1.5))  # seconds, and runs a second
LOOPBACK = "127.0.0.1"


def compare(
    ladder: Ladder, slowdown: float, shape: Sequence[tuple[float, float]] = SHAPE
) -> dict[str, Service]:
    documents, rng, arrivals, start = _hastened(ladder), random.Random(0), [], 0.0
    for seconds, rate in shape:
        times = sorted(start + rng.uniform(0, seconds) for _ in range(round(seconds * rate)))
        arrivals += [Arrival(at, rng.choice(list(TENANTS))) for at in times]
        start += seconds
    assumed = Assumptions(routers=1, scrape_seconds=1, variation=0, batch_slowdown=slowdown)
    stage = Stage(documents, assumed=assumed)
    return {
        "virtual": Service.of(World(stage.workflows, stage.backends, arrivals, assumed).play().outcomes),
        "real": Service.of(asyncio.run(_play(ladder, documents, stage, arrivals))),
    }


def _hastened(ladder: Ladder) -> list[dict[str, Any]]:
    documents = manifests(ladder, elastic=False)
    for document in documents:
        spec = document["spec"]
        if document["kind"] == "ModelBackend":
            spec["concurrencyPerReplica"] //= 2
        elif document["kind"] == "Profile":
            spec["speed"]["firstTokenSeconds"] /= SPEED_UP
            spec["speed"]["tokensPerSecond"] *= SPEED_UP
        else:
            spec["objective"]["deadline"] = f"{TENANTS[document['metadata']['name']].deadline / SPEED_UP:g}s"
            for step in spec["steps"]:
                step["llm"]["system"] = step["llm"]["skill"]  # tells the server how long to answer
    return documents


def _reply(ladder: Ladder, role: str, request: dict[str, Any]) -> str:
    return " ".join(["so"] * round(ladder[request["messages"][0]["content"]][role].output_tokens))


async def _play(
    ladder: Ladder, documents: list[dict[str, Any]], stage: Stage, arrivals: Sequence[Arrival]
) -> list[RunResult]:
    async with AsyncExitStack() as stack:
        for backend in (document["spec"] for document in documents if document["kind"] == "ModelBackend"):
            role = backend["model"]
            settings = Settings(
                model=role,
                first_token_seconds=SERVERS[role].first_token_seconds / SPEED_UP,
                tokens_per_second=SERVERS[role].tokens_per_second * SPEED_UP,
                concurrency=backend["concurrencyPerReplica"],
                batch_slowdown=stage.assumed.batch_slowdown,
            )
            app = Simulator(settings, partial(_reply, ladder, role)).app()
            backend["url"] = (
                f"http://{LOOPBACK}:{await stack.enter_async_context(listening(app, LOOPBACK, 0))}/v1"
            )
        path = Path(stack.enter_context(TemporaryDirectory())) / "manifests.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": documents}))
        url = await stack.enter_async_context(LocalServer([str(path)]).serving(0))
        session = await stack.enter_async_context(
            aiohttp.ClientSession(
                url, connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=60)
            )
        )
        return await asyncio.gather(*(_call(session, stage, arrival) for arrival in arrivals))


async def _call(session: aiohttp.ClientSession, stage: Stage, arrival: Arrival) -> RunResult:
    await asyncio.sleep(arrival.at)
    clock, route = asyncio.get_running_loop().time, stage.routes[arrival.workflow]
    began = clock()
    async with session.post(
        f"/v1/workflows/{arrival.workflow}/runs", json={"inputs": {"question": "?"}}
    ) as reply:
        body = await reply.json()
    fate, quality = Fate.ANSWERED, 0.0
    if reply.ok:
        quality = math.prod(chance_right(pick_on(route, s["name"], s["backend"])) for s in body["steps"])
    else:
        fate = Fate.LATE if body["error"]["code"] == "deadline_exceeded" else Fate.REFUSED
    best = math.prod(map(chance_right, route.normal.values()))
    return RunResult(arrival.workflow, arrival.at, clock() - began, fate, body.get("tier"), quality, best)
