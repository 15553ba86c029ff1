"""The routes behind the page's overview and actions, and those by which routers and jobs feed them."""

import time

from aiohttp import web

from shunter.collector import access as may
from shunter.collector.access import Access, Right
from shunter.collector.errors import RefusalError
from shunter.collector.overview import digest
from shunter.collector.requests import Route, invalid, named, principal, query_of, read
from shunter.collector.store.database import Database
from shunter.collector.store.durable.live import live_runs
from shunter.collector.store.reports import Reports
from shunter.collector.store.runs import Runs
from shunter.collector.store.tasks import TaskStore
from shunter.spec.errors import Code
from shunter.spec.formats import overview, tasks
from shunter.spec.formats.base import Record
from shunter.spec.formats.durable import LIVE_PATH, LiveQuery
from shunter.spec.formats.trajectory import Period, Trajectory


class PageRoutes:
    def __init__(self, database: Database, access: Access) -> None:
        self._database, self._access = database, access
        self._runs, self._reports, self._tasks = Runs(database), Reports(database), TaskStore(database)

    def table(self) -> tuple[tuple[str, str, Route, Right], ...]:
        return (
            ("GET", overview.OVERVIEW_PATH, self._overview, may.LIST_COSTS),
            ("POST", overview.HEARTBEATS_PATH, self._heartbeat, may.SEND),
            ("PUT", overview.PROPOSALS_PATH, self._propose, may.SEND),
            ("GET", LIVE_PATH, self._live, may.LIST_RUNS),
            ("GET", tasks.RIGHTS_PATH, self._rights, may.GET_RUNS),
            ("GET", tasks.TASKS_PATH, self._tasks_of_run, may.GET_RUNS),
            ("POST", tasks.TASKS_PATH, self._ask, may.UPDATE_RUNS),
            ("PUT", tasks.OUTCOME_PATH, self._finish, may.SEND),
        )

    async def note_job(self, namespace: str) -> None:
        """So that the page can say whether any attribution job works in the namespace."""
        await self._reports.put(namespace, "job", "", b"", time.time())

    async def _overview(self, namespace: str, request: web.Request) -> Record:
        try:
            return await digest(self._database, namespace, query_of(request, Period), time.time())
        except ValueError as error:
            raise invalid(str(error)) from None

    async def _heartbeat(self, namespace: str, request: web.Request) -> Record:
        beat, now = await read(request, overview.Heartbeat), time.time()
        await self._reports.put(
            namespace, "router", beat.sender, beat.standing.model_dump_json().encode(), now
        )
        task = (
            await self._tasks.take_replay(namespace, beat.standing.tiers, now) if beat.takes_tasks else None
        )
        return overview.Assigned(task=task)

    async def _propose(self, namespace: str, request: web.Request) -> bytes:
        for one in (await read(request, overview.Proposals)).proposals:
            await self._reports.put(
                namespace, "proposal", one.workflow, one.model_dump_json().encode(), time.time()
            )
        return b"{}"

    async def _live(self, namespace: str, request: web.Request) -> Record:
        return await live_runs(self._database, namespace, query_of(request, LiveQuery))

    async def _rights(self, namespace: str, request: web.Request) -> Record:
        who = principal.get()
        return tasks.Rights(
            name=who.identity.name if who.identity else None,
            update=await self._access.allows(who, may.UPDATE_RUNS, namespace),
            content=await self._access.allows(who, may.GET_CONTENT, namespace),
        )

    async def _tasks_of_run(self, namespace: str, request: web.Request) -> Record:
        return await self._standing(namespace, await self._run(namespace, request))

    async def _ask(self, namespace: str, request: web.Request) -> Record:
        new, run = await read(request, tasks.NewTask), await self._run(namespace, request)
        if (new.kind == "replay") != (new.replay is not None):
            raise invalid('replay: it goes with the kind "replay", and with no other')
        if new.kind == "attribution" and (not run.failure or run.replay_of):
            raise invalid("the run has not failed, or is a replay; if its answer was wrong, say so first")
        if new.kind == "attribution" and run.attribution:
            raise invalid("the run already has an attribution")
        await self._tasks.add(namespace, run, new, time.time())
        return await self._standing(namespace, run)

    async def _finish(self, namespace: str, request: web.Request) -> bytes:
        await self._tasks.finish(namespace, named(request), await read(request, tasks.Outcome))
        return b"{}"

    async def _run(self, namespace: str, request: web.Request) -> Trajectory:
        if (run := await self._runs.get(namespace, named(request))) is None:
            message = f'there is no run "{named(request)[:128]}" in this namespace'
            raise RefusalError(404, Code.RUN_NOT_FOUND, message)
        return run

    async def _standing(self, namespace: str, run: Trajectory) -> tasks.Tasks:
        now = time.time()
        routers = await self._reports.current(namespace, "router", now)
        jobs = await self._reports.current(namespace, "job", now)
        return tasks.Tasks(
            tasks=await self._tasks.of_run(namespace, run.id, now),
            routers=sum(
                run.workflow in overview.Standing.model_validate_json(one.document).tiers for one in routers
            ),
            job_seen_at=jobs[0].received_at if jobs else None,
            now=now,
        )
