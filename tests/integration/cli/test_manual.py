"""The commands that the manual prints, run as they are printed."""

import json
import re
import shlex
import shutil

from shunter.cli.demo.agent import Agent, large_model, small_model
from shunter.models.http import new_session
from tests.support.cli import EXAMPLES, save, serving, shunter
from tests.support.factories import a_backend
from tests.support.manual import ROOT, follow_the_readme, shell_of
from tests.support.waiting import eventually


async def test_the_dry_runs_in_the_index_work(monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    commands = re.findall(r"^shunter (.*--dry-run)$", (EXAMPLES / "README.md").read_text(), re.M)
    assert len(commands) == 2
    for command in commands:
        assert "willRun" in (await shunter(*shlex.split(command))).out


README = (ROOT / "README.md").read_text()


async def test_the_readmes_workflow_is_valid():
    workflow = re.search(r"```yaml\n(.*?)```", README, re.S)[1]
    result = await shunter("validate", "-f", "-", "-f", EXAMPLES / "support" / "fleet.yaml", stdin=workflow)
    assert (result.code, result.err) == (0, "")


async def test_the_readmes_commands_with_no_cluster_work_as_printed_but_for_their_ports(tmp_path):
    output = await follow_the_readme(ROOT, tmp_path)
    assert list(json.loads(output.splitlines()[-1])["outputs"]) == ["title"]


async def test_the_readmes_commands_for_an_agent_move_its_calls_to_the_cheaper_model(
    rig, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    lines = shell_of(README.split("## On your own agent")[1].split("\n## ")[0]).splitlines()
    _, serve, optimize, copy, status = (shlex.split(line, comments=True) for line in lines)
    rig.large.responder, rig.small.responder = large_model, small_model
    (tmp_path / "manifests").mkdir()
    fleet = [a_backend(name, price, url=rig.urls[name]) for name, price in (("large", 10), ("small", 1))]
    save(tmp_path / "manifests" / "fleet.yaml", *fleet)
    async with serving(*serve[2:-1]) as (_, url), new_session() as session:
        for number in range(100):
            await Agent(session, f"{url}/v1").handle(number)
        result = await shunter(*optimize[1:], "--server", url)
        assert "Moving 2 of 3 steps" in result.out
        assert "shunter serve -f manifests -f proposal\n" in result.out
        for file in tmp_path.glob(copy[1]):
            shutil.copy(file, copy[2])

        async def shows_the_canary():
            return "canary" in (await shunter(*status[1:-1], url)).out

        await eventually(shows_the_canary)
