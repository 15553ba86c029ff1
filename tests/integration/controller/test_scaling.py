"""Scaling on the real API server, with the chart's rights. No pod runs, so tests set pods' status."""

import asyncio
import json

import pytest
from ruamel.yaml import YAML

from shunter.controller.status import condition
from shunter.controller.workloads import SCALABLE
from shunter.runtime.kube.kinds import DEPLOYMENTS, PODS, STATEFUL_SETS
from shunter.spec.formats.sync import SYNC_PATH
from shunter.spec.kinds.registry import BACKENDS, GRANTS
from testbed.kube import CHART, RELEASE, SYSTEM_NAMESPACE
from tests.support import groups
from tests.support.factories import NOWHERE, a_backend, a_fleet, a_workflow
from tests.support.processes import CONTROLLER_ACCOUNT, ControllerProcess
from tests.support.prometheus import capture, exporter, labelled, prometheus
from tests.support.teams import a_grant
from tests.support.waiting import eventually

__all__ = ["exporter", "prometheus"]

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
IDLE = capture(num_requests_running=0, num_requests_waiting=0)


def a_workload(name="large", replicas=1, kind="Deployment", scalable=True, gpus=None, **pod_metadata):
    container = {"name": "model", "image": "model"}
    if gpus:
        container["resources"] = {"limits": {"nvidia.com/gpu": gpus}}
    template = {"metadata": {"labels": {"app": name}, **pod_metadata}, "spec": {"containers": [container]}}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "annotations": {SCALABLE: str(scalable).lower()}},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    }


def scaled(name="large", url=NOWHERE, *, model=None, spec=None, **scaling):
    """A replica takes ten slots."""
    usual = {"targetRef": {"name": name}, "maxReplicas": 8, "targetUtilization": 0.5}
    windows = {"scaleUpWindow": "0s", "scaleDownWindow": "1s"}
    fields = {"url": url, "model": model or name, "concurrencyPerReplica": 20} | (spec or {})
    return a_backend(name, scaling=usual | windows | scaling, **fields)


class Yard:
    """A tenant, its controller, and a router of its that reports `demand` as diverted, while tests wait."""

    def __init__(self, tenant, controller):
        self.tenant, self.controller, self.demand, self._token = tenant, controller, {}, tenant.token()

    def sync(self):
        usage = {name: {"diverted": slots} for name, slots in self.demand.items()}
        return self.controller.ask(SYNC_PATH, {"router": "a", "usage": usage}, self._token).json.get("load")

    async def until(self, probe):
        async def reporting():
            self.sync()
            await asyncio.sleep(0.1)
            return await probe()

        return await eventually(reporting, 60)

    async def replicas(self, name="large", kind=DEPLOYMENTS):
        return (await self.tenant.get(name, kind))["spec"]["replicas"]

    async def until_replicas(self, count, name="large", kind=DEPLOYMENTS):
        async def probe():
            return await self.replicas(name, kind) == count

        await self.until(probe)

    async def until_condition(self, kind, reason, name="large"):
        async def probe():
            found = condition(await self.tenant.get(name, BACKENDS), kind)
            return found.get("reason") == reason and found

        return await self.until(probe)

    async def until_metric(self, gauge, value, name="large"):
        async def probe():
            labels = {"namespace": self.tenant.namespace, "backend": name}
            return self.controller.metric(f"shunter_backend_{gauge}", **labels) == value

        await self.until(probe)

    async def events(self, reason):
        return [event["message"] for event in await self.until(lambda: self.tenant.events(reason))]

    async def pods(self, count, status, name="large"):
        async def probe():
            listing = await self.tenant.kube.list(PODS, self.tenant.namespace, f"app={name}")
            return len(listing.items) == count and [pod["metadata"]["name"] for pod in listing.items]

        names = await self.until(probe)
        for pod in names:
            await self.tenant.kube.merge_patch(PODS, self.tenant.namespace, pod, {"status": status}, "status")
        return names

    def scale_writes(self):
        """Those that took effect. One that lost a race with the workload's own controller is made again."""
        writes = self.tenant.plane.writes_by(*CONTROLLER_ACCOUNT)
        targets = [write["objectRef"] for write in writes if write["responseStatus"]["code"] == 200]
        ours = [target for target in targets if target.get("namespace") == self.tenant.namespace]
        return [target["name"] for target in ours if target.get("subresource") == "scale"]


