"""Load on real pods: read through Prometheus or directly, answered by tiers, and then by replicas."""

import json
import time
from pathlib import Path

import pytest

from e2e.cluster.callers import calling
from e2e.cluster.fleet import (
    CALL_SECONDS,
    POD_PORT,
    SLOTS,
    a_large_server,
    a_model_server,
    a_one_step_workflow,
    a_served_backend,
)
from e2e.cluster.resources import Object
from e2e.cluster.runs import where_steps_ran
from e2e.cluster.scraping import prometheus_for
from e2e.cluster.tenant import App, Tenant
from testbed.kube import SYSTEM_NAMESPACE
from testbed.processes import run, wait_until
from tests.support.cli import SHUNTER

TRICKLE = 0.5  # requests a second
BURST = 1.75 * SLOTS / CALL_SECONDS  # more than one replica can serve, and a little over half of three
WINDOW_SECONDS = 8

# Leaves calls open on a pod, where a fault holds them until it is cleared.
_OCCUPY = """
import http.client, json, sys, time
address, count = sys.argv[1], int(sys.argv[2])
def post(path, body):
    server = http.client.HTTPConnection(address)
    server.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    return server
post("/simulator/faults", {"kind": "hang", "count": count}).getresponse()
body = {"model": "large", "messages": [{"role": "user", "content": "hi"}]}
calls = [post("/v1/chat/completions", body) for _ in range(count)]
time.sleep(300)
"""


def start(tenant: Tenant, large: list[Object], **large_spec: object) -> App:
    """An application whose workflow `answer` prefers those servers, and falls back on a fast one."""
    tenant.apply(*large, *a_model_server("small", tenant.image, 1))
    tenant.apply(
        a_served_backend("large", concurrencyPerReplica=SLOTS, **large_spec),
        a_served_backend("small", metrics={"source": "Direct"}),
        *a_one_step_workflow(),
    )
    wait_until(lambda: tenant.until_planned("answer").get("quality", 0) > 0.9, "a plan from both Profiles")
    app = tenant.start_app()
    tenant.kubectl("rollout", "status", "deployment", "--timeout=120s")
    until_load(tenant, "small", "Measured")
    app.until_serving("answer", tenant.until_planned("answer")["revision"])
    return app


def until_load(tenant: Tenant, backend: str, reason: str) -> None:
    path = '{.status.conditions[?(@.type=="LoadKnown")].reason}'
    tenant.kubectl("wait", f"--for=jsonpath={path}={reason}", f"modelbackend/{backend}", "--timeout=120s")


def replicas(tenant: Tenant) -> int:
    return tenant.get("deployment", "large")["spec"]["replicas"]


def ready_replicas(tenant: Tenant) -> int:
    return tenant.get("deployment", "large")["status"].get("readyReplicas", 0)


def scaling_events(tenant: Tenant) -> set[str]:
    events = tenant.get("events", "--field-selector=involvedObject.kind=ModelBackend")["items"]
    return {event["reason"] for event in events} & {"ScaledUp", "ScaledDown"}


def status_of(tenant: Tenant) -> Object:
    flags = (f"--kubeconfig={tenant.kube.kubeconfig}", f"--namespace={tenant.namespace}", "--format=json")
    return json.loads(run(SHUNTER, "status", *flags).stdout)


def is_preferred(reply: Object) -> bool:
    return (reply["tier"], where_steps_ran(reply)) == ("normal", {"reply": "large"})


def is_diverted(reply: Object) -> bool:
    return "large=" in reply["tier"] and where_steps_ran(reply) == {"reply": "small"}


