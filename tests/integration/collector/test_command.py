"""`shunter runs`, against a router and its collector."""

import asyncio
import json

import aiohttp
import pytest
from typer.testing import CliRunner

from shunter.cli.main import app
from tests.support.cli import save, serving
from tests.support.factories import a_workflow


@pytest.fixture
def runs(rig):
    async def invoke(*args):
        return await asyncio.to_thread(CliRunner().invoke, app, ["runs", *args, "--server", rig.url])

    return invoke


async def test_runs_are_listed_shown_exported_replayed_and_deleted(rig, runs):
    rig.apply(a_workflow())
    good, bad = [(await rig.run({"message": text})).body["id"] for text in ("fine", "[bold]\x1b[2J")]
    await rig.request("POST", f"/v1/runs/{bad}/feedback", json={"ok": False})
    blamed = {"method": "replay", "step": "topic", "agent": "triage", "confirmed": True}
    await rig.request("PUT", f"/v1/runs/{bad}/attribution", json=blamed)

    _, first, second = (await runs()).output.splitlines()
    assert (first.split()[:6], second.split()[0]) == (
        [bad, "support", "wrong", "answer", "topic", "(confirmed)"],
        good,
    )
    listed = json.loads((await runs("list", "--failed", "--since", "1h", "-o", "json")).output)["runs"]
    assert [(row["id"], row["blamedAgent"]) for row in listed] == [(bad, "triage")]
    assert (await runs("--until", "2020-01-01")).output == "No run matches.\n"

    shown = (await runs("show", bad, "--content")).output
    assert ("step topic, agent triage" in shown, "output: [bold]\\x1b[2J" in shown, "\x1b" in shown) == (
        True,
        True,
        False,
    )
    exported = [json.loads(line) for line in (await runs("export")).output.splitlines()]
    assert exported == [(await rig.request("GET", f"/v1/runs/{run}")).body for run in (bad, good)]

    rig.answers["[bold]\x1b[2J"] = "billing"
    replay = json.loads((await runs("replay", bad, "-o", "json")).output)
    assert (replay["replayOf"], replay["outputs"]) == (bad, {"reply": "billing"})
    assert (await runs("delete", bad)).exit_code == 0
    assert [row["id"] for row in json.loads((await runs("-o", "json")).output)["runs"]] == [good]
    assert "there is no run" in json.loads((await runs("show", bad, "-o", "json")).output)["error"]["message"]


@pytest.mark.parametrize(
    "args",
    [("--since", "yesterday"), ("--failed", "export"), ("replay", "x", "--option", "large"), ("show", " ")],
)
async def test_wrong_flags_are_refused(runs, args):
    assert (await runs(*args)).exit_code == 2


async def test_serve_keeps_content_in_its_working_folder_across_restarts(tmp_path, monkeypatch):
    monkeypatch.delenv("SHUNTER_DATA")
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "echo.yaml", a_workflow({"name": "a", "value": "inputs.text"}, backends=[]))
    async with aiohttp.ClientSession() as http:
        async with serving("-f", ".") as (_, url):
            reply = await http.post(f"{url}/v1/workflows/support/runs", json={"inputs": {"text": "hi"}})
            run = (await reply.json())["id"]
        async with serving("-f", ".") as (_, url):
            assert (await (await http.get(f"{url}/v1/runs/{run}")).json())["content"]["outputs"] == {
                "a": "hi"
            }
    assert (tmp_path / ".shunter" / "runs.sqlite").stat().st_mode & 0o077 == 0
