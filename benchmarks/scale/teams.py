"""5 and 50 teams, each a namespace with two workflows, on one owner's 20 backends and one grant."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

import aiohttp

from benchmarks import common
from benchmarks.scale.workflows import (
    FLEET,
    Trial,
    a_backend,
    a_profile,
    a_workflow,
    resource,
)
from shunter.runtime.kube.client import Object, connect
from shunter.runtime.kube.kinds import NAMESPACES
from shunter.spec.formats.bundle import FEATURES, Bundle, read_release
from shunter.spec.formats.delivery import TOKEN_AUDIENCE
from shunter.spec.formats.sync import SYNC_PATH, SyncReply, SyncRequest
from shunter.spec.kinds.registry import BACKENDS, GRANTS, PROFILES, WORKFLOWS
from testbed.control_plane import ControlPlane

SIZES = (5, 50)
WORKFLOWS_EACH = 2
EDITS = 3
POLL_SECONDS = 1.0  # as a router's


@dataclass(frozen=True)
class Result:
    teams: int
    ready_seconds: float
    profile_edit_seconds: float
    slowest_profile_edit_seconds: float
    withdrawal_seconds: float
    memory_mib: float
    settled_writes: int


class TeamsTrial(Trial):
    """`space` is the owner's. Each team's router is stood in for by its polls, with the team's own token."""

    async def play_teams(self, count: int) -> Result:
        tokens = {
            team: self.plane.token(team, "default", TOKEN_AUDIENCE) for team in await self._teams(count)
        }
        pid = await self._start_controller()
        for at in range(FLEET):
            await self.kube.create(BACKENDS, self.space, a_backend(at))
            await self.kube.create(PROFILES, self.space, a_profile(at))
        to = {"namespaceSelector": {"matchLabels": {"fleet": self.space}}}
        grant = resource("ModelGrant", "teams", backends=[f"b{at}" for at in range(FLEET)], to=to)
        await self.kube.create(GRANTS, self.space, grant)
        await self._until(self._is_idle)

        async def all_planned() -> bool:
            now = await self._metric('shunter_workflows{reason="Planned"}')
            return now == planned + count * WORKFLOWS_EACH

        planned, began = await self._metric('shunter_workflows{reason="Planned"}'), time.monotonic()
        for at, team in enumerate(tokens):
            for own in range(WORKFLOWS_EACH):
                await self.kube.create(WORKFLOWS, team, self._workflow(f"w{at}-{own}"))
        await self._until(all_planned)
        ready = time.monotonic() - began
        settled = await self._settled_writes({self.space, *tokens})
        edits = [await self._edit_owners_profile(tokens, (at + 1) / 100) for at in range(EDITS)]
        memory = self._memory_mib(pid)

        began = time.monotonic()
        await self.kube.delete(GRANTS, self.space, "teams")
        await self._until_all_have(tokens, lambda bundle: bundle.withdrawn == list(bundle.backends))
        withdrawal = time.monotonic() - began
        for at, team in enumerate(tokens):  # so that the next trial's controller does not find them
            for own in range(WORKFLOWS_EACH):
                await self.kube.delete(WORKFLOWS, team, f"w{at}-{own}")
        return Result(count, ready, median(edits), max(edits), withdrawal, memory, settled)

    async def _teams(self, count: int) -> list[str]:
        teams = [self.plane.create_namespace() for _ in range(count)]
        for team in teams:
            await self.kube.merge_patch(
                NAMESPACES, None, team, {"metadata": {"labels": {"fleet": self.space}}}
            )
        return teams

    def _workflow(self, name: str) -> Object:
        """Every one may use `b0`, so that an edit of its Profile concerns them all."""
        workflow = a_workflow(name)
        names = dict.fromkeys([*workflow["spec"]["backends"], "b0"])
        workflow["spec"]["backends"] = [f"{self.space}/{name}" for name in names]
        return workflow

    async def _edit_owners_profile(self, tokens: dict[str, str], first_token: float) -> float:
        await self._until(self._is_idle)
        patch, began = {"spec": {"speed": {"firstTokenSeconds": first_token}}}, time.monotonic()
        await self.kube.merge_patch(PROFILES, self.space, "b0", patch)
        edited = f"{self.space}/b0"
        await self._until_all_have(
            tokens, lambda bundle: bundle.paces[edited].first_token_seconds == first_token
        )
        return time.monotonic() - began

    async def _until_all_have(self, tokens: dict[str, str], holds: Callable[[Bundle], bool]) -> None:
        async def follow(token: str, first_poll: float) -> None:
            seen, have = dict[str, str](), set[str]()
            await asyncio.sleep(first_poll)
            while True:
                async with self.http.post(
                    f"http://127.0.0.1:{self.controller}{SYNC_PATH}",
                    data=SyncRequest(seen=seen, features=sorted(FEATURES)).model_dump_json(),
                    headers={"Authorization": f"Bearer {token}"},
                    raise_for_status=True,
                ) as reply:
                    offers = SyncReply.model_validate_json(await reply.read()).offers
                seen |= {name: offer.revision for name, offer in offers.items()}
                have |= {name for name, offer in offers.items() if holds(read_release(offer.text).bundle)}
                if len(have) == WORKFLOWS_EACH:
                    return
                await asyncio.sleep(POLL_SECONDS)

        async with asyncio.timeout(300):
            spread = POLL_SECONDS / len(tokens)
            await asyncio.gather(*(follow(token, at * spread) for at, token in enumerate(tokens.values())))


async def measure(plane: ControlPlane, sizes: tuple[int, int] = SIZES) -> dict[str, Any]:
    results = []
    async with connect(plane.kubeconfig) as kube, aiohttp.ClientSession() as http:
        for size in sizes:
            with ExitStack() as stack:
                results.append(await TeamsTrial(plane, kube, http, stack).play_teams(size))
    small, large = map(asdict, results)
    common.print_table(
        f"Teams on one fleet of {FLEET} backends.",
        ("", "small", "large"),
        [(name, small[name], large[name]) for name in small],
    )
    grown = "ready_seconds", "profile_edit_seconds", "withdrawal_seconds", "memory_mib"
    growth = {name: large[name] / small[name] for name in grown}
    return {
        "teams_profile_edit_seconds": large["slowest_profile_edit_seconds"],
        "teams_withdrawal_seconds": large["withdrawal_seconds"],
        "teams_settled_writes": sum(result.settled_writes for result in results),
        "teams_growth_10x": max(growth.values()),
        "teams_growth": growth,
        "teams": [small, large],
    }
