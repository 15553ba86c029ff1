"""What `shunter doctor` finds, on servers in this process."""

import copy

import pytest
from aiohttp import web

from shunter.cli.inspection.doctor.checks import About
from shunter.cli.inspection.doctor.installation import compare_crd
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.crd import crd
from testbed import REPOSITORY
from tests.support.factories import a_backend
from tests.support.findings import findings, outcomes
from tests.support.scripted import chat_reply

VLLM_MODELS = (REPOSITORY / "tests" / "captures" / "vllm" / "models.body").read_bytes()


async def test_each_thing_that_a_server_lacks_is_found_with_its_cure(rig, tmp_path):
    listing = web.json_response({"data": [{"id": "large", "max_model_len": 4096}]})
    no_tools = web.json_response({"error": {"message": '"auto" tool choice is off'}}, status=400)
    rig.tool.script += [listing, chat_reply("Hello!"), no_tools]
    found = await findings(tmp_path, a_backend(url=f"{rig.tool_url}/v1", contextTokens=32768))
    assert outcomes(found) == {
        "reach": "ok",
        "model": "ok",
        "context": "failed",
        "structuredOutput": "failed",
        "tools": "failed",
        "metrics": "warning",
    }
    assert found["context"].remedy == "set spec.contextTokens: 4096"
    assert "--enable-auto-tool-choice" in found["tools"].remedy


@pytest.mark.parametrize(
    ("reply", "path", "check", "words"),
    [
        ({"body": VLLM_MODELS}, "/v1", "model", "--served-model-name"),
        ({"status": 404}, "", "reach", "ends in /v1"),
        ({"status": 401}, "/v1", "reach", "apiKeySecretRef"),
        ({"text": "<html>"}, "/v1", "reach", "OpenAI-compatible"),
    ],
)
async def test_a_wrong_name_path_or_key_fails_before_any_model_call(rig, tmp_path, reply, path, check, words):
    rig.tool.script.append(web.Response(**reply))
    found = await findings(tmp_path, a_backend(url=rig.tool_url + path))
    assert (found[check].outcome, words in found[check].remedy) == ("failed", True)
    assert {call.method for call in rig.tool.calls} == {"GET"}


async def test_a_key_that_a_server_echoes_is_not_shown(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("SHUNTER_SECRET_KEYS_API", "hunter2hunter2")
    rig.tool.script.append(web.Response(status=401, text="hunter2hunter2 is wrong"))
    backend = a_backend(url=rig.tool_url, apiKeySecretRef={"name": "keys", "key": "api"})
    assert "401: [redacted] is wrong" in (await findings(tmp_path, backend))["reach"].detail


def test_a_crd_of_another_release_is_told_from_ours():
    ours, about = crd(ModelBackend), About("", "")
    older, newer = copy.deepcopy(ours), copy.deepcopy(ours)

    def fields(one):
        return one["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]

    fields(newer)["novelty"] = fields(older).pop("suspend")
    found = [compare_crd(about, ModelBackend, one) for one in (ours, older, newer, None)]
    assert [check.outcome for check in found] == ["ok", "failed", "warning", "failed"]
    assert "would drop spec.suspend" in found[1].detail
