"""The fleet's plan on real pods, with load read through Prometheus."""

import json
from pathlib import Path

import pytest

from e2e.cluster.callers import calling
from e2e.cluster.fleet import SLOTS, a_large_server, a_model_server, a_one_step_workflow, a_served_backend
from e2e.cluster.runs import where_steps_ran
from e2e.cluster.scraping import prometheus_for
from e2e.cluster.tenant import Tenant
from e2e.cluster.test_bursts import is_preferred, replicas, until_load
from testbed.processes import wait_until


@pytest.mark.timeout(900)
def test_raising_max_quality_loss_frees_the_large_model_and_lowering_it_brings_it_back(
    tenant: Tenant, prometheus_address: str, tmp_path: Path
) -> None:
    def allow(loss: float) -> None:
        patch = json.dumps({"spec": {"objective": {"maxQualityLoss": loss}}})
        tenant.kubectl("patch", "agentworkflow", "answer", "--type=merge", f"--patch={patch}")

    def reasons() -> set[str]:
        events = tenant.get("events", "--field-selector=involvedObject.kind=ModelBackend")["items"]
        return {event["reason"] for event in events if "the fleet's plan" in event["message"]}

    scaling = {"targetRef": {"name": "large"}, "minReplicas": 0, "maxReplicas": 2, "gpusPerReplica": 4}
    scaling |= {"scaleUpWindow": "3s", "scaleDownWindow": "5s"}
    with prometheus_for(tenant, tmp_path, prometheus_address, "api", "shunter-metrics"):
        tenant.apply(*a_large_server(tenant.image, 1), *a_model_server("small", tenant.image, 1))
        *profiles, workflow = a_one_step_workflow()
        workflow["spec"]["objective"] = {"maxQualityLoss": 0}
        tenant.apply(a_served_backend("small", concurrencyPerReplica=32), *profiles, workflow)
        tenant.apply(
            a_served_backend("large", concurrencyPerReplica=SLOTS, scaling=scaling | {"minReplicas": 1})
        )
        wait_until(
            lambda: tenant.until_planned("answer").get("quality", 0) > 0.9, "a plan from both Profiles"
        )
        app = tenant.start_app()
        tenant.kubectl("rollout", "status", "deployment", "--timeout=120s")
        until_load(tenant, "large", "Measured")
        app.until_serving("answer", tenant.until_planned("answer")["revision"])

        with calling(app, "answer", 1) as callers:
            callers.until(is_preferred, "runs on the large model", in_a_row=3)
            tenant.apply(a_served_backend("large", concurrencyPerReplica=SLOTS, scaling=scaling))

            allow(0.1)  # the small model is 7 points worse
            wait_until(lambda: replicas(tenant) == 0, "the large model to be freed")
            callers.until(
                lambda run: (run["tier"], where_steps_ran(run)) == ("normal", {"reply": "small"}),
                "runs on the small model, in the normal tier",
                in_a_row=3,
            )

            allow(0)
            callers.until(is_preferred, "runs on the large model again", in_a_row=3)
            assert replicas(tenant) >= 1

    assert callers.failures == []
    assert reasons() == {"ScaledUp", "ScaledDown"}
