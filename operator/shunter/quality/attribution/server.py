"""A router's routes, as attribution uses them."""

import asyncio

from shunter.quality.attribution.budget import Postponed
from shunter.quality.attribution.confirm import NotReplayable
from shunter.quality.router import Router, RouterError
from shunter.runtime.errors import FatalError
from shunter.spec import data
from shunter.spec.formats import trajectory as routes
from shunter.spec.formats.bundle import Bundle, BundleError, read_release
from shunter.spec.formats.replay import REPLAYS_PATH, Replayed, ReplayRequest
from shunter.spec.formats.status import STATUS_PATH, Overview
from shunter.spec.formats.trajectory import (
    Attribution,
    Lease,
    LeaseRequest,
    Leases,
    RunFilter,
    RunRow,
    Trajectory,
    path_of,
)

REPLAY_SECONDS = 1800
AT_ONCE = 8


class Server(Router):
    async def run(self, run: str) -> Trajectory:
        return await self.read(Trajectory, "GET", path_of(routes.RUN_PATH, run))

    async def runs(self, wanted: RunFilter, most: int) -> list[Trajectory]:
        """The latest, replays left out."""
        found, after, gate = list[Trajectory](), None, asyncio.Semaphore(AT_ONCE)

        async def fetch(row: RunRow) -> Trajectory | None:
            async with gate:
                return await self.kept(row.id)

        while len(found) < most:
            page = await self._page(wanted, most - len(found), after)
            found += [
                run for run in await asyncio.gather(*map(fetch, page.runs)) if run and not run.replay_of
            ]
            if (after := page.next) is None:
                break
        return found

    async def delete(self, run: str) -> None:
        await self.send("DELETE", path_of(routes.RUN_PATH, run))

    async def bundle(self, run: str) -> Bundle:
        try:
            return read_release(
                data.dumps(await self.send("GET", path_of(routes.BUNDLE_PATH, run))).decode()
            ).bundle
        except BundleError as error:
            raise FatalError(f"cannot read the bundle of run {run}: {error}") from None

    async def lease(self, request: LeaseRequest) -> Lease | None:
        return next(iter((await self.read(Leases, "POST", routes.LEASES_PATH, request)).leases), None)

    async def record(self, run: str, attribution: Attribution) -> None:
        await self.send("PUT", path_of(routes.ATTRIBUTION_PATH, run), attribution)

    async def record_if_current(self, judged: Trajectory, attribution: Attribution) -> bool:
        """False if feedback has changed the failure since the run was read."""
        if current := (await self.run(judged.id)).fails_as(judged):
            await self.record(judged.id, attribution)
        return current

    async def status(self) -> Overview:
        return await self.read(Overview, "GET", STATUS_PATH)

    async def replay(self, run: str, request: ReplayRequest) -> Replayed:
        try:
            return await self.read(Replayed, "POST", path_of(REPLAYS_PATH, run), request, REPLAY_SECONDS)
        except RouterError as error:
            if error.status in (400, 404, 409):
                raise NotReplayable(str(error)) from None
            raise Postponed(str(error)) from None
