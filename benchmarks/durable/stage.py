"""Routers, collectors and peers as processes on loopback, each of which can be stopped and started again."""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from shunter.engine.workspace import Workspace
from testbed.processes import Daemon, free_port

START_SECONDS = 120
_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "LANGSMITH_TRACING": "false"}


class Process:
    def __init__(self, stage: "Stage", port: int, probe: str, *arguments: object) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._stage, self._probe, self._log = stage, probe, stage.folder / f"{port}.log"
        self._command = [sys.executable, "-m", *map(str, arguments)]

    async def start(self) -> "Process":
        daemon = Daemon(*self._command, log=self._log, env=os.environ | _NO_TELEMETRY)
        self._daemon = self._stage.stack.enter_context(daemon)
        self.system = psutil.Process(daemon.pid)
        async with asyncio.timeout(START_SECONDS):
            while not self.has_exited:
                with suppress(aiohttp.ClientError):
                    async with self._stage.http.get(self.url + self._probe) as reply:
                        if reply.ok:
                            return self
                await asyncio.sleep(0.05)
        raise RuntimeError(f"{self._command} exited:\n{self._log.read_text()[-2000:]}")

    @property
    def has_exited(self) -> bool:
        return self.system.status() == psutil.STATUS_ZOMBIE

    def kill(self) -> None:
        self._daemon.stop()


class Stage:
    def __init__(self, stack: ExitStack, http: aiohttp.ClientSession) -> None:
        self.stack, self.http = stack, http
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._token = secrets.token_hex(16)
        (self.folder / "tokens").mkdir()
        (self.folder / "tokens" / "benchmark").write_text(self._token)

    def module(self, name: str, *arguments: str) -> Process:
        port = free_port()
        return Process(self, port, "/health", f"benchmarks.{name}", port, *arguments)

    def collector(self, database: str | None) -> Process:
        """On PostgreSQL at that URL, else on SQLite."""
        port, location = free_port(), database or self.folder / "runs.sqlite"
        flags = "--database", location, "--tokens", self.folder / "tokens", "--host", "127.0.0.1"
        return Process(self, port, "/readyz", "shunter", "collector", *flags, "--port", port)

    def router(self, collector_url: str, resources: list[dict[str, Any]], *flags: object) -> Process:
        """The sidecar's own command, booted from mounted bundles."""
        root, port = Path(tempfile.mkdtemp(dir=self.folder)), free_port()
        for folder in ("bundles", "token"):
            (root / folder).mkdir()
        (root / "token" / "token").write_text(self._token)
        (manifests := root / "manifests.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": resources})
        )
        workspace = Workspace.read([str(manifests)])
        for compiled in workspace.compile(workspace.workflows()):
            (root / "bundles" / f"{compiled.release.bundle.name}.json").write_text(compiled.release.text)
        where = "--root", root, "--port", port, "--probe-host", "127.0.0.1", "--probe-port", 0
        return Process(
            self, port, "/readyz", "shunter", "router", *where, "--collector", collector_url, *flags
        )
