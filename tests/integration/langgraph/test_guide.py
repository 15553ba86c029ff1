"""Follows docs/adopting.md on real models, applying its diffs as they are printed."""

import asyncio
import re
import runpy
import shutil
import sys
from uuid import UUID

import pytest

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.workspace import Workspace
from shunter.router.sessions import _mode
from shunter.spec.formats.bundle import Endpoint
from tests.support.cli import EXAMPLES, shunter

GUIDE = (EXAMPLES.parent / "docs" / "adopting.md").read_text()
STAGES = dict(enumerate(re.split(r"^## \d\. ", GUIDE, flags=re.M)))


class Desk:
    def __init__(self, folder, rig, models):
        self.folder, self.rig = folder, rig
        self.addresses = {"8700": rig.url, "8361": models.large.url, "8135": models.small.url}
        shutil.copytree(EXAMPLES / "langgraph", folder)
        (folder / "fleet.yaml").write_text(self.local((EXAMPLES / "triage" / "fleet.yaml").read_text()))
        (folder / "app.py").write_text(self.local((folder / "app.py").read_text()))

    def local(self, text):
        return re.sub(r"http://127.0.0.1:(\d+)", lambda found: self.addresses[found[1]], text)

    def apply(self, stage):
        diffs = re.findall(r"```diff\n--- (\S+)\n(.*?)```", self.local(STAGES[stage]), flags=re.S)
        assert diffs
        for name, diff in diffs:
            lines, text = diff.splitlines(keepends=True), (self.folder / name).read_text()
            old, new = ("".join(line[1:] for line in lines if line[0] in marks) for marks in (" -", " +"))
            assert text.count(old) == 1
            (self.folder / name).write_text(text.replace(old, new))
        workspace = Workspace.read([str(self.folder)])
        self.rig.catalog.declare({b.name: Endpoint.of(b.spec) for b in workspace.manifests.backends})
        for compiled in workspace.compile(workspace.manifests.workflows):
            self.rig.catalog.put(LoadedWorkflow(compiled.release))

    async def ask(self, run=None):
        graph = runpy.run_path(str(self.folder / "app.py"))["graph"]
        question = {"messages": [("user", "Where is parcel A1?")]}
        state = await asyncio.to_thread(graph.invoke, question, {"run_id": run})
        assert [message.type for message in state["messages"]][-2:] == ["tool", "ai"]
        return state

    async def steps(self, run):
        reply = await self.rig.request("GET", f"/v1/runs/{run}")
        return {s["name"]: (s.get("backend"), s.get("wouldUse")) for s in reply.body["steps"]}

    def run_id(self, mode, after):
        ids = (UUID(int=n) for n in range(after, after + 100))
        return next(run for run in ids if _mode(self.rig.catalog.find("desk"), str(run)) == mode)


@pytest.mark.timeout(600)
async def test_the_example_goes_through_every_stage_with_its_nodes_untouched(
    rig, real_models, tmp_path, monkeypatch
):
    desk = Desk(tmp_path / "desk", rig, real_models)
    monkeypatch.syspath_prepend(desk.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(desk.folder)

    for stage in (1, 2):
        desk.apply(stage)
        await desk.ask()
        assert re.search(rf'mode="passthrough",status="succeeded".* {3 * stage}\.0', await rig.metrics())

    (command,) = re.findall(r"^shunter (import .*) > workflow.yaml", STAGES[3], flags=re.M)
    (desk.folder / "workflow.yaml").write_text((await shunter(*command.split())).out)
    desk.apply(3)
    await desk.ask(run := desk.run_id("shadow", 1))
    assert await desk.steps(run) == {"triage": ("large", "small"), "answer": ("large", "large")}

    desk.apply(4)
    await desk.ask(run := desk.run_id("planned", 200))
    assert await desk.steps(run) == {"triage": ("small", None), "answer": ("large", None)}

    desk.apply(5)
    assert (await desk.ask())["topic"] in ("delivery", "payment")
    assert (desk.folder / "desk.py").read_bytes() == (EXAMPLES / "langgraph" / "desk.py").read_bytes()