@pytest.mark.timeout(900)
def test_a_burst_is_met_by_a_tier_then_by_replicas_and_losing_prometheus_shrinks_nothing(
    tenant: Tenant, prometheus_address: str, tmp_path: Path
) -> None:
    scaling = {"targetRef": {"name": "large"}, "maxReplicas": 3, "targetUtilization": 0.5}
    scaling |= {"scaleUpWindow": "3s", "scaleDownWindow": f"{WINDOW_SECONDS}s"}
    with prometheus_for(tenant, tmp_path, prometheus_address, "api", "shunter-metrics") as prometheus:
        app = start(tenant, a_large_server(tenant.image, 1, startup_seconds=6), scaling=scaling)
        until_load(tenant, "large", "Measured")
        assert tenant.get("modelbackend", "large")["status"]["load"]["source"] == "Prometheus"

        with calling(app, "answer", TRICKLE) as callers:
            callers.until(is_preferred, "a run on the preferred plan")

            callers.send(BURST)
            assert "large" in callers.until(is_diverted, "the burst to change the tier")["tierReason"]
            wait_until(lambda: ready_replicas(tenant) == 3, "the Deployment to grow")
            callers.until(is_preferred, "the tier to return while the burst goes on", in_a_row=8)
            serving = 'count(sum by (pod) (vllm:request_success_total{model_name="large"}) > 0) == 3'
            wait_until(lambda: prometheus.query(serving), "every replica to take calls")
            diverted = 'shunter_runs_total{pod="app",tier!="normal"}'
            wait_until(lambda: prometheus.query(diverted), "the router's count of diverted runs")

            prometheus.kill()
            until_load(tenant, "large", "MetricsUnavailable")
            grown = replicas(tenant)
            callers.send(TRICKLE)
            # Long enough for routers' averages to fall, and for a scaler that believed them to act.
            blind_until = time.monotonic() + 2.5 * WINDOW_SECONDS
            while time.monotonic() < blind_until:
                callers.until(is_preferred, "a run with no Prometheus")
                assert replicas(tenant) >= grown > 1
            assert "MetricsUnavailable" in {warning["reason"] for warning in status_of(tenant)["warnings"]}

            prometheus.start()
            wait_until(lambda: replicas(tenant) == 1, "the Deployment to shrink")
            callers.until(is_preferred, "a run on the replica that is left")

    assert callers.failures == []
    assert scaling_events(tenant) == {"ScaledUp", "ScaledDown"}


@pytest.mark.timeout(900)
def test_demand_wakes_a_model_at_zero_and_each_pod_behind_its_service_is_read(tenant: Tenant) -> None:
    scaling = {"targetRef": {"name": "large"}, "minReplicas": 0, "maxReplicas": 2}
    app = start(tenant, a_large_server(tenant.image, 0), scaling=scaling, metrics={"source": "Direct"})
    until_load(tenant, "large", "ScaledToZero")
    wait_until(
        lambda: status_of(tenant)["workflows"][0]["tier"] == "large=down", "the router to report its tier"
    )
    assert replicas(tenant) == 0

    with calling(app, "answer", 1) as callers:
        callers.until(is_preferred, "a run on the woken model")
    assert callers.failures == []
    assert (callers.runs[0]["tier"], where_steps_ran(callers.runs[0])) == ("large=down", {"reply": "small"})

    patch = json.dumps({"spec": {"scaling": {"minReplicas": 2}}})
    tenant.kubectl("patch", "modelbackend", "large", "--type=merge", f"--patch={patch}")
    wait_until(lambda: ready_replicas(tenant) == 2, "a second replica")
    # No reading of one pod, or of one pod times two, gives these sums.
    for pod, calls in zip(tenant.get("pods", "--selector=app=large")["items"], (1, SLOTS + 3), strict=True):
        occupy = ("python", "-c", _OCCUPY, f"{pod['status']['podIP']}:{POD_PORT}", str(calls))
        tenant.kubectl(
            "exec", app.name, "-c", "app", "--", "sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", *occupy
        )
    labels = f'{{backend="large",namespace="{tenant.namespace}"}}'
    expected = {
        f"shunter_backend_running_requests{labels} {SLOTS + 1}.0",
        f"shunter_backend_waiting_requests{labels} 3.0",
    }
    leader = tenant.kube.leading_controller()
    metrics = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/pods/{leader}:8080/proxy/metrics"
    wait_until(
        lambda: expected <= set(tenant.kubectl("get", "--raw", metrics).splitlines()),
        "the sum over both pods",
    )
