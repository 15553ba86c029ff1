"""Follows a page of docs/tutorials in one shell, as a reader would.

A `yaml` block whose first line is `# PATH` is saved there. An `sh` block is run, and must succeed unless its
output is shown. A `text` block is what the commands before it print, where `...` stands for anything, and
spacing is ignored.
"""

import glob
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase

import pytest

from testbed.processes import free_port
from tests.support.cli import SHUNTER
from tests.support.manual import ROOT

TUTORIALS = ROOT / "docs" / "tutorials"
PATIENCE_SECONDS = 120


def shows(shown, printed):
    def squeezed(text):
        return " ".join(re.sub("─+", " ", text).split())

    pieces = (glob.escape(piece.strip()) for piece in squeezed(shown).split("..."))
    return fnmatchcase(squeezed(printed), "*".join(pieces))


def steps_of(text):
    """Commands, each with what they are shown to print, or None."""
    steps = []
    for language, body in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
        if language == "text":
            assert steps[-1][1] is None
            steps[-1] = steps[-1][0], body
        elif language == "yaml":
            path = re.match(r"# (\S+)\n", body)[1]
            steps.append((f"cat > {path} <<'END'\n{body}END\n", None))
        else:
            assert language == "sh"
            steps.append((body, None))
    return steps


class Shell:
    def __init__(self, process, output):
        self._process, self._output = process, output

    def run(self, commands):
        """Gives what they print, and whether all of them succeeded."""
        self._process.stdin.write(
            f"failed=0; {{ {commands}\n}} </dev/null >{self._output} 2>&1; echo $failed\n"
        )
        self._process.stdin.flush()
        failed = self._process.stdout.readline()
        return self._output.read_text(), failed == "0\n"


@contextmanager
def a_shell(folder, env):
    """It starts in the repository's root, and takes its background jobs with it when it ends."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("KUBE", "SHUNTER_"))
    }
    env = (
        inherited | {"TMPDIR": str(folder), "COLUMNS": "120", "no_proxy": "*", "KUBECONFIG": os.devnull} | env
    )
    env["PATH"] = f"{SHUNTER.parent}{os.pathsep}{env['PATH']}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash"], cwd=ROOT, env=env, start_new_session=True, **pipes) as process:
        try:
            process.stdin.write("set -o pipefail; trap failed=1 ERR\n")
            yield Shell(process, folder / "output")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def follow(page, folder, *, replacing, repeating=(), standing_in=None, env=None):
    """Runs the page, with each key of `replacing` changed to its value.

    Commands are named by any part of their text. Those in `repeating` are run until they print what is shown,
    as the page tells its reader to. Those in `standing_in` are not run, and a function is called instead.
    """
    text, standing_in = (TUTORIALS / page).read_text(), standing_in or {}
    assert all(part in text for part in (*replacing, *repeating, *standing_in))
    text = re.sub("|".join(map(re.escape, replacing)), lambda found: str(replacing[found[0]]), text)
    with a_shell(folder, env or {}) as shell:
        for commands, shown in steps_of(text):
            if stand_in := next((one for part, one in standing_in.items() if part in commands), None):
                stand_in()
            else:
                _check(shell, commands, shown, repeat=any(part in commands for part in repeating))


def _check(shell, commands, shown, *, repeat):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        printed, succeeded = shell.run(commands)
        if succeeded if shown is None else shows(shown, printed):
            return
        if not repeat or time.monotonic() > deadline:
            pytest.fail(f"{commands}\nprinted:\n{printed}\nand the page shows:\n{shown}")
        time.sleep(0.2)


def free_ports(*ports):
    return {str(port): free_port() for port in ports}
