"""Cases run by a router, over its public routes."""

import asyncio
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import aiohttp

from shunter.models.call import ModelRequest
from shunter.models.direct import DirectModel
from shunter.models.errors import is_refusal
from shunter.quality.evaluation.judge import Refused
from shunter.quality.evaluation.scoring import CaseRun
from shunter.quality.profiling.calls import is_models_fault
from shunter.quality.router import NoTrajectoryYet, Router, RouterError
from shunter.runtime.errors import FatalError
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.formats import trajectory
from shunter.spec.formats.bundle import BundleError, Release, read_release
from shunter.spec.formats.durable import CANCELLATION_PATH

ATTEMPTS = 4
MAX_WAIT_SECONDS = 30.0
SPOOL_SECONDS = 2.0  # before a trajectory that has yet to reach the collector is asked for again


class Remote(Router):
    key_advice = "give a key with --api-key"

    def __init__(self, session: aiohttp.ClientSession, url: str, key: str | None) -> None:
        super().__init__(session, url, key)
        self._models = DirectModel(session, f"{self.url}/v1", self.key)
        self._bundles: dict[str, Any] = {}
        self._releases: dict[str, Release] = {}
        self.names: list[str] = []

    async def connect(self) -> None:
        if not isinstance(workflows := (await self.send("GET", "/readyz")).get("workflows"), dict):
            raise self.no_router("/readyz")
        self.names = sorted(workflows)
        for name in self.names:
            self._bundles[name] = await self.send("GET", f"/v1/workflows/{quote(name, safe='')}/bundle")

    def release(self, workflow: str) -> Release:
        try:
            if workflow not in self._releases:
                self._releases[workflow] = read_release(data.dumps(self._bundles[workflow]).decode())
        except BundleError as error:
            raise FatalError(f'cannot use the router\'s plan of "{workflow}": {error}') from None
        return self._releases[workflow]

    def model_of(self, backend: str) -> str | None:
        known = (release.bundle.backends.get(backend) for release in self._releases.values())
        return next((endpoint.edition for endpoint in known if endpoint), None)

    async def run(self, workflow: str, body: Mapping[str, Any]) -> CaseRun:
        try:
            run = await self.send("POST", f"/v1/workflows/{quote(workflow, safe='')}/runs", body, None)
        except RouterError as error:
            if error.status in (None, 401, 403, 404) or error.code == "bad_reply":
                raise
            run = error.run.raw if error.run else {"error": {"code": error.code, "message": str(error)}}
        if run.get("status") in ("waiting", "running"):  # nobody is there to answer it
            await self.send("POST", trajectory.path_of(CANCELLATION_PATH, run["id"]))
            code = Code.APPROVAL_REQUIRED if run.get("approvals") else Code.RUN_WAITING
            return CaseRun({"error": {"code": code, "message": "the run came to wait, and was cancelled"}})
        if run.get("revision", revision := self._releases[workflow].revision) != revision:
            raise FatalError(f'the router\'s plan of "{workflow}" has changed, and a report is of one plan')
        return CaseRun(run, await self._values(run["id"]) if "id" in run else {})

    async def ask(self, backend: str, request: ModelRequest) -> str:
        try:
            return (await self._models.ask(backend, request)).text
        except RunError as error:
            if is_refusal(error.code, str(error)):
                raise Refused(str(error)) from None
            if is_models_fault(error):
                return ""
            raise FatalError(f"{backend}: {error}") from None

    async def complain(self, run: str, expected: Mapping[str, Any]) -> bool:
        """Marks a run as wrong, which puts it up for attribution. False if the router no longer has it."""
        body = {"ok": False} | ({"expected": expected} if expected else {})
        try:
            await self.send("POST", trajectory.path_of(trajectory.FEEDBACK_PATH, run), body)
        except RouterError as error:
            if error.status != 404:
                raise
            return False
        return True

    async def _values(self, run: str, attempts: int = ATTEMPTS) -> dict[str, Any]:
        """Those that the router has captured exactly."""
        try:
            found = await self.read(
                trajectory.Trajectory, "GET", trajectory.path_of(trajectory.RUN_PATH, run)
            )
        except NoTrajectoryYet:
            if attempts == 1:
                return {}
            await asyncio.sleep(SPOOL_SECONDS)
            return await self._values(run, attempts - 1)
        except RouterError as error:
            if error.status is None:
                raise
            return {}
        return {
            step.name: step.content.output
            for step in found.steps
            if step.status == "succeeded" and step.content and step.content.is_exact("output")
        }

    async def send(self, *request: Any, **options: Any) -> dict[str, Any]:
        """Comes back when a busy router asks it to."""
        for _ in range(ATTEMPTS - 1):
            try:
                return await super().send(*request, **options)
            except RouterError as error:
                if error.status != 503 or error.retry_after is None:
                    raise
                await asyncio.sleep(min(error.retry_after, MAX_WAIT_SECONDS))
        return await super().send(*request, **options)
