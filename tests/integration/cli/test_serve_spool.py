"""What `shunter serve` does with runs while its database is locked."""

import json
import sqlite3
from contextlib import asynccontextmanager, closing

import aiohttp
import pytest

from shunter.cli.local.server import LocalServer
from shunter.collector.store import database
from shunter.router.recording import recorder
from shunter.runtime.errors import FatalError

WORKFLOW = {
    "apiVersion": "shunter.dev/v1alpha1",
    "kind": "AgentWorkflow",
    "metadata": {"name": "sum"},
    "spec": {
        "steps": [{"name": "a", "value": "1 + 1"}],
        "outputs": [{"name": "a", "value": "steps.a.output"}],
    },
}


@asynccontextmanager
async def serving(data):
    (path := data / "workflow.json").write_text(json.dumps(WORKFLOW))
    async with LocalServer([str(path)], data=data).serving(0) as url, aiohttp.ClientSession(url) as http:
        yield http


async def run_while_locked(data, monkeypatch):
    async with serving(data):
        pass
    with monkeypatch.context() as patch, closing(sqlite3.connect(data / "runs.sqlite")) as other:
        patch.setattr(database, "_BUSY_SECONDS", 0.05)
        patch.setattr(recorder, "FLUSH_SECONDS", 0.2)
        other.execute("BEGIN IMMEDIATE")
        async with serving(data) as http, http.post("/v1/workflows/sum/runs", json={}) as reply:
            return (await reply.json())["id"]


async def test_the_next_process_stores_a_run_that_found_the_database_locked(tmp_path, monkeypatch):
    run = await run_while_locked(tmp_path, monkeypatch)
    async with serving(tmp_path) as http, http.get("/v1/runs") as reply:
        assert [found["id"] for found in (await reply.json())["runs"]] == [run]


async def test_it_fails_if_a_run_was_neither_stored_nor_spooled(tmp_path, monkeypatch):
    (tmp_path / "spool").touch()
    with pytest.raises(FatalError, match="1 could be neither stored nor spooled"):
        await run_while_locked(tmp_path, monkeypatch)


async def test_the_spool_is_kept_while_the_database_cannot_be_opened(tmp_path, monkeypatch):
    await run_while_locked(tmp_path, monkeypatch)
    waiting = set(tmp_path.glob("spool/*/*.batch"))
    (tmp_path / "runs.sqlite").write_text("This is no database. " * 100)
    async with serving(tmp_path):
        pass
    assert set(tmp_path.glob("spool/*/*.batch")) == waiting != set()
