"""The time of a durable step, beside LangGraph's on the same PostgreSQL."""

import asyncio
import time
from statistics import median
from typing import Any

from benchmarks.durable.shape import CHAINS, STEPS, WRITE_PATH, run_path
from benchmarks.durable.stage import Stage
from benchmarks.overhead.contestants import resource
from benchmarks.overhead.shape import ANSWER, MODEL

OURS, THEIRS, PLAIN = "Shunter, durable", "LangGraph, sync", "Shunter, not durable"
THROUGH_SDK = "model, by ChatOpenAI"
WARMING_RUNS = 2


async def step_times(stage: Stage, database: str, runs: int) -> dict[str, dict[str, float]]:
    """By chain and contestant: a lone run's median milliseconds, from request to reply, over its steps."""
    backend, collector = stage.module("durable.backend"), stage.collector(database)
    resources = [resource("ModelBackend", "model", url=f"{backend.url}/v1", model=MODEL)]
    resources += [_chain(backend.url, chain, durable) for chain in CHAINS for durable in (True, False)]
    router, peer = (
        stage.router(collector.url, resources),
        stage.module("durable.chain", backend.url, database),
    )
    await asyncio.gather(*(process.start() for process in (backend, collector, router, peer)))

    async def timed(url: str) -> float:
        began = time.perf_counter()
        async with stage.http.post(url, json={"inputs": {"said": "Where is my wagon?"}}) as reply:
            body = await reply.json(content_type=None)
        if body.get("outputs") != {"said": ANSWER}:
            raise RuntimeError(f"{url} answered {body}")
        return 1000 * (time.perf_counter() - began) / STEPS

    found = {}
    for row, chain, theirs in (*((chain, chain, chain) for chain in CHAINS), (THROUGH_SDK, "model", "chat")):
        urls = {
            OURS: router.url + run_path(chain),
            THEIRS: peer.url + run_path(theirs),
            PLAIN: router.url + run_path(f"plain-{chain}"),
        }
        # In turn, so that a machine's moods reach all alike.
        turns = [{name: await timed(url) for name, url in urls.items()} for _ in range(WARMING_RUNS + runs)]
        found[row] = {name: median(turn[name] for turn in turns[WARMING_RUNS:]) for name in urls}
    return found


def _chain(url: str, chain: str, durable: bool) -> dict[str, Any]:
    steps: list[dict[str, Any]] = []
    for at in range(STEPS):
        said = f"{{{{ steps.s{at - 1}.output }}}}" if at else "{{ inputs.said }}"
        write = {"method": "POST", "url": url + WRITE_PATH, "body": {"said": said}}
        steps.append(
            {"name": f"s{at}"} | ({"llm": {"prompt": said}} if chain == "model" else {"http": write})
        )
    outputs = [{"name": "said", "value": f"steps.s{STEPS - 1}.output"}]
    name = chain if durable else f"plain-{chain}"
    return resource("AgentWorkflow", name, durable=durable, backends=["model"], steps=steps, outputs=outputs)
