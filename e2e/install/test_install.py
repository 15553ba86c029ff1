"""Each documented way to get Shunter leads to a working demo. These need the package index and no cluster.

The wheel is built from the working tree; the git URL and the clone see only what is committed.
"""

import json
import sys
from pathlib import Path

import pytest

from e2e.install.environments import CLEAN_ENV, install, pip
from testbed import REPOSITORY
from testbed.processes import run
from tests.support.tutorial import shows

pytestmark = pytest.mark.timeout(900)


def assert_the_demo_spared_steps(output: str, *, simulated: bool) -> None:
    demo = json.loads(output)
    assert demo["simulated"] is simulated
    assert {run["status"] for run in demo["runs"]} == {"succeeded"}
    assert {step["status"] for run in demo["runs"] for step in run["steps"]} >= {"succeeded", "notDemanded"}


def test_the_wheel_and_then_a_git_url_run_the_demo_outside_the_checkout(tmp_path: Path) -> None:
    # With no flag, the wheel is built from the source archive, which checks that too.
    run(sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY, env=CLEAN_ENV)
    (wheel,) = tmp_path.glob("*.whl")
    programs = install(wheel, tmp_path)

    demo = run(programs / "kubectl-shunter", "demo", "-o", "json", env=CLEAN_ENV, cwd=tmp_path)
    assert_the_demo_spared_steps(demo.stdout, simulated=True)

    # The dependencies are the same, and take most of the time, so they stay.
    pip(programs, "uninstall", "--yes", "shunter")
    assert not (programs / "shunter").exists()
    pip(programs, "install", "--no-compile", f"git+{REPOSITORY.as_uri()}")
    demo = run(programs / "shunter", "demo", "-o", "json", env=CLEAN_ENV, cwd=tmp_path)
    assert_the_demo_spared_steps(demo.stdout, simulated=True)


def test_make_demo_sets_itself_up_in_a_new_clone(tmp_path: Path) -> None:
    run("git", "clone", REPOSITORY, tmp_path)

    demo = run("make", "demo", f"PYTHON={sys.executable}", env=CLEAN_ENV | {"COLUMNS": "120"}, cwd=tmp_path)

    assert "were not needed and did not run" in demo.stdout
    excerpt = (REPOSITORY / "README.md").read_text().split("```text\n")[1].split("```")[0]
    assert shows(f"...{excerpt}...", demo.stdout)
    assert run("git", "status", "--porcelain", cwd=tmp_path).stdout == ""


def test_the_demo_runs_on_real_models() -> None:
    demo = run(sys.executable, "-m", "testbed.demo", "-o", "json", cwd=REPOSITORY)

    assert_the_demo_spared_steps(demo.stdout, simulated=False)
