"""A router's routes, as attribution uses them."""

import asyncio

from shunter.quality.attribution.budget import Postponed
from shunter.quality.attribution.confirm import NotReplayable
from shunter.quality.router import Router, RouterError
from shunter.runtime.errors import FatalError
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
    RunPage,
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
        found, query = list[Trajectory](), wanted.model_dump(mode="json", exclude_none=True)
        gate = asyncio.Semaphore(AT_ONCE)

        async def fetch(run: str) -> Trajectory | None:
            try:
                async with gate:
                    return await self.run(run)
            except RouterError as error:
                if error.status == 404:  # retention has just taken it
                    return None
                raise

        while len(found) < most:
            query["limit"] = min(routes.MAX_PAGE, most - len(found))
            page = await self.read(RunPage, "GET", routes.RUNS_PATH, query=query)
            runs = await asyncio.gather(*(fetch(row.id) for row in page.runs))
            found += [run for run in runs if run and not run.replay_of]
            if page.next is None:
                break
            query["after"] = page.next
        return found

    async def page(self, wanted: RunFilter) -> RunPage:
        query = wanted.model_dump(mode="json", exclude_none=True)
        return await self.read(RunPage, "GET", routes.RUNS_PATH, query=query)

    async def delete(self, run: str) -> None:
        await self.fetch("DELETE", path_of(routes.RUN_PATH, run))

    async def bundle(self, run: str) -> Bundle:
        try:
            return read_release((await self.fetch("GET", path_of(routes.BUNDLE_PATH, run))).decode()).bundle
        except BundleError as error:
            raise FatalError(f"cannot read the bundle of run {run}: {error}") from None

    async def lease(self, request: LeaseRequest) -> Lease | None:
        return next(iter((await self.read(Leases, "POST", routes.LEASES_PATH, request)).leases), None)

    async def record(self, run: str, attribution: Attribution) -> None:
        await self.fetch("PUT", path_of(routes.ATTRIBUTION_PATH, run), attribution)

    async def record_if_current(self, judged: Trajectory, attribution: Attribution) -> bool:
        """False if feedback has changed the failure since the run was read."""
        if current := (await self.run(judged.id)).fails_as(judged):
            await self.record(judged.id, attribution)
        return current

    async def status(self) -> Overview:
        return await self.read(Overview, "GET", STATUS_PATH)

    async def replay(self, run: str, request: ReplayRequest) -> Replayed:
        try:
            return await self.read(
                Replayed, "POST", path_of(REPLAYS_PATH, run), request, seconds=REPLAY_SECONDS
            )
        except RouterError as error:
            if error.status in (400, 404, 409):
                raise NotReplayable(str(error)) from None
            raise Postponed(str(error)) from None
