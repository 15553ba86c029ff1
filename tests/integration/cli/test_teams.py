"""The offline commands, run by a team on its own and the owner's files."""

import json

import pytest

from tests.support.cli import save, shunter
from tests.support.factories import llm
from tests.support.teams import a_grant, a_teams_workflow, owners, placed


@pytest.fixture
def files(rig, tmp_path):
    workflow = a_teams_workflow(llm("reply", "{{ inputs.text }}"))
    fleet = owners(a_grant(), **rig.urls)
    fleet[0]["spec"]["revision"] = "2"
    return "-f", save(tmp_path / "all.yaml", *fleet, *placed("team", workflow)), "-n", "team"


async def test_profile_writes_the_teams_own_profiles_for_the_backends_revision(files, tmp_path):
    examples, out = tmp_path / "examples.jsonl", tmp_path / "profiles.yaml"
    examples.write_text(json.dumps({"inputs": {"text": "hi"}, "expected": {"reply": "hi"}}))
    flags = "--examples", examples, "--out", out, "--resume", tmp_path / "journal", "-o", "json"
    profile = (await shunter("profile", *files, *flags)).json["profiles"][0]
    assert profile["metadata"] == {"name": "support-models.large", "namespace": "team"}
    assert profile["spec"]["skills"][0]["model"] == "large@2"
    assert (await shunter("validate", "--strict", *files, "-f", out)).code == 0


async def test_simulate_takes_a_granted_backend_in_its_flags(files):
    result = await shunter("simulate", *files, "--replicas", "models/large=2", "--rate-scale", 0.1)
    assert "models/large" in result.out


async def test_doctor_checks_the_granted_backends(files):
    assert "ModelBackend models/small" in (await shunter("doctor", *files, "-o", "json")).out
