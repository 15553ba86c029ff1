"""A release's manifests, on today's code."""

import pytest

from e2e.compatibility.helpers import lost, shunter
from testbed.processes import run
from testbed.releases import WORKING_TREE

FLEET = "examples/support/fleet.yaml"
# Patterns for the files that are read together.
SETS = {
    "minimal": ["examples/minimal.yaml"],
    "support": ["examples/support/*.yaml"],
    "release": ["examples/release/*.yaml", FLEET],
    "research": ["examples/research/*.yaml", FLEET],
    "triage": ["examples/triage/*.yaml"],
    "starter": ["examples/starter/*.yaml", "examples/starter/workflows/*.yaml"],
    "stored": ["tests/contracts/resources-format-1.yaml"],
}


def files(old, name):
    return [path for pattern in SETS[name] for path in sorted(old.source.glob(pattern))]


def flags(paths):
    return [f"--filename={path}" for path in paths]


def test_every_example_with_a_workflow_is_in_a_set(old):
    examples = (old.source / "examples").rglob("*.yaml")
    workflows = {path for path in examples if "\nkind: AgentWorkflow" in path.read_text()}
    assert workflows - {path for name in SETS for path in files(old, name)} == set()


@pytest.mark.parametrize("name", SETS)
def test_they_are_valid(old, name):
    result = run(*WORKING_TREE.command(), "validate", *flags(files(old, name)), check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", SETS)
def test_they_get_the_same_plans_and_revisions(old, name):
    before, now = (shunter(release, "plan", *flags(files(old, name))) for release in (old, WORKING_TREE))
    assert {"revision", "plans"} <= before["workflows"][0].keys()
    assert lost(before, now) == []
