"""A router's routes, as attribution uses them."""

import asyncio
from collections.abc import Mapping
from typing import Any, TypeVar

import aiohttp
import orjson
from pydantic import BaseModel

from shunter.models.http import server_of, transport_error
from shunter.quality.attribution.budget import Postponed
from shunter.quality.attribution.chat import in_full
from shunter.quality.attribution.confirm import NotReplayable
from shunter.runtime.errors import FatalError
from shunter.spec.errors import Code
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

QUERY_SECONDS, REPLAY_SECONDS = 30, 1800
AT_ONCE = 8

M = TypeVar("M", bound=BaseModel)


class ServerError(FatalError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Server:
    def __init__(self, session: aiohttp.ClientSession, url: str, key: str | None = None) -> None:
        self.url = in_full(url).removesuffix("/v1")
        self.key, self._session = key, session

    async def run(self, run: str) -> Trajectory:
        return await self._ask(Trajectory, "GET", path_of(routes.RUN_PATH, run))

    async def runs(self, wanted: RunFilter, most: int) -> list[Trajectory]:
        """The latest, replays left out."""
        found, query = list[Trajectory](), wanted.model_dump(mode="json", exclude_none=True)
        gate = asyncio.Semaphore(AT_ONCE)

        async def fetch(run: str) -> Trajectory | None:
            try:
                async with gate:
                    return await self.run(run)
            except ServerError as error:
                if error.status == 404:  # retention has just taken it
                    return None
                raise

        while len(found) < most:
            query["limit"] = min(routes.MAX_PAGE, most - len(found))
            page = await self._ask(RunPage, "GET", routes.RUNS_PATH, query=query)
            runs = await asyncio.gather(*(fetch(row.id) for row in page.runs))
            found += [run for run in runs if run and not run.replay_of]
            if page.next is None:
                break
            query["after"] = page.next
        return found

    async def page(self, wanted: RunFilter) -> RunPage:
        query = wanted.model_dump(mode="json", exclude_none=True)
        return await self._ask(RunPage, "GET", routes.RUNS_PATH, query=query)

    async def delete(self, run: str) -> None:
        await self._send("DELETE", path_of(routes.RUN_PATH, run))

    async def bundle(self, run: str) -> Bundle:
        try:
            return read_release((await self._send("GET", path_of(routes.BUNDLE_PATH, run))).decode()).bundle
        except BundleError as error:
            raise FatalError(f"cannot read the bundle of run {run}: {error}") from None

    async def lease(self, request: LeaseRequest) -> Lease | None:
        return next(iter((await self._ask(Leases, "POST", routes.LEASES_PATH, request)).leases), None)

    async def record(self, run: str, attribution: Attribution) -> None:
        await self._send("PUT", path_of(routes.ATTRIBUTION_PATH, run), attribution)

    async def record_if_current(self, judged: Trajectory, attribution: Attribution) -> bool:
        """False if feedback has changed the failure since the run was read."""
        if current := (await self.run(judged.id)).fails_as(judged):
            await self.record(judged.id, attribution)
        return current

    async def status(self) -> Overview:
        return await self._ask(Overview, "GET", STATUS_PATH)

    async def replay(self, run: str, request: ReplayRequest) -> Replayed:
        try:
            return await self._ask(
                Replayed, "POST", path_of(REPLAYS_PATH, run), request, seconds=REPLAY_SECONDS
            )
        except ServerError as error:
            if error.status in (400, 404, 409):
                raise NotReplayable(str(error)) from None
            raise Postponed(str(error)) from None

    async def _ask(
        self, kind: type[M], method: str, path: str, body: BaseModel | None = None, **more: Any
    ) -> M:
        reply = await self._send(method, path, body, **more)
        try:
            return kind.model_validate_json(reply)
        except ValueError:
            raise ServerError(f"{server_of(self.url)} did not answer {path} as a router would") from None

    async def _send(
        self,
        method: str,
        path: str,
        body: BaseModel | None = None,
        query: Mapping[str, Any] | None = None,
        seconds: float = QUERY_SECONDS,
    ) -> bytes:
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self.key}"} if self.key else {}
        )
        params = {k: v if isinstance(v, str) else orjson.dumps(v).decode() for k, v in (query or {}).items()}
        sent, where = body and body.model_dump_json(exclude_none=True), server_of(self.url)
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    method, self.url + path, params=params, data=sent, headers=headers, allow_redirects=False
                ) as reply,
            ):
                raw = await reply.read()
        except (aiohttp.ClientError, ValueError) as error:
            raise ServerError(str(transport_error(Code.BACKEND_FAILED, where, error))) from None
        except TimeoutError:
            raise ServerError(f"{where} gave no answer within {seconds} s") from None
        if reply.status == 200:
            return raw
        try:
            message = str(orjson.loads(raw)["error"]["message"])
        except (ValueError, LookupError, TypeError):
            message = f"{where} answered {reply.status}, and not as a router would"
        raise ServerError(message + ("; set SHUNTER_API_KEY" if reply.status == 401 else ""), reply.status)
