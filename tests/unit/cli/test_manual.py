"""The README and the manual, against the product. Some guides have tests of their own."""

import asyncio
import json
import os
import re
import shlex
import signal
from asyncio.subprocess import PIPE
from contextlib import suppress

import pytest
from typer.main import get_command

from shunter.cli.main import app
from shunter.cli.reference import reference_page
from shunter.spec.errors import Code
from shunter.spec.kinds.status import Reason
from testbed.processes import free_port
from tests.support.cli import EXAMPLES, SHUNTER, shunter

ROOT = EXAMPLES.parent
README = (ROOT / "README.md").read_text()
PAGES = {
    page: page.read_text()
    for page in [ROOT / "README.md", *EXAMPLES.rglob("*.md"), *(ROOT / "docs").rglob("*.md")]
}
MANUAL = "\n".join(PAGES.values())


def shell_of(text):
    return "\n".join(re.findall(r"```(?:sh)?\n(.*?)```", text, re.S))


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


def commands_in_the_manual():
    for page, text in PAGES.items():
        lines = shell_of(text).replace("\\\n", " ")
        for found in re.finditer(
            r"(?m)^(?:\.venv/bin/|make models RUN=')?shunter (.*?)'?(?: +[#>|&].*)?$", lines
        ):
            yield pytest.param(found[1], id=f"{page.name}: {found[1][:40]}")


@pytest.mark.parametrize("line", list(commands_in_the_manual()))
def test_a_command_in_the_manual_has_only_flags_that_exist(line):
    command, words = get_command(app), shlex.split(line if line.count("'") % 2 == 0 else line + "'")
    while hasattr(command, "commands") and words and words[0] in command.commands:
        command = command.commands[words.pop(0)]
    known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    assert command.name != "shunter"
    assert {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)} <= known


def test_every_make_target_and_benchmark_in_the_manual_exists():
    targets = set(re.findall(r"(?m)^([a-z0-9-]+):", (ROOT / "Makefile").read_text()))
    assert set(re.findall(r"(?m)(?:^|`|&& )make ([a-z0-9-]+)", MANUAL)) <= targets
    runnable = {path.parent.name for path in ROOT.glob("benchmarks/*/__main__.py")}
    runnable |= {path.stem for path in ROOT.glob("benchmarks/*.py") if '"__main__"' in path.read_text()}
    assert set(re.findall(r"-m benchmarks\.(\w+)", PAGES[ROOT / "docs" / "benchmarks.md"])) == runnable


def test_the_reference_of_commands_is_current():
    assert PAGES[ROOT / "docs" / "reference" / "cli.md"] == reference_page() + "\n", "run `make generate`"


def test_every_reason_error_code_and_metric_is_explained():
    assert [one for one in Reason if f"`{one}`" not in PAGES[ROOT / "docs" / "troubleshooting.md"]] == []
    assert [one for one in Code if f"`{one}`" not in MANUAL] == []
    source = "\n".join(path.read_text() for path in (ROOT / "operator").rglob("*.py"))
    metrics = set(re.findall(r'(?:Family|Counter|Gauge|Histogram|counter|gauge)\(\s*"(shunter_\w+)"', source))
    assert len(metrics) > 15
    assert [name for name in metrics if f"`{name}" not in MANUAL] == []


def test_every_link_in_the_docs_leads_somewhere():
    def exists(page, path, anchor):
        target = (page.parent / path).resolve() if path else page
        headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
        return target.exists() and anchor in (
            "",
            *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings),
        )

    links = [
        (page, *link)
        for page, text in PAGES.items()
        for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
    ]
    assert links
    assert [(page.name, *link) for page, *link in links if not exists(page, *link)] == []
