"""The commands that the manual prints, run as they are printed."""

import json
import re
import shlex

from tests.support.cli import EXAMPLES, shunter
from tests.support.manual import ROOT, follow_the_readme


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
