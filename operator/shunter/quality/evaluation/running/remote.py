"""Cases run by a router, over its public routes."""

import asyncio
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import aiohttp

from shunter.client.results import Reply
from shunter.quality.evaluation.scoring import CaseRun
from shunter.quality.router import QUERY_SECONDS, Router
from shunter.runtime.errors import FatalError
from shunter.spec.formats import trajectory
from shunter.spec.formats.bundle import BundleError, Release, read_release

ATTEMPTS = 4
MAX_WAIT_SECONDS = 30.0


class Remote(Router):
    key_advice = "give a key with --api-key"

    def __init__(self, session: aiohttp.ClientSession, url: str, key: str | None) -> None:
        super().__init__(session, url, key)
        self._bundles: dict[str, bytes] = {}
        self._releases: dict[str, Release] = {}
        self.names: list[str] = []

    async def connect(self) -> None:
        reply = await self._patiently("GET", "/readyz")
        if not isinstance(workflows := (reply.body or {}).get("workflows"), dict):
            raise self.refusal(reply)
        if reply.status != 200:
            raise FatalError(f"{self.url} is not ready; its log says why")
        self.names = sorted(workflows)
        for name in self.names:
            self._bundles[name] = await self.fetch("GET", f"/v1/workflows/{quote(name, safe='')}/bundle")

    def release(self, workflow: str) -> Release:
        try:
            if workflow not in self._releases:
                self._releases[workflow] = read_release(self._bundles[workflow].decode())
        except (BundleError, UnicodeError) as error:
            raise FatalError(f'cannot use the router\'s plan of "{workflow}": {error}') from None
        return self._releases[workflow]

    def model_of(self, backend: str) -> str | None:
        known = (release.bundle.backends.get(backend) for release in self._releases.values())
        return next((endpoint.model for endpoint in known if endpoint), None)

    async def run(self, workflow: str, body: Mapping[str, Any]) -> CaseRun:
        reply = await self._patiently("POST", f"/v1/workflows/{quote(workflow, safe='')}/runs", body, None)
        run = reply.body or {}
        if reply.status in (401, 403, 404) or ("steps" not in run and "error" not in run):
            raise self.refusal(reply)
        if run.get("revision", revision := self._releases[workflow].revision) != revision:
            raise FatalError(f'the router\'s plan of "{workflow}" has changed, and a report is of one plan')
        return CaseRun(run, await self._values(run["id"]) if "id" in run else {})

    async def ask(self, backend: str, request: Mapping[str, Any]) -> str:
        reply = await self._patiently("POST", "/v1/chat/completions", {**request, "model": backend}, None)
        match reply.body:
            case {"choices": [{"message": {"content": str() | None as text}}, *_]}:
                return text or ""
            case {"error": {"code": "context_length_exceeded"}}:
                return ""
        raise self.refusal(reply)

    async def complain(self, run: str, expected: Mapping[str, Any]) -> bool:
        """Marks a run as wrong, which puts it up for attribution. False if the router no longer has it."""
        body = {"ok": False} | ({"expected": expected} if expected else {})
        reply = await self._patiently("POST", trajectory.path_of(trajectory.FEEDBACK_PATH, run), body)
        if reply.status not in (200, 404):
            raise self.refusal(reply)
        return reply.status == 200

    async def _values(self, run: str) -> dict[str, Any]:
        """Those that the router has captured exactly."""
        reply = await self._patiently("GET", trajectory.path_of(trajectory.RUN_PATH, run))
        try:
            steps = trajectory.Trajectory.model_validate(reply.body).steps if reply.status == 200 else []
        except ValueError:
            return {}
        return {
            step.name: step.content.output
            for step in steps
            if step.status == "succeeded" and step.content and step.content.is_exact("output")
        }

    async def _patiently(
        self, method: str, path: str, body: Any = None, seconds: float | None = QUERY_SECONDS
    ) -> Reply:
        """Comes back when a busy router asks it to. A run has no time limit but its own."""
        for _ in range(ATTEMPTS - 1):
            reply = await self.send(method, path, body, seconds=seconds)
            if reply.status != 503 or reply.retry_after is None:
                return reply
            await asyncio.sleep(min(reply.retry_after, MAX_WAIT_SECONDS))
        return await self.send(method, path, body, seconds=seconds)
