"""One row that a server refuses, or whose tool is down, costs that row alone."""

import json

import pytest
from aiohttp import web

from shunter.engine.workspace import Workspace
from shunter.models.http import new_session
from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.judge import Judge
from shunter.quality.attribution.log import Entry, Log
from shunter.quality.evaluation.running.command import Options, evaluate
from shunter.quality.profiling.calls import Limits
from shunter.quality.profiling.command import measure
from tests.support.cli import save, serving
from tests.support.factories import a_backend, a_workflow, llm


async def _filtering(request):
    said = (await request.json())["messages"][-1]["content"]
    if "kill" in said:
        return web.json_response({"error": {"message": "Filtered.", "code": "content_filter"}}, status=400)
    message = {"role": "assistant", "content": "yes"}
    return web.json_response({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})


@pytest.fixture
async def url(rig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _filtering)
    url = await rig.serve(app) + "/v1"
    workflow = a_workflow(llm("a", "{{ inputs.q }}"), backends=["large"])
    save(tmp_path / "app.yaml", workflow, a_backend("large", url=url))
    rows = [("kill", "Polite."), ("b", "It says kill."), ("c", "Polite.")]
    cases = [{"q": q, "expected": "yes", "checks": [{"of": "a", "rubric": rubric}]} for q, rubric in rows]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    return url


@pytest.mark.parametrize("remote", [False, True])
async def test_eval_names_the_lines_that_were_refused(url, remote):
    if remote:
        async with serving("-f", "app.yaml") as (_, server):
            report = await evaluate(Options(["cases.jsonl"], server=server, judge="large"))
    else:
        report = await evaluate(Options(["cases.jsonl"], Workspace.read(["app.yaml"]), judge="large"))
    assert [case.score for case in report.cases] == [0, 1, 1]
    assert "cases.jsonl:1" in report.notes[0]
    assert "The judge refused 1 answers, first at cases.jsonl:2" in report.notes[1]


async def test_profile_names_the_line_that_was_refused(url):
    report = await measure(Workspace.read(["app.yaml"]), None, "cases.jsonl", None, Limits(), [], None)
    assert report["profiles"][0]["spec"]["skills"][0]["accuracy"] == pytest.approx(2 / 3, abs=0.01)
    assert "1 of 3 for write, first at cases.jsonl:1" in " ".join(report["notes"])


async def test_a_log_that_the_judge_refuses_gets_no_blame(url):
    log = Log("log", "a task", (Entry("1", "a", "kill it"), Entry("2", "b", "done")))
    async with new_session() as session:
        found = await Judge(HttpChat(session, url, "m"), evaluators=False).attribute(log, Budget(5))
    assert "the log was refused" in found.reason


async def test_a_resumed_run_asks_again_where_a_tool_was_down(rig, url, tmp_path):
    statuses = [503, 200]

    async def look_up(request):
        return web.Response(text="yes", status=statuses.pop(0))

    app = web.Application()
    app.router.add_get("/", look_up)
    step = {"name": "a", "http": {"url": await rig.serve(app) + "/"}, "retry": {"attempts": 1}}
    save(tmp_path / "app.yaml", a_workflow(step, backends=["large"]), a_backend("large", url=url))
    (tmp_path / "cases.jsonl").write_text('{"expected": "yes"}')
    options = Options(["cases.jsonl"], Workspace.read(["app.yaml"]), resume=tmp_path / "kept")
    assert [(await evaluate(options)).cases[0].score for _ in range(3)] == [0, 1, 1]