@pytest.fixture
def yard(tenant, start_controller):
    yield lambda *flags: Yard(tenant, start_controller(*flags))
    tenant.kubectl("delete", "modelbackends", "--all", "--wait=false")  # or they would lead others' fleets


async def test_a_router_s_demand_wakes_a_model_at_zero_and_idleness_puts_it_back(tenant, yard, exporter):
    exporter.text = IDLE
    target = {"kind": "StatefulSet", "name": "large"}
    tenant.apply(
        a_workload(replicas=0, kind="StatefulSet"), scaled(url=exporter.url, minReplicas=0, targetRef=target)
    )
    yard = yard()
    assert (await yard.until_condition("LoadKnown", "ScaledToZero"))["status"] == "True"
    yard.demand = {"large": 0.05, "not-mine": 50}
    assert {name: view["down"] for name, view in yard.sync()["backends"].items()} == {"large": True}
    await yard.until_replicas(1, kind=STATEFUL_SETS)
    await yard.pods(1, READY)
    await yard.until_metric("ready_replicas", 1)
    assert yard.sync()["backends"]["large"]["slots"] == 20
    yard.demand = {"large": 0}
    await yard.until_replicas(0, kind=STATEFUL_SETS)
    assert await yard.events("ScaledDown") == [
        "scaled StatefulSet large from 1 to 0: there was no demand for 1 s"
    ]
    touched = {(target["resource"], target.get("subresource")) for _, target in tenant.controller_writes()}
    assert touched == {("statefulsets", "scale"), ("modelbackends", "status"), ("events", None)}


async def test_the_fleet_s_plan_wakes_a_model_and_reaches_only_its_own_workflows(tenant, yard, exporter):
    exporter.text = IDLE
    _, *others = a_fleet()
    tenant.apply(a_workload(replicas=0, gpus=4), scaled(url=exporter.url, minReplicas=0), *others)
    tenant.apply(a_workflow(objective={"maxQualityLoss": 0.5}))
    yard, token = yard(), tenant.token()
    report = {"router": "a", "usage": {"large": {}}, "work": {"support": 8, "absent": 1e6}}
    yard.sync = lambda: yard.controller.ask(SYNC_PATH, report, token).json.get("load", {})

    async def is_closed():
        return yard.sync().get("allotments", {}).get("support", {}).get("closed") == ["large"]

    await yard.until(is_closed)
    assert list(yard.sync()["allotments"]) == ["support"]
    tenant.apply(a_workflow(objective={"maxQualityLoss": 0}))
    assert "the fleet's plan" in (await yard.events("ScaledUp"))[0]
    labels = {"namespace": tenant.namespace, "workflow": "support"}
    assert yard.controller.metric("shunter_predicted_quality_loss", **labels) == pytest.approx(0, abs=1e-6)


async def test_prometheus_drives_scaling_and_losing_the_series_shrinks_nothing(tenant, yard, prometheus):
    tenant.apply(a_workload(), a_workload("large-too"))
    yard = yard("--prometheus-url", prometheus.url)
    [ours], [theirs] = await yard.pods(1, READY), await yard.pods(1, READY, "large-too")

    def publish(text):
        busy = labelled(capture(num_requests_running=70), namespace=tenant.namespace, pod=theirs)
        prometheus.publish(labelled(text, namespace=tenant.namespace, pod=ours), busy)

    publish(capture(num_requests_running=25, num_requests_waiting=0))
    tenant.apply(scaled(model="smol-360M"))
    await yard.until_replicas(3)
    assert await yard.events("ScaledUp") == [
        "scaled Deployment large from 1 to 3: demand is 25.0 slots, and a replica takes 10 at 50% of 20"
    ]

    async def shows_the_load():
        status = (await tenant.until("Accepted", "large", BACKENDS))["status"]
        return status.get("load") == {"source": "Prometheus", "running": 25, "waiting": 0, "demand": 25}

    await eventually(shows_the_load)

    publish("")
    unknown = await yard.until_condition("LoadKnown", "MetricsUnavailable")  # slower than the window
    assert f'vllm:num_requests_running{{namespace="{tenant.namespace}"' in unknown["message"]
    assert condition(await tenant.get("large", BACKENDS), "Ready")["status"] == "True"
    assert await yard.replicas() == 3
    publish(IDLE)
    await yard.until_replicas(1)


