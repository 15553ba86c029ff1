"""A release's commands and client code, on today's code."""

import json

import pytest

from e2e.compatibility.helpers import a_desk, lost, script, serving
from testbed.processes import run
from testbed.releases import WORKING_TREE
from tests.support.manual import follow_the_readme


def test_a_release_runs_its_own_code_whatever_the_python_path(old, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(WORKING_TREE.source / "operator"))
    found = run(*old.command("python"), "-c", "import shunter; print(shunter.__file__)").stdout
    assert found.startswith(str(old.programs.parent))


def test_the_comparison_notices_what_is_dropped_or_altered_and_allows_additions():
    before = {"kept": 1, "gone": None, "rows": [{"a": 1}], "list": [1]}
    now = {"kept": 1, "added": 2, "rows": [{"a": 2}], "list": []}
    assert lost(before, now) == [".gone is gone", ".rows[0].a was 1 and is 2", ".list was [1] and is []"]


def test_every_command_and_flag_remains(old):
    before, now = (script(release, "commands.py") for release in (old, WORKING_TREE))
    assert "--limit" in before["commands"]["runs"]["commands"]["list"]["parameters"]
    for tree in (before, now):  # the sidecar's default image carries the version
        del tree["commands"]["inject"]["parameters"]["--image"]["default"]
    assert lost(before, now) == []


async def test_the_commands_in_its_readme_work(old, tmp_path):
    output = await follow_the_readme(old.source, tmp_path)
    assert list(json.loads(output.splitlines()[-1])["outputs"]) == ["title"]


def test_every_public_python_name_remains_and_takes_the_same_arguments(old):
    before, now = (script(release, "names.py") for release in (old, WORKING_TREE))
    assert "outputs" in before["shunter.client"]["Client"]["run"]["parameters"]
    assert lost(before, now) == []


@pytest.fixture(scope="module")
def seen_before(old, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("before")
    with serving(old, folder, "-f", a_desk(model, folder)) as router:
        return script(old, "application.py", router.url)


@pytest.mark.parametrize("client", ["old", "new"])
def test_an_application_sees_the_same_from_the_new_router(old, model, seen_before, client, tmp_path):
    with serving(WORKING_TREE, tmp_path, "-f", a_desk(model, tmp_path)) as router:
        seen = script(old if client == "old" else WORKING_TREE, "application.py", router.url)
    assert seen_before.keys() == {"run", "support", "absent", "async", "graph"}
    assert lost(seen_before, seen) == []
