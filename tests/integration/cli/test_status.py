"""`shunter status` as a user runs it, against the real API server and against routers."""

import json
import os

import pytest

from shunter.cli.inspection.cluster import read_cluster
from shunter.cli.inspection.router import read_router
from shunter.controller.status import condition
from shunter.simulation.mock.settings import Fault
from shunter.spec.formats.sync import SYNC_PATH
from shunter.spec.kinds.registry import BACKENDS
from testbed.processes import closed_address
from tests.support.cli import shunter
from tests.support.factories import a_backend, a_workflow, llm
from tests.support.processes import start_controller, start_router
from tests.support.tenant import a_cycle, tenant
from tests.support.waiting import eventually

__all__ = ["start_controller", "start_router", "tenant"]


def a_vllm_that_cannot_start():
    container = {"name": "model", "image": "vllm/vllm-openai"}
    pod = {"metadata": {"labels": {"app": "large"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": "large"}}, "template": pod}
    workload = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "large"}, "spec": spec}
    return workload, a_backend(scaling={"targetRef": {"name": "large"}, "maxReplicas": 1})


def reasons(seen):
    return {(warning["name"], warning["reason"]) for warning in seen["warnings"]}


async def test_a_cluster_and_its_sidecar_show_the_tier_and_what_needs_attention(
    tenant, start_controller, start_router
):
    tenant.apply(*a_vllm_that_cannot_start(), a_workflow(llm("a"), backends=["large"]), a_cycle("cycle"))
    controller, token = start_controller(), tenant.token()
    router = start_router(controller=controller, token=token)

    async def is_settled():
        invented = {"support": {"not a backend": 5, "large": 99}, "no-such-workflow": {"large": 1}}
        assert controller.ask(SYNC_PATH, {"tiers": invented}, token).status == 200
        tier = (await tenant.get()).get("status", {}).get("tier")
        return tier == "large=down" and condition(await tenant.get("large", BACKENDS), "ScalingActive")

    await eventually(is_settled, 90)
    await tenant.until("InvalidSpec", "cycle")
    flags = "--kubeconfig", tenant.plane.kubeconfig, "-n", tenant.namespace
    seen = (await shunter("status", *flags, "-o", "json")).json
    [backend] = seen["backends"]
    assert [backend[key] for key in ("source", "running", "replicas", "readyReplicas")] == [
        "Direct",
        None,
        1,
        0,
    ]
    assert {one["name"]: one["tier"] for one in seen["workflows"]} == {"cycle": None, "support": "large=down"}
    assert reasons(seen) == {
        *(("large", reason) for reason in ("NoReadyReplica", "TargetNotScalable", "NoDrain")),
        ("cycle", "InvalidSpec"),
    }

    assert tenant.kubectl("get", "modelbackend", "large").split()[-4:-1] == [
        "Accepted",
        "False",
        "NoReadyReplica",
    ]
    tenant.kubectl("wait", "--for=condition=Ready", "modelbackend/large")

    own = (await shunter("status", "--server", router.url, "-o", "json")).json
    assert own["workflows"] == [seen["workflows"][1] | {"namespace": None}]
    assert (own["backends"][0]["readyReplicas"], ("cycle", "NoPlan") in reasons(own)) == (0, True)


async def test_a_backend_that_is_down_and_runs_that_fail_need_attention(
    tenant, start_controller, start_router
):
    retry = {"attempts": 3, "backoff": "1ms"}
    tenant.apply(a_backend(engine="other"), a_workflow(llm("a", retry=retry), backends=["large"]))
    router = start_router(controller=start_controller(), token=tenant.token())

    async def noticed():
        router.run()
        seen = (await read_cluster(tenant.plane.kubeconfig, tenant.namespace)).model_dump()
        return reasons(seen) == {("large", "CallsFailing"), ("support", "RunsFailing")}

    await eventually(noticed)
    assert ("support", "RunsFailing") in reasons((await read_router(router.url)).model_dump())


async def test_it_follows_kubeconfig_and_the_first_current_context_as_kubectl_does(tenant, tmp_path):
    tenant.apply(a_backend())
    settings = json.loads(tenant.kubectl("config", "view", "--flatten", "--output=json"))
    context = {
        "name": "mine",
        "context": settings["contexts"][0]["context"] | {"namespace": tenant.namespace},
    }
    (tmp_path / "mine").write_text(json.dumps({"current-context": "mine", "contexts": [context]}))
    (tmp_path / "shared").write_text(json.dumps(settings))
    env = {"KUBECONFIG": os.pathsep.join(str(tmp_path / name) for name in ("missing", "mine", "shared"))}

    seen = (await shunter("status", "-o", "json", env=env)).json
    assert [(one["namespace"], one["name"]) for one in seen["backends"]] == [(tenant.namespace, "large")]
    assert reasons(seen) == {("large", "NotObserved")}
    assert (
        f"ModelBackend {tenant.namespace}/large: NotObserved" in (await shunter("status", "-A", env=env)).out
    )


async def test_a_router_names_the_backend_that_it_has_ejected(rig):
    rig.apply(a_workflow(llm("a", retry={"attempts": 3, "backoff": "1ms"})))
    rig.large.inject(Fault(kind="status", count=None))
    for _ in range(3):  # a run leaves a backend at its first fault
        await rig.run()
    assert ("large", "Ejected") in reasons((await read_router(rig.url)).model_dump())


async def test_the_pod_network_s_listener_does_not_show_status(rig):
    result = await shunter("status", "--server", await rig.serve(rig.router.probe_app()))
    assert (result.code, "answered 404" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--kubeconfig", "no-such-file"], 1, "no such file"),
        (["--kubeconfig", "no-such-file", "-n", ".."], 1, "not the name of a namespace"),
        (["--server", closed_address()], 1, "cannot reach"),
        (["--server", closed_address(), "-A"], 2, "cannot be given with"),
    ],
)
async def test_a_mistake_is_a_clear_error(flags, code, words):
    result = await shunter("status", *flags)
    assert (result.code, words in result.err) == (code, True)
