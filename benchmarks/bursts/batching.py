"""Measures how llama.cpp and the mock slow as their batches fill, and fits the simulation's straight line.

llama.cpp runs on one thread, and is timed by its CPU time (Linux only), so other work disturbs it little.
"""

import argparse
import asyncio
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import correlation, linear_regression, median
from time import monotonic
from typing import Any

import aiohttp

from benchmarks import common
from shunter.runtime.listener import listening
from shunter.simulation.mock.server import Simulator
from shunter.simulation.mock.settings import Settings
from shunter.simulation.setting import Assumptions
from testbed import models

SLOTS, TOKENS, ROUNDS = 8, 48, 3
LOOPBACK = "127.0.0.1"


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.bursts.batching", description=__doc__).parse_args()
    common.run(measure)


def measure() -> dict[str, Any]:
    with models.serve(models.SMALL, slots=SLOTS) as server:
        real = asyncio.run(_token_seconds(server.base_url, server.model, lambda: _cpu_seconds(server.pid)))
    found = {
        "llama.cpp": real,
        "mock": asyncio.run(_of_mock(0.0)),
        "mock, slowed": asyncio.run(_of_mock(Assumptions().batch_slowdown)),
    }
    rows = [(calls, *(1000 * seconds[calls] for seconds in found.values())) for calls in real]
    common.print_table("Milliseconds for each token of a call", ("calls", *found), rows)
    return {name: fit(seconds) for name, seconds in found.items()}


def fit(seconds: Mapping[int, float]) -> dict[str, float]:
    """`seconds` are by the calls in the batch, of which the most is a full one."""
    others, times = [calls - 1 for calls in seconds], list(seconds.values())
    slope, alone = linear_regression(others, times)
    return {"batch_slowdown": slope * max(others) / alone, "r_squared": correlation(others, times) ** 2}


async def _of_mock(slowdown: float) -> dict[int, float]:
    settings = Settings(
        tokens_per_second=250, concurrency=SLOTS, reply_tokens=TOKENS, batch_slowdown=slowdown
    )
    async with listening(Simulator(settings).app(), LOOPBACK, 0) as port:
        return await _token_seconds(f"http://{LOOPBACK}:{port}/v1", settings.model, monotonic)


async def _token_seconds(url: str, model: str, clock: Callable[[], float]) -> dict[int, float]:
    """A short reply's time is taken from a long one's, which leaves out the prompt's. Sizes take turns."""

    async def call(tokens: int) -> None:
        body = {"model": model, "messages": [{"role": "user", "content": "Count."}], "temperature": 0}
        async with session.post(
            f"{url}/chat/completions", json=body | {"max_tokens": tokens, "ignore_eos": True}
        ) as reply:
            await reply.read()

    async def batch(calls: int, tokens: int) -> float:
        began = clock()
        await asyncio.gather(*(call(tokens) for _ in range(calls)))
        return clock() - began

    seen: dict[int, list[float]] = {calls: [] for calls in (1, 2, 4, 6, SLOTS)}
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for _ in range(ROUNDS):
            for calls, own in seen.items():
                own.append((await batch(calls, TOKENS) - await batch(calls, 1)) / (TOKENS - 1))
    return {calls: median(own) for calls, own in seen.items()}


def _cpu_seconds(pid: int | None) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    main()
