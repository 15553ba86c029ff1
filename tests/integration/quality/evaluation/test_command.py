"""`shunter eval`, as a process."""

import json
import re
from xml.etree import ElementTree

import aiohttp
import pytest

from shunter.engine.workspace import Workspace
from shunter.quality.evaluation.running.command import Options, evaluate
from testbed.processes import free_port
from tests.support.cli import EXAMPLES, save, serving, shunter
from tests.support.factories import a_backend
from tests.support.refunds import (
    MESSAGES,
    REPLIES,
    a_task,
    in_process,
    refunding,
)


async def test_it_reports_in_every_form_and_gates_on_a_baseline(rig, folder):
    command = ("eval", "-f", ".", "--suite", "suite.yaml")
    first = await shunter(*command, "--report", "r.json", "--report", "r.xml", "--report", "r.html")
    assert first.code == 0, first.err
    assert re.search(r"ja +0/1 +0\.00 \(0\.00–0\.79 n=1\) +\+1\.00", first.out)
    assert "refund/de: reply: it is in en, not de" in first.out
    assert json.loads((folder / "r.json").read_text())["losses"]["ja"]["steps"] == {"read": 1}
    assert ElementTree.parse(folder / "r.xml").getroot().get("failures") == "2"
    assert "５ユーロ" in (folder / "r.html").read_text()
    assert not (folder / ".shunter").exists()

    rig.answers[MESSAGES["de"]] = "9"
    second = await shunter(*command, "--baseline", "r.json", "-o", "json")
    failed = [gate["name"] for gate in second.json["gates"] if not gate["passed"]]
    assert (second.code, failed) == (3, ["max-drop de", "max-drop all"])
    assert "the suite has no reply for /orders/9" in second.json["notes"][0]


async def test_a_router_gives_the_same_grades_and_takes_the_failures_for_attribution(rig, folder):
    port = free_port()
    save(folder / "app.yaml", refunding(port), *rig.fleet())
    task = a_task()
    task["cases"][2]["expected.reply"] = REPLIES["ja"]
    save(folder / "suite.yaml", task)
    here = await evaluate(in_process())
    async with serving("-f", "app.yaml") as (_, url), aiohttp.ClientSession(url) as http:
        there = await evaluate(Options(["suite.yaml"], server=url, tools_port=port, feedback=True))
        assert (there.languages, there.losses, there.revisions) == (
            here.languages,
            here.losses,
            here.revisions,
        )
        said = {
            c.language: (await (await http.get(f"/v1/runs/{c.run}")).json()).get("feedback")
            for c in there.cases
        }
    assert (said["en"], said["de"]["ok"], said["de"].get("expected")) == (None, False, None)
    assert said["ja"] == {"ok": False, "expected": {"reply": REPLIES["ja"]}}


async def test_a_report_never_overwrites_another_file(rig, folder):
    save(folder / "app.json", refunding())
    result = await shunter("eval", "-f", "app.yaml", "--suite", "suite.yaml", "--report", "app.json")
    assert (result.code, rig.model_calls) == (1, 0)
    assert "would be overwritten" in result.err


async def test_a_real_model_takes_a_starter_task(real_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    starter, real = EXAMPLES / "starter", real_models.small
    fleet = save(tmp_path / "fleet.yaml", a_backend("small", url=real.base_url, model=real.model))
    workspace = Workspace.read([str(starter / "workflows"), str(fleet)])
    options = Options([str(starter / "suite")], workspace, name="delivery", backend="small", languages=["en"])
    before = real.tokens_processed()
    (case,) = (await evaluate(options)).cases
    assert {check.of for check in case.checks} == {"read.city", "answer.service", "answer.price", "reply"}
    assert case.cost * 1e6 == pytest.approx(real.tokens_processed() - before)
