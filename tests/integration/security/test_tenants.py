"""A tenant that knows another's names gets none of its Secrets or Deployments.

The tests of the controller cover plans, and those of the collector trajectories.
"""

import json

import pytest

from shunter.controller.status import condition
from shunter.runtime.kube.kinds import DEPLOYMENTS
from shunter.spec.kinds.registry import BACKENDS
from tests.support.factories import a_backend, a_workflow
from tests.support.processes import ControllerProcess
from tests.support.tenant import Tenant
from tests.support.waiting import eventually

SCALING = {"targetRef": {"name": "model"}, "minReplicas": 3, "maxReplicas": 3}


@pytest.mark.parametrize(
    "spec",
    [
        {"apiKeySecretRef": {"name": "keys", "key": "api", "namespace": "bank"}},
        {"apiKeySecretRef": {"name": "bank/keys", "key": "api"}},
        {"apiKeySecretRef": {"name": "..", "key": "token"}},
        {"apiKeySecretRef": {"name": "keys", "key": "../../token/token"}},
        {"scaling": SCALING | {"targetRef": {"name": "model", "namespace": "bank"}}},
        {"scaling": SCALING | {"targetRef": {"name": "../../bank/deployments/model"}}},
    ],
)
def test_no_reference_can_be_written_that_leaves_the_namespace(installed_chart, spec):
    def accepted(backend):
        flags = "--dry-run=server", "--filename=-"
        return (
            installed_chart.kubectl("create", *flags, input=json.dumps(backend), check=False).returncode == 0
        )

    assert not accepted(a_backend(**spec))
    assert accepted(a_backend(apiKeySecretRef={"name": "keys", "key": "api"}, scaling=SCALING))


async def test_naming_anothers_service_workload_or_backend_gives_no_hold_on_them(tenant, tmp_path):
    bank = Tenant(tenant.plane, tenant.kube, tenant.plane.create_namespace())
    bank.kubectl("create", "deployment", "model", "--image=model")
    bank.kubectl("annotate", "deployment", "model", "shunter.dev/scalable=true")
    bank.apply(a_backend("private", apiKeySecretRef={"name": "keys", "key": "api"}))
    theirs = f"http://model.{bank.namespace}.svc/v1"
    tenant.apply(a_backend(url=theirs, scaling=SCALING), a_workflow(backends=["private"]))

    async def scaling():
        return condition(await tenant.get("large", BACKENDS), "ScalingActive").get("reason")

    with ControllerProcess(tenant.plane, tmp_path, "--no-direct-metrics") as controller:
        assert await eventually(scaling) == "TargetNotFound"
        await tenant.until("BackendNotFound")
        assert "private" not in controller.ask("/v1/sync", {}, tenant.token()).text
    assert (await bank.get("model", DEPLOYMENTS))["spec"]["replicas"] == 1