async def test_an_hpa_or_a_gitops_tool_is_noticed_and_left_alone(tenant, yard):
    tenant.apply(a_workload(), scaled(), a_workload("watched"), scaled("watched"))
    tenant.kubectl("autoscale", "deployment", "watched", "--max=4")
    yard = yard()
    yard.demand = {"large": 30, "watched": 30}
    for _ in range(2):
        await yard.until_replicas(3)
        manifest = json.dumps(a_workload())
        tenant.kubectl(
            "apply", "--server-side", "--force-conflicts", "--field-manager=gitops", "-f-", input=manifest
        )
    fight = await yard.until_condition("ScalingActive", "ScalingConflict")
    assert '"gitops" keeps resetting' in fight["message"]
    hpa = await yard.until_condition("ScalingActive", "ScalingConflict", "watched")
    assert "HorizontalPodAutoscaler watched" in hpa["message"]
    assert yard.scale_writes() == ["large", "large"]

    tenant.kubectl("delete", "hpa", "watched")
    tenant.apply(scaled(maxReplicas=2))
    await yard.until_replicas(2)
    await yard.until_replicas(3, "watched")


async def test_only_a_workload_that_opted_in_is_written_and_by_one_backend(tenant, yard):
    tenant.apply(
        *(a_workload("advised"), scaled("advised", mode="Recommend")),
        *(a_workload("shy", scalable=False), scaled("shy"), scaled("lost")),
        *(a_workload("paused"), scaled("paused", spec={"suspend": True})),
        *(a_workload(), scaled(), scaled("second", targetRef={"name": "large"}, minReplicas=7)),
    )
    yard = yard()
    yard.demand = {"advised": 40, "shy": 40, "paused": 40, "large": 10, "second": 10}
    await yard.until_metric("recommended_replicas", 4, "advised")
    await yard.until_replicas(2)
    reasons = {"advised": "Recommending", "shy": "TargetNotScalable", "lost": "TargetNotFound"}
    for name, reason in (reasons | {"second": "ScalingConflict", "paused": "Suspended"}).items():
        await yard.until_condition("ScalingActive", reason, name)
    assert (await yard.events("Recommended"))[0].startswith("would scale Deployment advised from 1 to 4")
    assert yard.scale_writes() == ["large"]


async def test_the_budget_counts_terminating_pods_and_pending_ones_block_nothing(tenant, yard):
    lingering = a_workload(replicas=2, gpus=2, finalizers=["example.com/draining"])
    tenant.apply(lingering, a_workload("small", gpus=1))
    yard = yard("--gpu-budget", 5)
    pods = await yard.pods(2, UNSCHEDULABLE)
    await yard.pods(1, READY, "small")
    tenant.apply(scaled(scaleDownWindow="1h"), scaled("small"))
    yard.demand = {"large": 50, "small": 30}

    await yard.until_replicas(1)
    await yard.until_condition("ScalingLimited", "GpuBudget", "small")
    assert await yard.replicas("small") == 1
    assert yard.controller.metric("shunter_backend_gpus") == yard.controller.metric("shunter_gpu_budget") == 5
    for pod in pods:
        await tenant.kube.merge_patch(PODS, tenant.namespace, pod, {"metadata": {"finalizers": None}})
    await yard.until_replicas(3, "small")


