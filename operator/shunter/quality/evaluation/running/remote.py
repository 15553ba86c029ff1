"""Cases run by a router, over its public routes."""

import asyncio
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import aiohttp

from shunter.quality.evaluation.scoring import CaseRun
from shunter.runtime.errors import FatalError
from shunter.spec import data
from shunter.spec.formats import trajectory
from shunter.spec.formats.bundle import BundleError, Release, read_release

ATTEMPTS = 4
MAX_WAIT_SECONDS = 30.0
QUICK = aiohttp.ClientTimeout(60)


class Remote:
    def __init__(self, session: aiohttp.ClientSession, server: str, key: str | None) -> None:
        base = server if "://" in server else f"http://{server}"
        self._session, self._base = session, base.rstrip("/").removesuffix("/v1")
        self._headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {key}"} if key else {}
        )
        self._bundles: dict[str, Any] = {}
        self._releases: dict[str, Release] = {}
        self.names: list[str] = []

    async def connect(self) -> None:
        ready = await self._get("/readyz")
        if not isinstance(ready.get("workflows"), dict):
            raise FatalError(f"{self._base} is not a router; a sidecar's port is 8700")
        self.names = sorted(ready["workflows"])
        for name in self.names:
            self._bundles[name] = await self._get(f"/v1/workflows/{quote(name, safe='')}/bundle")

    def release(self, workflow: str) -> Release:
        try:
            if workflow not in self._releases:
                self._releases[workflow] = read_release(data.dumps(self._bundles[workflow]).decode())
        except BundleError as error:
            raise FatalError(f'cannot use the router\'s plan of "{workflow}": {error}') from None
        return self._releases[workflow]

    def model_of(self, backend: str) -> str | None:
        known = (release.bundle.backends.get(backend) for release in self._releases.values())
        return next((endpoint.model for endpoint in known if endpoint), None)

    async def run(self, workflow: str, body: Mapping[str, Any]) -> CaseRun:
        status, reply = await self._send("POST", f"/v1/workflows/{quote(workflow, safe='')}/runs", body)
        if status in (401, 403, 404) or ("steps" not in reply and "error" not in reply):
            raise self._refusal(status, reply)
        if reply.get("revision", revision := self._releases[workflow].revision) != revision:
            raise FatalError(f'the router\'s plan of "{workflow}" has changed, and a report is of one plan')
        return CaseRun(reply, await self._values(reply["id"]) if "id" in reply else {})

    async def ask(self, backend: str, request: Mapping[str, Any]) -> str:
        status, reply = await self._send("POST", "/v1/chat/completions", {**request, "model": backend})
        match reply:
            case {"choices": [{"message": {"content": str() | None as text}}, *_]}:
                return text or ""
            case {"error": {"code": "context_length_exceeded"}}:
                return ""
        raise self._refusal(status, reply)

    async def complain(self, run: str, expected: Mapping[str, Any]) -> bool:
        """Marks a run as wrong, which puts it up for attribution. False if the router no longer has it."""
        body = {"ok": False} | ({"expected": expected} if expected else {})
        status, reply = await self._send(
            "POST", trajectory.path_of(trajectory.FEEDBACK_PATH, run), body, QUICK
        )
        if status not in (200, 404):
            raise self._refusal(status, reply)
        return status == 200

    async def _values(self, run: str) -> dict[str, Any]:
        """Those that the router has captured exactly."""
        status, reply = await self._send("GET", trajectory.path_of(trajectory.RUN_PATH, run), None, QUICK)
        try:
            steps = trajectory.Trajectory.model_validate(reply).steps if status == 200 else []
        except ValueError:
            return {}
        return {
            step.name: step.content.output
            for step in steps
            if step.status == "succeeded" and step.content and step.content.is_exact("output")
        }

    async def _get(self, path: str) -> dict[str, Any]:
        status, reply = await self._send("GET", path, None, QUICK)
        if status != 200:
            raise self._refusal(status, reply)
        return reply

    async def _send(
        self, method: str, path: str, body: Any, timeout: aiohttp.ClientTimeout | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Comes back when a busy router asks it to. A run has no time limit but its own."""
        options: dict[str, Any] = {"headers": self._headers, "allow_redirects": False}
        options |= {"timeout": timeout} if timeout else {}
        options |= {} if body is None else {"data": data.dumps(body)}
        for attempt in range(1, ATTEMPTS + 1):
            try:
                async with self._session.request(method, self._base + path, **options) as response:
                    content, wait = await response.read(), response.headers.get("Retry-After", "")
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                raise FatalError(f"cannot reach {self._base}: {str(error) or 'no answer in time'}") from None
            if response.status != 503 or not wait.isdecimal() or attempt == ATTEMPTS:
                break
            await asyncio.sleep(min(int(wait), MAX_WAIT_SECONDS))
        try:
            reply = data.loads(content)
        except ValueError:
            reply = None
        return response.status, reply if isinstance(reply, dict) else {}

    def _refusal(self, status: int, reply: Mapping[str, Any]) -> FatalError:
        error = reply.get("error")
        cause = error.get("message") if isinstance(error, dict) else "and not as a router does"
        advice = "; give a key with --api-key" if status == 401 else ""
        return FatalError(f"{self._base} answered {status}, {ascii(cause)[1:-1]}{advice}")
