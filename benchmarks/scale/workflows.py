"""The controller on a real API server, with 50 and with 500 workflows over 20 backends."""

import asyncio
import random
import sys
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
import psutil

from benchmarks import common
from shunter.controller.status import condition
from shunter.runtime.kube.client import Kube, Object, connect
from shunter.spec.formats.delivery import TOKEN_AUDIENCE
from shunter.spec.kinds.base import API_VERSION
from shunter.spec.kinds.registry import BACKENDS, PROFILES, WORKFLOWS
from testbed.control_plane import ControlPlane
from testbed.kube import SYSTEM_NAMESPACE
from testbed.processes import Daemon, closed_address, free_port

SIZES = (50, 500)
FLEET = 20
RESYNC_SECONDS = 5
SKILLS = ("classify", "extract", "write")
_ACCOUNT = SYSTEM_NAMESPACE, "shunter-controller"


def resource(kind: str, name: str, **spec: Any) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def a_backend(at: int) -> Object:
    cost = {"inputPerMillionTokens": 1 + at, "outputPerMillionTokens": 1 + at}
    url = f"http://{closed_address()}/{at}/v1"
    return resource("ModelBackend", f"b{at}", url=url, model=f"m{at}", cost=cost, metrics={"source": "None"})


def a_profile(at: int) -> Object:
    rng, row = random.Random(at), {"samples": 400, "inputTokens": 300, "outputTokens": 100}
    skills = [row | {"skill": s, "accuracy": round(0.7 + at / 100 + rng.random() / 10, 3)} for s in SKILLS]
    return resource(
        "Profile", f"b{at}", backend=f"b{at}", speed={"tokensPerSecond": 120 - 4 * at}, skills=skills
    )


def a_workflow(name: str, steps: int = 4, backends: int = 2) -> Object:
    """Each step reads up to two earlier ones, under a budget that binds."""
    rng = random.Random(name)
    chosen = sorted(rng.sample(range(FLEET), backends), reverse=True)
    made = []
    for at in range(steps):
        reads = {at - 1, rng.randrange(at)} if at else ()
        prompt = " ".join(["{{ inputs.text }}", *(f"{{{{ steps.s{other}.output }}}}" for other in reads)])
        llm = {"skill": rng.choice(SKILLS), "prompt": prompt}
        made.append({"name": f"s{at}", "impact": round(rng.uniform(0.2, 1), 2), "llm": llm})
    outputs = [{"name": f"s{at}", "value": f"steps.s{at}.output"} for at in (0, steps - 1)]
    objective = {"maxCost": steps * 400e-6 * (1 + (chosen[0] + chosen[-1]) / 2)}
    names = [f"b{at}" for at in chosen]
    return resource("AgentWorkflow", name, backends=names, objective=objective, steps=made, outputs=outputs)


@dataclass(frozen=True)
class Result:
    workflows: int
    ready_seconds: float
    edit_seconds: float
    edit_beside_slow_solve_seconds: float
    slow_solve_seconds: float
    memory_mib: float
    writes: int
    settled_writes: int
    profile_users: int
    profile_replans: int