async def test_an_unreadable_gpu_count_blocks_scale_up_with_a_condition(tenant, yard):
    tenant.apply(a_workload(), scaled(minReplicas=2))
    yard = yard("--gpu-budget", 100)
    assert "gpusPerReplica" in (await yard.until_condition("ScalingLimited", "GpuCountUnknown"))["message"]
    assert await yard.replicas() == 1
    tenant.apply(scaled(minReplicas=2, gpusPerReplica=1))
    await yard.until_replicas(2)


async def test_a_restart_under_steady_load_writes_nothing(tenant, yard, exporter):
    exporter.text = capture()
    tenant.apply(a_workload())
    yard = yard()
    await yard.pods(1, READY)
    tenant.apply(scaled(url=exporter.url))
    await yard.until_condition("LoadKnown", "Measured")
    yard.controller.kill()
    writes, polls = tenant.controller_writes(), len(exporter.requests)
    yard.controller.start()
    await eventually(lambda: len(exporter.requests) > polls + 4)
    assert tenant.controller_writes() == writes
    assert len(writes) == 1


@pytest.fixture
def sets(tenant):
    tenant.apply(groups.CRD)
    tenant.kubectl("wait", "--for=condition=Established", f"crd/{groups.CRD['metadata']['name']}")
    yield
    tenant.kubectl("delete", "crd", groups.CRD["metadata"]["name"])


def allow_sets(tenant):
    """Binds what the chart's role would then hold, in this namespace alone."""
    entry = json.dumps([{"apiGroup": groups.SETS.group, "resource": groups.SETS.plural}])
    flags = f"--set=watchNamespace={tenant.namespace}", f"--set-json=scaling.otherKinds={entry}"
    only = "--show-only=templates/controller-rbac.yaml", f"--namespace={SYSTEM_NAMESPACE}"
    rendered = YAML(typ="safe").load_all(tenant.plane.helm("template", RELEASE, CHART, *flags, *only).stdout)
    tenant.apply(*(one for one in rendered if one and one["metadata"].get("namespace") == tenant.namespace))


@pytest.mark.usefixtures("sets")
async def test_a_leader_worker_set_is_scaled_by_groups_once_the_chart_allows_it(tenant, yard):
    group = {"size": 2, "leaderTemplate": groups.a_template(1), "workerTemplate": groups.a_template(2)}
    lost = scaled("lost", targetRef=groups.TARGET | {"kind": "Nothing"})
    tenant.apply(groups.a_leader_worker_set(**group), scaled(targetRef=groups.TARGET), lost)
    yard = yard("--gpu-budget", 10)
    assert (
        "scaling.otherKinds" in (await yard.until_condition("ScalingActive", "TargetNotScalable"))["message"]
    )
    assert (
        "no such kind"
        in (await yard.until_condition("ScalingActive", "TargetNotScalable", "lost"))["message"]
    )

    allow_sets(tenant)
    for pod in (groups.a_group_pod(0, 0), groups.a_group_pod(0, 1)):
        await tenant.kube.create(PODS, tenant.namespace, pod)
        await tenant.kube.merge_patch(
            PODS, tenant.namespace, pod["metadata"]["name"], {"status": READY}, "status"
        )
    yard.demand = {"large": 80}
    await yard.until_replicas(3, kind=groups.SETS)  # a kind that cannot be read blocks nobody
    await yard.until_metric("gpus", 9)
    await yard.until_metric("ready_replicas", 1)


async def test_a_teams_share_of_gpus_outranks_its_min_replicas_and_its_own_count(tenant, tmp_path):
    plane, owner = tenant.plane, tenant.plane.create_namespace()
    await tenant.kube.create(GRANTS, owner, a_grant(to=[tenant.namespace], limits={"gpus": 4}))
    # This controller sees every namespace, and another test's backend of the same model would own the fleet.
    backend = scaled(model=tenant.namespace, minReplicas=6, maxReplicas=6, gpusPerReplica=0)
    tenant.apply(a_workload(replicas=6, gpus=2), backend)
    with ControllerProcess(plane, tmp_path, "--no-direct-metrics", "--fleet-owner", owner) as controller:
        yard = Yard(tenant, controller)
        await yard.until_replicas(2)
        await yard.until_condition("ScalingLimited", "GpuBudget")
