"""`shunter.client` for Shunter's own commands: replies are typed, and a failure ends the command."""

from collections.abc import AsyncIterator
from typing import Any, TypeVar, get_args
from urllib.parse import urlencode

import aiohttp
from pydantic import BaseModel

from shunter.client import Event, ShunterError, calls
from shunter.client.calls import Call
from shunter.client.connection import Connection, in_full
from shunter.client.following import Follower
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import printable
from shunter.spec import data
from shunter.spec.formats.delivery import ROUTER_PORT
from shunter.spec.formats.trajectory import (
    MAX_PAGE,
    RUN_PATH,
    RUNS_PATH,
    RunFilter,
    RunPage,
    RunRow,
    RunStatus,
    Trajectory,
    path_of,
)

QUIET_SECONDS = 60  # after which a stream of events is opened again

M = TypeVar("M", bound=BaseModel)


class RouterError(FatalError, ShunterError):
    """The client's error, in words for a terminal."""


class NoTrajectoryYet(RouterError):
    """A durable run has ended, and the collector has only its result."""


class Router:
    key_advice = "set SHUNTER_API_KEY"

    def __init__(self, session: aiohttp.ClientSession, url: str, key: str | None = None) -> None:
        try:
            self._to = Connection(in_full(url), key)
        except ValueError as error:
            raise FatalError(str(error)) from None
        self.session, self.url, self.key = session, self._to.url, self._to.key

    async def send(
        self, method: str, path: str, body: Any = None, seconds: float | None = 30
    ) -> dict[str, Any]:
        body = body.model_dump(mode="json", exclude_none=True) if isinstance(body, BaseModel) else body
        return await self.make(Call(method, path, None if body is None else data.dumps(body)), seconds)

    async def make(self, call: Call, seconds: float | None = 30) -> dict[str, Any]:
        try:
            return await self._to.send(self.session, call, seconds)
        except ShunterError as error:
            raise self._in_words(error, call.path) from None

    async def events(self, run: str, after: str | None = None) -> AsyncIterator[Event]:
        try:
            async for event in self._to.follow(self.session, Follower(run, after), QUIET_SECONDS):
                yield event
        except ShunterError as error:
            raise self._in_words(error, calls.events(run, after).path) from None

    def _in_words(self, error: ShunterError, path: str) -> RouterError:
        if error.code == "bad_reply":
            return self.no_router(path, error.status)
        # With these, the mistake may be in which server was asked.
        who = f"{self.url} answered {error.status}: " if error.status in (401, 403, 404) else ""
        message = who + printable(str(error)) + (f"; {self.key_advice}" if error.status == 401 else "")
        return RouterError(message, error.code, error.status, error.run, error.retry_after)

    async def read(self, kind: type[M], method: str, path: str, *more: Any) -> M:
        reply = await self.send(method, path, *more)
        if kind is Trajectory:
            _require_trajectory(reply)
        try:
            return kind.model_validate(reply)
        except ValueError:
            raise self.no_router(path) from None

    async def kept(self, run: str) -> Trajectory | None:
        """None if it is not there: retention may take a run just after it was listed."""
        try:
            return await self.read(Trajectory, "GET", path_of(RUN_PATH, run))
        except RouterError as error:
            if error.status != 404:
                raise
        return None

    async def rows(self, wanted: RunFilter, most: int) -> AsyncIterator[RunRow]:
        after = None
        while most > 0:
            page = await self._page(wanted, most, after)
            for row in page.runs:
                yield row
            most, after = most - len(page.runs) if page.next else 0, page.next

    async def _page(self, wanted: RunFilter, most: int, after: str | None) -> RunPage:
        wanted = wanted.model_copy(update={"limit": min(most, MAX_PAGE), "after": after})
        fields = wanted.model_dump(mode="json", exclude_none=True)
        query = urlencode({k: v if isinstance(v, str) else data.dumps(v) for k, v in fields.items()})
        return await self.read(RunPage, "GET", f"{RUNS_PATH}?{query}")

    def no_router(self, path: str, status: int | None = 200) -> RouterError:
        message = f"{self.url}{path} answered {status}, so it is not a router or is not ready"
        return RouterError(f"{message}; a sidecar's port is {ROUTER_PORT}", status=status)


def _require_trajectory(reply: dict[str, Any]) -> None:
    """The same route also says how a durable run stands."""
    status, advice = reply.get("status"), "see: shunter runs status"
    if status in ("running", "waiting"):
        raise RouterError(f"the run is {status}, and has no trajectory until it ends; {advice}")
    if status in get_args(RunStatus) and "startedAt" not in reply:
        message = f"the run has ended, but the collector has no trajectory of it, or none yet; {advice}"
        raise NoTrajectoryYet(message)
