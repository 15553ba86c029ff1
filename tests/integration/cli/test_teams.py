"""The offline commands, run by a team on its own and the owner's files."""

import json

import pytest

from tests.support.cli import save, shunter
from tests.support.factories import a_backend, llm
from tests.support.promises import a_measured_fleet, a_promised_workflow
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


async def test_run_calls_the_granted_backend(files):
    run = (await shunter("run", "support", *files, "--input", "text=hi", "-o", "json")).json
    assert [(step["backend"], step["status"]) for step in run["steps"]] == [("models/large", "succeeded")]


async def test_eval_runs_every_step_on_a_granted_backend(rig, files, tmp_path):
    suite = tmp_path / "suite.jsonl"
    suite.write_text(json.dumps({"inputs": {"text": "hi"}, "expected": {"reply": "hi"}}))
    flags = "--suite", suite, "--resume", tmp_path / "journal", "--backend", "models/small"
    assert (await shunter("eval", *files, *flags)).code == 0
    assert (rig.large.received, rig.small.received) == (0, 1)


async def test_inject_gives_a_token_for_the_owners_gateway_and_none_of_its_secrets(tmp_path):
    keyed = a_backend(apiKeySecretRef={"name": "owners-key", "key": "key"})
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "app", "image": "app"}]}}
    pod["metadata"] = {"name": "app", "labels": {"shunter.dev/inject": "true"}}
    file = save(tmp_path / "all.yaml", *placed("models", keyed), pod, a_teams_workflow())
    injected = json.dumps((await shunter("inject", "-f", file, "-o", "json")).json["items"][1])
    assert "shunter-gateway/models" in injected
    assert "owners-key" not in injected


async def test_eval_puts_a_step_with_a_promise_on_one_backend_too(rig, tmp_path):
    suite = tmp_path / "suite.jsonl"
    suite.write_text(json.dumps({"inputs": {"message": "hi"}, "expected": {"reply": "hi"}}))
    file = save(tmp_path / "all.yaml", a_promised_workflow(), *a_measured_fleet(**rig.urls))
    flags = "--suite", suite, "--resume", tmp_path / "journal", "--backend", "small"
    assert (await shunter("eval", "-f", file, *flags)).code == 0
