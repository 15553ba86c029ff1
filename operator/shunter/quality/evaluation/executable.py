"""The executable layer: a suite's own Python test of an answer, in a process with limits.

The limits stop accidents. They are no sandbox: the test runs as the user, with the user's files and network.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shunter.quality.evaluation.checks import Check, Mark
from shunter.runtime.text import well_formed
from shunter.spec import data

MAX_FILE_BYTES = 16 * 2**20

# The verdict is written only once the test has ended, so an answer that calls exit(0) does not pass.
_RUNNER = """
import json, math, resource, sys
job = json.loads(sys.stdin.buffer.read())
for limit, most in job.pop("limits").items():
    limit = getattr(resource, limit)
    hard = resource.getrlimit(limit)[1]
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    try:
        resource.setrlimit(limit, (most, most))
    except ValueError:  # macOS has no limit on address space
        pass
verdict, names = open("verdict", "w", encoding="utf-8"), job.pop("names")
try:
    exec(compile(job["code"], "<test>", "exec"), names)
    said = ""
except BaseException as error:
    names.clear()
    trace, line = error.__traceback__, 1
    while trace:
        line = trace.tb_lineno if trace.tb_frame.f_code.co_filename == "<test>" else line
        trace = trace.tb_next
    source = "".join(job["code"].split("\\n")[line - 1 : line]).strip()
    said = f"{type(error).__name__} on line {line}: {str(error) or source}"[:400]
verdict.write(json.dumps(said))
verdict.close()
"""


def execute(check: Check, names: Mapping[str, Any]) -> Mark:
    """The test passes if it ends without raising. `names` are its globals. It blocks."""
    limits = {
        "RLIMIT_AS": int(check.megabytes * 2**20),
        "RLIMIT_CPU": int(check.seconds) + 1,
        "RLIMIT_FSIZE": MAX_FILE_BYTES,
        "RLIMIT_CORE": 0,
    }
    job = data.dumps({"code": check.value, "names": names, "limits": limits})
    with tempfile.TemporaryDirectory(prefix="shunter-test-", ignore_cleanup_errors=True) as folder:
        with subprocess.Popen(
            [sys.executable, "-I", "-X", "utf8", "-c", _RUNNER],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env={"PATH": os.environ.get("PATH", os.defpath), "HOME": folder, "TMPDIR": folder},
            start_new_session=True,
        ) as process:
            try:
                process.communicate(job, timeout=check.seconds)
            except subprocess.TimeoutExpired:
                return Mark(0, f"its test passed the limit of {check.seconds:g} s")
            finally:
                with suppress(ProcessLookupError, PermissionError):  # and whatever it started
                    os.killpg(process.pid, signal.SIGKILL)
        try:
            said = json.loads(Path(folder, "verdict").read_bytes())
        except (OSError, ValueError):
            return Mark(0, f"its test ended early, with status {process.returncode}")
    return Mark(0, f"its test raised {well_formed(said)}") if said else Mark(1)
