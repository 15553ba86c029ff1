"""One team floods an owner's gateway while another calls at an easy pace. The model server is simulated.

The API server, the controller and the gateway are real processes.
"""

import asyncio
import random
import sys
import time
from bisect import bisect_left
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import quantiles
from typing import Any

import aiohttp

from benchmarks import common
from shunter.runtime.listener import listening
from shunter.simulation.mock.server import Simulator
from shunter.simulation.mock.settings import Settings
from shunter.spec.formats.delivery import TOKEN_AUDIENCE, gateway_audience
from shunter.spec.kinds.base import API_VERSION
from testbed.control_plane import ControlPlane
from testbed.kube import SYSTEM_NAMESPACE
from testbed.processes import Daemon, free_port

SLOTS = 32
ANSWER_TOKENS = 20, 60  # which take about a second
SERVER = Settings(concurrency=SLOTS, first_token_seconds=0.2, tokens_per_second=50, reply_tokens=100)
PROMPT = "word " * 160
QUOTA = 100_000  # about a quarter of what the server can do
QUIET_RATE, FLOOD_RATE = 4, 64  # calls a second; the flood alone is twice what the server can do
BURST_SECONDS = 20  # in which the flood uses its first minute's tokens


@dataclass
class Team:
    token: str
    served: list[tuple[float, float, int]] = field(default_factory=list)  # end, seconds and tokens
    refused: int = 0
    failed: int = 0

    async def call(self, http: aiohttp.ClientSession, url: str, rate: float, seconds: float) -> None:
        """With no regard for Retry-After. The calls are the same each time."""
        rng, began, at = random.Random(rate), time.monotonic(), 0.0
        async with asyncio.TaskGroup() as calls:
            while (at := at + rng.expovariate(rate)) < seconds:
                await asyncio.sleep(began + at - time.monotonic())
                calls.create_task(self._one(http, url, rng.randint(*ANSWER_TOKENS)))

    async def _one(self, http: aiohttp.ClientSession, url: str, length: int) -> None:
        body = {"model": "large", "max_tokens": length, "messages": [{"role": "user", "content": PROMPT}]}
        began, headers = time.monotonic(), {"Authorization": f"Bearer {self.token}"}
        async with http.post(f"{url}/chat/completions", json=body, headers=headers) as reply:
            answer, now = await reply.json(), time.monotonic()
        if reply.status == 200:
            self.served.append((now, now - began, answer["usage"]["total_tokens"]))
        self.refused += reply.status == 429
        self.failed += reply.status not in (200, 429)

    def p95(self, start: float, end: float) -> float:
        return quantiles([seconds for at, seconds, _ in self.served if start <= at - seconds < end], n=20)[-1]

    def worst_minute(self) -> int:
        ends, sums = [end for end, *_ in self.served], [0, *accumulate(tokens for *_, tokens in self.served)]
        return max(sums[bisect_left(ends, end + 60)] - sums[at] for at, end in enumerate(ends))


def _objects(server: str, gateway: str, quiet: str, flood: str) -> list[dict[str, Any]]:
    def resource(kind: str, name: str, **spec: Any) -> dict[str, Any]:
        return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}

    terms = {"backends": ["large"], "gateway": {"url": gateway}, "limits": {"tokensPerMinute": QUOTA}}
    return [
        resource("ModelBackend", "large", url=server, model=SERVER.model, concurrencyPerReplica=SLOTS),
        resource("ModelGrant", "teams", to={"namespaces": [quiet, flood]}, **terms),
    ]


def _start(stack: ExitStack, plane: ControlPlane, owner: str, port: int) -> None:
    root, controller = plane.folder / owner, free_port()
    (root / "token").mkdir(parents=True)
    (root / "token" / "token").write_text(plane.token(owner, "default", TOKEN_AUDIENCE))
    access = "--kubeconfig", plane.kubeconfig_for(SYSTEM_NAMESPACE, "shunter-controller"), "--host=127.0.0.1"
    link = f"--gateway={owner}", "--root", root, f"--controller-url=http://127.0.0.1:{controller}"
    for args in (
        ("controller", *access, f"--port={controller}", "--no-direct-metrics"),
        ("router", *access, *link, f"--port={port}", "--probe-host=127.0.0.1", "--probe-port=0"),
    ):
        stack.enter_context(Daemon(sys.executable, "-m", "shunter", *args, log=root / "log"))


async def _until_served(http: aiohttp.ClientSession, url: str, team: Team) -> None:
    async with asyncio.timeout(300):
        while True:
            await asyncio.sleep(1)
            try:
                async with http.get(
                    f"{url}/models", headers={"Authorization": f"Bearer {team.token}"}
                ) as reply:
                    if reply.status == 200 and (await reply.json())["data"]:
                        return
            except aiohttp.ClientConnectionError:
                continue


async def measure(
    plane: ControlPlane, alone_seconds: float = 40, flood_seconds: float = 120
) -> dict[str, Any]:
    owner, *names = (plane.create_namespace() for _ in range(3))
    quiet, flood = (Team(plane.token(name, "default", gateway_audience(owner))) for name in names)
    url = f"http://127.0.0.1:{(port := free_port())}/v1"
    async with (
        listening(Simulator(SERVER).app(), "127.0.0.1", 0) as server,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
    ):
        plane.apply(owner, *_objects(f"http://127.0.0.1:{server}/v1", url, *names))
        with ExitStack() as stack:
            _start(stack, plane, owner, port)
            for team in (quiet, flood):
                await _until_served(http, url, team)
            await quiet.call(http, url, QUIET_RATE, alone_seconds)
            began = time.monotonic()
            await asyncio.gather(
                quiet.call(http, url, QUIET_RATE, flood_seconds),
                flood.call(http, url, FLOOD_RATE, flood_seconds),
            )
    alone, beside = quiet.p95(0, began), quiet.p95(began, began + flood_seconds)
    figures = {
        "quota_overshoot": flood.worst_minute() / QUOTA - 1,
        "quiet_p95_rise": beside / alone - 1,
        "quiet_p95_rise_in_first_burst": quiet.p95(began, began + BURST_SECONDS) / alone - 1,
        "quiet_p95_alone_seconds": alone,
        "quiet_p95_seconds": beside,
        "quiet_unserved": quiet.refused + quiet.failed,
        "flood_served": len(flood.served),
        "flood_refused": flood.refused,
        "flood_failed": flood.failed,
    }
    common.print_table(
        "A flooding team beside a quiet one, on a simulated server.", ("", ""), figures.items()
    )
    return figures
