from shunter.cli.inspection.doctor.cluster import check_cluster
from shunter.spec.kinds.registry import BACKENDS
from testbed.models import CONTEXT_TOKENS
from testbed.processes import free_port
from tests.support.cli import save, shunter
from tests.support.factories import a_backend, a_workflow
from tests.support.findings import findings, outcomes


async def test_a_real_server_that_is_declared_rightly_passes(real_models, tmp_path):
    server = real_models.small
    backend = a_backend(
        url=server.base_url, model=server.model, engine="llamacpp", contextTokens=CONTEXT_TOKENS
    )
    checks = ("reach", "model", "context", "structuredOutput", "tools", "metrics")
    assert outcomes(await findings(tmp_path, backend)) == dict.fromkeys(checks, "ok")


async def test_the_command_exits_with_1_only_on_a_failure(rig, tmp_path):
    good = save(tmp_path / "good.yaml", a_backend(url=rig.urls["large"]))
    gone = save(tmp_path / "gone.yaml", a_backend(url=f"http://127.0.0.1:{free_port()}/v1"))
    assert (await shunter("doctor", "-f", good, "--no-calls")).code == rig.model_calls == 0
    result = await shunter("doctor", "-f", gone)
    assert (result.code, "connection refused" in result.out, "To mend it" in result.out) == (1, True, True)


async def test_in_a_cluster_it_finds_a_rival_a_missing_drain_a_dead_webhook_and_a_lost_backend(
    tenant,
    start_controller,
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
    tenant,
    start_controller,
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
