"""What `shunter doctor` finds, on servers in this process."""

import copy
import json

import pytest
from aiohttp import web

from shunter.cli.inspection.doctor.checks import About
from shunter.cli.inspection.doctor.cluster import _line_to
from shunter.cli.inspection.doctor.installation import compare_crd
from shunter.cli.inspection.doctor.servers import check_server
from shunter.runtime.kube.client import connect
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.crd import crd
from shunter.spec.kinds.parse import parse_resource
from testbed import REPOSITORY
from tests.support.factories import a_backend, a_workflow, llm, tool
from tests.support.findings import findings, outcomes
from tests.support.scripted import chat_reply

VLLM_MODELS = (REPOSITORY / "tests" / "captures" / "vllm" / "models.body").read_bytes()
KEY = {"name": "keys", "key": "api"}
EXTRAS = {"headers": {"X-Team": "a"}, "query": {"v": "1"}, "extraBody": {"top_k": 5}}
SEVEN = '{"track": "seven"}'
STATUS = {"kind": "Status", "apiVersion": "v1", "message": "no"}


async def test_each_thing_that_a_server_lacks_is_found_with_its_cure(rig, tmp_path):
    short = web.json_response({"data": [{"id": "large", "max_model_len": 4096}]})
    no_tools = web.json_response({"error": {"message": '"auto" tool choice is off'}}, status=400)
    rig.tool.script += [short, chat_reply("Hello!"), no_tools]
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


def listing():
    return web.json_response({"data": [{"id": "large"}]})


def posts(rig):
    return [call for call in rig.tool.calls if call.method == "POST"]


async def test_its_test_calls_are_what_steps_send(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("SHUNTER_SECRET_KEYS_API", "hunter2hunter2")
    backend = a_backend(url=f"{rig.tool_url}/v1", apiKeySecretRef=KEY, **EXTRAS)
    backend["spec"]["secretHeaders"] = [{"name": "X-Key", "secretKeyRef": KEY}]
    rig.tool.script += [listing(), chat_reply(SEVEN), chat_reply("Hi")]
    await findings(tmp_path, backend)

    schema = json.loads(posts(rig)[0].body)["response_format"]["json_schema"]["schema"]
    declared = tool("t", rig.tool_url, description="Picks a track.", parameters=schema)
    for workflow in (
        a_workflow(llm("t", "Say hello.", using={"maxTokens": 64}, outputSchema=schema), backends=["large"]),
        a_workflow(
            llm("t", "Say hello.", using={"maxTokens": 1, "tools": ["t"]}),
            tools=[declared],
            backends=["large"],
        ),
    ):
        rig.apply(workflow, backend)
        rig.tool.script.append(chat_reply(SEVEN))
        await rig.run()
    sent = [(call.target, call.headers | {"Connection": ""}, json.loads(call.body)) for call in posts(rig)]
    assert sent[:2] == sent[2:]
    assert (sent[0][0], sent[0][1]["X-Key"]) == ("/v1/chat/completions?v=1", "hunter2hunter2")


async def test_a_server_that_reasons_and_refuses_max_tokens_passes(rig, tmp_path):
    refusal = web.json_response(
        {"error": {"message": "use max_completion_tokens, not max_tokens"}}, status=400
    )
    rig.tool.script += [listing(), refusal, chat_reply(f"<think>Hm.</think>{SEVEN}"), chat_reply("Hi")]
    found = await findings(tmp_path, a_backend(url=f"{rig.tool_url}/v1"))
    assert (found["structuredOutput"].outcome, found["tools"].outcome) == ("ok", "ok")


async def test_a_secret_that_is_not_at_hand_is_no_failure(rig, tmp_path):
    backend = a_backend(url=rig.tool_url, secretHeaders=[{"name": "X-Key", "secretKeyRef": KEY}])
    assert (outcomes(await findings(tmp_path, backend)), rig.tool.calls) == ({"reach": "unknown"}, [])


async def through_the_proxy(rig, tmp_path, **spec):
    """`rig.tool` stands in for the API server."""
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": rig.tool_url}}],
        "users": [{"name": "u", "user": {"token": "mine"}}],
    }
    (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
    backend = parse_resource(ModelBackend, a_backend(url="http://model/v1", **spec))
    async with connect(path) as kube, _line_to(kube, None, backend) as line:
        return {check.check: check async for check in check_server(backend, "", line, calls=True)}


async def test_a_services_calls_keep_their_settings_but_none_can_speak_to_the_api_server(rig, tmp_path):
    rig.tool.script += [listing(), chat_reply(SEVEN), chat_reply("Hi")]
    headers = {"X-Team": "a", "Impersonate-User": "other", "Authorization": "Bearer theirs"}
    found = await through_the_proxy(rig, tmp_path, **EXTRAS | {"headers": headers})
    call = posts(rig)[0]
    assert found["structuredOutput"].outcome == "ok"
    assert call.target == "/api/v1/namespaces/default/services/http:model:80/proxy/v1/chat/completions?v=1"
    assert [call.headers.get(name) for name in headers] == ["a", None, "Bearer mine"]
    assert {"stream": True, "top_k": 5}.items() <= json.loads(call.body).items()


@pytest.mark.parametrize(
    ("status", "body", "spec", "outcome"),
    [
        (401, {}, {"apiKeySecretRef": KEY}, "unknown"),
        (400, {}, {"secretHeaders": [{"name": "X-Key", "secretKeyRef": KEY}]}, "unknown"),
        (401, {}, {}, "failed"),
        (403, STATUS, {}, "unknown"),
        (503, STATUS, {"apiKeySecretRef": KEY}, "failed"),
    ],
)
async def test_a_lack_of_secrets_or_rights_in_a_cluster_is_no_failure(
    rig, tmp_path, status, body, spec, outcome
):
    rig.tool.script.append(web.json_response(body, status=status))
    assert outcomes(await through_the_proxy(rig, tmp_path, **spec)) == {"reach": outcome}


async def test_a_server_that_wants_its_key_only_for_calls_is_unknown_in_a_cluster(rig, tmp_path):
    rig.tool.script += [listing(), web.Response(status=401), web.Response(status=401)]
    found = await through_the_proxy(rig, tmp_path, apiKeySecretRef=KEY)
    assert (found["structuredOutput"].outcome, found["tools"].outcome) == ("unknown", "unknown")


def test_a_crd_of_another_release_is_told_from_ours():
    ours, about = crd(ModelBackend), About("", "")
    older, newer = copy.deepcopy(ours), copy.deepcopy(ours)

    def fields(one):
        return one["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]

    fields(newer)["novelty"] = fields(older).pop("suspend")
    found = [compare_crd(about, ModelBackend, one) for one in (ours, older, newer, None)]
    assert [check.outcome for check in found] == ["ok", "failed", "warning", "failed"]
    assert "would drop spec.suspend" in found[1].detail
