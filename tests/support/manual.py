"""The manual's pages, and the commands in them."""

import asyncio
import os
import re
import signal
from asyncio.subprocess import PIPE
from contextlib import suppress

from testbed.processes import free_port
from tests.support.cli import EXAMPLES, SHUNTER

ROOT = EXAMPLES.parent


def shell_of(text):
    return "\n".join(re.findall(r"```(?:sh)?\n(.*?)```", text, re.S))


async def follow_the_readme(root, folder):
    """Runs the commands under "With no cluster" on the working tree's code, and gives what they print."""
    script = shell_of(
        (root / "README.md").read_text().split("## With no cluster")[1].split("\n## ")[0]
    ).replace(". .venv/bin/activate", "")
    model, router = free_port(), free_port()
    (folder / "examples").mkdir()
    (folder / "examples" / "support").symlink_to(root / "examples" / "support")
    minimal = (root / "examples" / "minimal.yaml").read_text().replace(":8000", f":{model}")
    (folder / "examples" / "minimal.yaml").write_text(minimal)
    # A reader takes longer to type the next command than the simulator takes to start.
    started = f"curl -s --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:{model}/health"
    script = script.replace("simulator &", f"simulator --port {model} >&2 & {started};").replace(
        ":8700", f":{router}"
    )
    script = re.sub(r"(shunter serve .*) &", rf"\1 --port {router} >&2 &", script)
    env = os.environ | {"PATH": f"{SHUNTER.parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}
    with (folder / "log").open("w") as log:
        shell = await asyncio.create_subprocess_exec(
            "bash", "-ec", script, cwd=folder, env=env, stdout=PIPE, stderr=log, start_new_session=True
        )
    try:
        output = (await shell.communicate())[0].decode()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, (folder / "log").read_text()
    return output
