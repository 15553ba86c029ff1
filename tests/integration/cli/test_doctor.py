import copy

import pytest
from aiohttp import web

from shunter.cli.inspection.doctor.checks import About
from shunter.cli.inspection.doctor.cluster import check_cluster
from shunter.cli.inspection.doctor.files import check_files
from shunter.cli.inspection.doctor.installation import compare_crd
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.crd import crd
from shunter.spec.kinds.registry import BACKENDS
from testbed import REPOSITORY
from testbed.models import CONTEXT_TOKENS
from testbed.processes import free_port
from tests.support.cli import save, shunter
from tests.support.factories import a_backend, a_workflow
from tests.support.processes import start_controller  # noqa: F401 - a fixture
from tests.support.scripted import chat_reply
from tests.support.tenant import tenant  # noqa: F401 - a fixture

VLLM_MODELS = (REPOSITORY / "tests" / "captures" / "vllm" / "models.body").read_bytes()


async def findings(tmp_path, backend, calls=True):
    checks = await check_files([str(save(tmp_path / "fleet.yaml", backend))], None, calls=calls)
    assert all(check.remedy for check in checks if check.outcome != "ok")
    return {check.check: check for check in checks}


def outcomes(found):
    return {name: check.outcome for name, check in found.items()}


async def test_a_real_server_that_is_declared_rightly_passes(real_models, tmp_path):
    server = real_models.small
    backend = a_backend(
        url=server.base_url, model=server.model, engine="llamacpp", contextTokens=CONTEXT_TOKENS
    )
    checks = ("reach", "model", "context", "structuredOutput", "tools", "metrics")
    assert outcomes(await findings(tmp_path, backend)) == dict.fromkeys(checks, "ok")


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


async def test_the_command_exits_with_1_only_on_a_failure(rig, tmp_path):
    good = save(tmp_path / "good.yaml", a_backend(url=rig.urls["large"]))
    gone = save(tmp_path / "gone.yaml", a_backend(url=f"http://127.0.0.1:{free_port()}/v1"))
    assert (await shunter("doctor", "-f", good, "--no-calls")).code == rig.model_calls == 0
    result = await shunter("doctor", "-f", gone)
    assert (result.code, "connection refused" in result.out, "To mend it" in result.out) == (1, True, True)


def test_a_crd_of_another_release_is_told_from_ours():
    ours, about = crd(ModelBackend), About("", "")
    older, newer = copy.deepcopy(ours), copy.deepcopy(ours)

    def fields(one):
        return one["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]

    fields(newer)["novelty"] = fields(older).pop("suspend")
    found = [compare_crd(about, ModelBackend, one) for one in (ours, older, newer, None)]
    assert [check.outcome for check in found] == ["ok", "failed", "warning", "failed"]
    assert "would drop spec.suspend" in found[1].detail


async def test_in_a_cluster_it_finds_a_rival_a_missing_drain_a_dead_webhook_and_a_lost_backend(
    tenant,  # noqa: F811
    start_controller,  # noqa: F811
):
    tenant.kubectl("create", "deployment", "model", "--image=vllm/vllm-openai")
    tenant.kubectl("autoscale", "deployment", "model", "--max=3")
    scaling = {"targetRef": {"name": "model"}, "maxReplicas": 2}
    tenant.apply(a_backend(url="http://model/v1", scaling=scaling), a_workflow())

    async def doctor():
        checks = await check_cluster(tenant.plane.kubeconfig, tenant.namespace, calls=True)
        return {(check.subject.split()[0], check.check): check for check in checks}

    assert "controller is running" in (await doctor())["AgentWorkflow", "ready"].remedy
    start_controller("--no-direct-metrics")
    await tenant.until("BackendNotFound")
    await tenant.until("Accepted", "large", BACKENDS)
    found = await doctor()
    expected = {
        ("Installation", "CRD Profile"): "ok",
        ("Installation", "webhook"): "failed",  # no pod runs on this control plane
        ("AgentWorkflow", "ready"): "failed",
        ("ModelBackend", "autoscalers"): "failed",
        ("ModelBackend", "drain"): "warning",
        ("ModelBackend", "reach"): "failed",
    }
    assert expected.items() <= outcomes(found).items()
    assert "no endpoints available" in found["Installation", "webhook"].detail  # so no name was dialled
    assert "not found" in found["ModelBackend", "reach"].detail
    assert tenant.kubectl("get", "pods", "--selector=shunter.dev/inject", "-o=name") == ""


async def test_in_a_cluster_it_calls_no_host_that_is_not_allowed_and_no_path_that_climbs(
    rig,
    tenant,  # noqa: F811
    start_controller,  # noqa: F811
):
    urls = {
        "outside": f"{rig.tool_url}/v1",
        "up": "http://model/a/../v1",
        "coded": "http://model/a/%2E%2e/v1",
    }
    tenant.apply(*(a_backend(name, url=url) for name, url in urls.items()))
    start_controller("--no-direct-metrics", "--allow-host", "*.{namespace}.svc")
    await tenant.until("HostNotAllowed", "outside", BACKENDS)
    checks = await check_cluster(tenant.plane.kubeconfig, tenant.namespace, calls=True)
    details = {(check.subject.rpartition("/")[2], check.check): check.detail for check in checks}
    assert (details["outside", "ready"].startswith("HostNotAllowed"), rig.tool.calls) == (True, [])
    assert details["up", "reach"] == details["coded", "reach"] == 'its URL has ".." in its path'