class Trial:
    def __init__(
        self, plane: ControlPlane, kube: Kube, http: aiohttp.ClientSession, stack: ExitStack
    ) -> None:
        self.plane, self.kube, self.http, self.stack = plane, kube, http, stack
        self.space, self.controller, self.router = plane.create_namespace(), free_port(), free_port()
        self._edits = 0

    async def play(self, count: int) -> Result:
        pid = await self._start()
        for at in range(FLEET):
            await self.kube.create(BACKENDS, self.space, a_backend(at))
            await self.kube.create(PROFILES, self.space, a_profile(at))
        await self._until(self._is_idle)
        workflows, before = [a_workflow(f"w{at}") for at in range(count)], self._writes([self.space])
        began = time.monotonic()
        for workflow in workflows:
            await self.kube.create(WORKFLOWS, self.space, workflow)

        async def all_planned() -> bool:
            return await self._metric('shunter_workflows{reason="Planned"}') == count

        await self._until(all_planned)
        ready = time.monotonic() - began
        settled = await self._settled_writes([self.space])
        writes, memory = self._writes([self.space]) - settled - before, self._memory_mib(pid)
        edit = median([await self._edit() for _ in range(7)])
        users = sum("b0" in workflow["spec"]["backends"] for workflow in workflows)
        replans = await self._edit_profile(users)
        beside, slow = await self._edit_beside_a_slow_solve()
        return Result(count, ready, edit, beside, slow, memory, writes, settled, users, replans)

    async def _start(self) -> int:
        root = self.plane.folder / self.space
        (root / "token").mkdir(parents=True)
        (root / "token" / "token").write_text(self.plane.token(self.space, "default", TOKEN_AUDIENCE))
        link = f"--controller-url=http://127.0.0.1:{self.controller}", f"--port={self.router}"
        self._run(
            "router", "--root", root, *link, "--probe-host=127.0.0.1", "--probe-port=0", "--workflows=w0"
        )
        return await self._start_controller("--namespace", self.space)

    async def _start_controller(self, *flags: str) -> int:
        listen = "--host=127.0.0.1", f"--port={self.controller}", f"--resync-seconds={RESYNC_SECONDS}"
        # It may see backends that are not this benchmark's, and must call none of them.
        access = "--kubeconfig", self.plane.kubeconfig_for(*_ACCOUNT), "--no-direct-metrics"
        pid = self._run("controller", *access, *listen, *flags)

        async def is_ready() -> bool:
            return await self._get(self.controller, "/readyz") == "ok"

        await self._until(is_ready)
        return pid

    def _run(self, *args: str | Path) -> int:
        log = self.plane.folder / f"{self.space}.log"
        return self.stack.enter_context(Daemon(sys.executable, "-m", "shunter", *args, log=log)).pid

    async def _settled_writes(self, spaces: Collection[str]) -> int:
        await self._until(self._is_idle)
        before = self._writes(spaces)
        await asyncio.sleep(2.5 * RESYNC_SECONDS)
        return self._writes(spaces) - before

    @staticmethod
    def _memory_mib(pid: int) -> float:
        parent = psutil.Process(pid)
        return sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True))) / 2**20

    async def _edit(self) -> float:
        """From the write to the router's serving it."""
        self._edits += 1
        await asyncio.sleep(random.Random(self._edits).random())  # out of step with the router's polls
        patch, began = {"spec": {"priority": 10 + self._edits}}, time.monotonic()
        await self.kube.merge_patch(WORKFLOWS, self.space, "w0", patch)

        async def is_served() -> bool:
            revision = await self._revision("w0")
            return revision is not None and revision in await self._get(self.router, "/readyz")

        await self._until(is_served)
        return time.monotonic() - began

    async def _edit_profile(self, users: int) -> int:
        before = await self._metric("shunter_compiles_total")
        await self.kube.merge_patch(PROFILES, self.space, "b0", {"spec": {"speed": {"tokensPerSecond": 50}}})

        async def users_are_planned() -> bool:
            return await self._metric("shunter_compiles_total") >= before + users

        await self._until(users_are_planned)
        await self._until(self._is_idle)
        return round(await self._metric("shunter_compiles_total") - before)

    async def _edit_beside_a_slow_solve(self) -> tuple[float, float]:
        began = time.monotonic()
        await self.kube.create(WORKFLOWS, self.space, a_workflow("slow", steps=100, backends=5))
        edits = [await self._edit()]
        while not await self._revision("slow"):
            edits.append(await self._edit())
        return median(edits), time.monotonic() - began

    async def _revision(self, name: str) -> str | None:
        body = await self.kube.get(WORKFLOWS, self.space, name) or {}
        ready = condition(body, "Ready")
        if ready.get("observedGeneration") != body["metadata"]["generation"]:
            return None
        if ready["status"] != "True":
            raise RuntimeError(f"{name}: {ready['message']}")
        return str(body["status"]["plan"]["revision"])

    async def _is_idle(self) -> bool:
        for _ in range(4):
            await asyncio.sleep(0.25)
            if await self._metric("shunter_reconciles_pending"):
                return False
        return True

    def _writes(self, spaces: Collection[str]) -> int:
        return sum(event["objectRef"].get("namespace") in spaces for event in self.plane.writes_by(*_ACCOUNT))

    async def _metric(self, series: str) -> float:
        lines = (await self._get(self.controller, "/metrics")).splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series + " "))

    async def _get(self, port: int, path: str) -> str:
        try:
            async with self.http.get(f"http://127.0.0.1:{port}{path}") as reply:
                return await reply.text()
        except aiohttp.ClientConnectionError:
            return ""

    async def _until(self, probe: Callable[[], Awaitable[bool]]) -> None:
        async with asyncio.timeout(1200):
            while not await probe():  # noqa: ASYNC110 - it polls another process
                await asyncio.sleep(0.1)


async def measure(plane: ControlPlane, sizes: tuple[int, int] = SIZES) -> dict[str, Any]:
    results = []
    async with connect(plane.kubeconfig) as kube, aiohttp.ClientSession() as http:
        for size in sizes:
            with ExitStack() as stack:
                results.append(await Trial(plane, kube, http, stack).play(size))
    small, large = map(asdict, results)
    common.print_table(
        f"The controller, with {FLEET} backends.",
        ("", "small", "large"),
        [(name, small[name], large[name]) for name in small],
    )
    growth = {name: large[name] / small[name] for name in ("ready_seconds", "edit_seconds", "memory_mib")}
    return {
        "growth_10x": max(growth.values()),
        "settled_writes": sum(result.settled_writes for result in results),
        "needless_replans": sum(result.profile_replans - result.profile_users for result in results),
        "slow_solve_delay": max(r.edit_beside_slow_solve_seconds / r.edit_seconds for r in results),
        "growth": growth,
        "sizes": [small, large],
    }
