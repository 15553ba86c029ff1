"""The commands that the manual prints, run as they are printed."""

import asyncio
import json
import os
import re
import shlex
import signal
from asyncio.subprocess import PIPE
from contextlib import suppress

from testbed.processes import free_port
from tests.support.cli import EXAMPLES, SHUNTER, shunter
from tests.support.manual import ROOT, shell_of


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
    script = shell_of(README.split("## With no cluster")[1].split("\n## ")[0]).replace(
        ". .venv/bin/activate", ""
    )
    model, router = free_port(), free_port()
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples" / "support").symlink_to(EXAMPLES / "support")
    minimal = (EXAMPLES / "minimal.yaml").read_text().replace(":8000", f":{model}")
    (tmp_path / "examples" / "minimal.yaml").write_text(minimal)
    # A reader takes longer to type the next command than the simulator takes to start.
    started = f"curl -s --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:{model}/health"
    script = script.replace("simulator &", f"simulator --port {model} >&2 & {started};").replace(
        ":8700", f":{router}"
    )
    script = re.sub(r"(shunter serve .*) &", rf"\1 --port {router} >&2 &", script)
    env = os.environ | {"PATH": f"{SHUNTER.parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}
    with (tmp_path / "log").open("w") as log:
        shell = await asyncio.create_subprocess_exec(
            "bash", "-ec", script, cwd=tmp_path, env=env, stdout=PIPE, stderr=log, start_new_session=True
        )
    try:
        output = (await shell.communicate())[0].decode()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, (tmp_path / "log").read_text()
    assert list(json.loads(output.splitlines()[-1])["outputs"]) == ["title"]
