"""An owner and a team on a real API server, with a running controller."""

from uuid import uuid4

import pytest

from shunter.controller.status import condition
from shunter.runtime.kube.kinds import NAMESPACES
from shunter.spec.formats.bundle import FEATURES, read_release
from shunter.spec.kinds.registry import BACKENDS, GRANTS, WORKFLOWS
from tests.support.cli import shunter
from tests.support.factories import a_backend, a_fleet, a_profile, a_row, a_workflow, llm
from tests.support.processes import Process
from tests.support.simulator import CHAT
from tests.support.teams import a_grant, a_teams_workflow
from tests.support.tenant import Tenant, a_cycle, saying
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("controller")


@pytest.fixture
def owner(tenant):
    return Tenant(tenant.plane, tenant.kube, tenant.plane.create_namespace())


async def until_served(tenant, holds):
    async def probe():
        bundle = read_release(await tenant.bundle()).bundle
        return holds(bundle) and bundle

    return await eventually(probe)


async def patch(tenant, **spec):
    await tenant.kube.merge_patch(WORKFLOWS, tenant.namespace, "support", {"spec": spec})


def poll(controller, tenant, **request):
    return controller.ask("/v1/sync", {"features": sorted(FEATURES)} | request, tenant.token()).json


async def test_a_team_waits_for_its_grant_and_follows_the_owners_profiles(tenant, owner):
    owner.apply(*a_fleet())
    tenant.apply(a_teams_workflow(llm("reply"), owner=owner.namespace))
    await tenant.until("BackendNotFound")

    owner.apply(a_grant(to=[tenant.namespace]))
    await tenant.until("Planned")
    owner.apply(a_profile("small", a_row("write", 0.99)))
    await until_served(tenant, lambda bundle: bundle.main_plan.steps["reply"] == f"{owner.namespace}/small")
    status = (await owner.until("Accepted", "teams", GRANTS))["status"]
    assert (status["namespaces"], status["workflows"]) == ([tenant.namespace], 1)


async def test_a_relabelled_namespace_loses_its_grant_even_while_suspended(tenant, owner, controller):
    async def label(value):
        await tenant.kube.merge_patch(
            NAMESPACES, None, tenant.namespace, {"metadata": {"labels": {"of": value}}}
        )

    await label(owner.namespace)
    owner.apply(*a_fleet(), a_grant(to={"matchLabels": {"of": owner.namespace}}))
    revision = await tenant.publish(a_teams_workflow(owner=owner.namespace))
    await patch(tenant, suspend=True)
    await tenant.until("Suspended")

    await label(None)
    await tenant.until("BackendWithdrawn")
    assert len(read_release(await tenant.bundle()).bundle.withdrawn) == 2
    assert poll(controller, tenant)["usable"] == []
    assert poll(controller, tenant, features=[])["workflows"] == []  # an older router could not be told

    await label(owner.namespace)
    assert (await tenant.until("Suspended"))["status"]["plan"]["revision"] == revision


async def test_a_deleted_backend_leaves_the_plan_that_outlives_a_bad_edit(tenant):
    await tenant.publish(a_workflow(), *a_fleet())
    bad = a_cycle()
    tenant.apply(bad | {"spec": bad["spec"] | {"backends": []}})
    await tenant.until("InvalidSpec")
    tenant.kubectl("delete", "modelbackend", "large")
    await until_served(tenant, lambda bundle: bundle.withdrawn == ["large"])


async def test_a_teams_reports_count_on_the_owners_fleet_at_the_granted_priority(tenant, owner, controller):
    large, small = f"{owner.namespace}/large", f"{owner.namespace}/small"
    owner.apply(*a_fleet(), a_grant(backends=["large"], to=[tenant.namespace], limits={"maxPriority": 7}))
    own = {"url": f"{a_backend()['spec']['url']}/{owner.namespace}"}  # a fleet that no other test has
    await owner.kube.merge_patch(BACKENDS, owner.namespace, "large", {"spec": own})
    await tenant.publish(a_teams_workflow(backends=[large]), a_teams_workflow(backends=[large], name="other"))
    await owner.until("Accepted", "large", BACKENDS)
    use = {"inFlight": 1, "priorities": {"support": 1000, "other": 1000}, "maxPriority": 1000}
    seen = poll(controller, tenant, router="team", usage={large: use, small: use})
    assert list(seen["load"]["backends"]) == list(seen["backends"]) == [large]
    rivals = poll(controller, owner, router="owner", usage={"large": {}})["load"]["backends"]["large"]
    assert rivals["rivalPriority"] == 7

    flags = "--kubeconfig", tenant.plane.kubeconfig, "-n", tenant.namespace, "-o", "json"
    assert [backend["name"] for backend in (await shunter("status", *flags)).json["backends"]] == [large]


async def test_a_copy_is_refused_once_the_owner_asks_though_the_team_was_first(tenant, owner):
    unread = {"metrics": {"source": "None"}, "exclusive": True}
    copy = a_backend(url=f"http://large.{owner.namespace}.svc.cluster.local/v1", **unread)
    await tenant.publish(a_workflow(backends=["large"]), copy)
    body = await tenant.until("Accepted", "large", BACKENDS)
    assert condition(body, "Exclusive")["reason"] == "NotFleetOwner"

    owner.apply(a_backend(url="http://large:8000/v1", **unread))
    await tenant.until("UrlReserved", "large", BACKENDS)
    await tenant.until("UrlReserved")
    assert read_release(await tenant.bundle()).bundle.withdrawn == ["large"]


async def test_a_changed_model_is_reported_and_refused_if_the_workflow_asks(tenant, controller):
    workflow = a_workflow(llm("reply"), backends=["large"], objective={"minQuality": 0.8})
    await tenant.publish(workflow, a_backend(), a_profile("large", a_row("write", 0.9, model="large")))
    tenant.apply(a_backend(revision="2"))

    async def is_doubted():
        return condition(await tenant.get(), "FloorUnverified")

    await eventually(is_doubted)
    assert (
        controller.metric("shunter_quality_unverified", namespace=tenant.namespace, workflow="support") == 1
    )
    await patch(tenant, objective={"whenUnverified": "Refuse"})
    await tenant.until("QualityUnverified")


async def test_an_earlier_plan_is_listed_compared_and_pinned(tenant):
    first = await tenant.publish(saying("first"), *a_fleet())
    second = await tenant.publish(saying("second"))
    flags = "--kubeconfig", tenant.plane.kubeconfig, "-n", tenant.namespace
    shown = (await shunter("history", "support", *flags)).out
    assert shown.index(second) < shown.index(first)
    assert "Steps edited: `word`" in shown

    await patch(tenant, pinnedRevision=first)
    await tenant.until("Pinned")
    assert read_release(await tenant.bundle()).revision == first
    await patch(tenant, pinnedRevision="0" * 16)
    await tenant.until("RevisionNotFound")
    await patch(tenant, pinnedRevision=None)
    assert (await tenant.until("Planned"))["status"]["plan"]["revision"] == second


async def test_a_team_with_only_grants_is_optimised_and_rolled_back(
    rig, tenant, owner, controller, start_router, tmp_path, monkeypatch
):
    async def call(number=0):
        messages = [
            {"role": "system", "content": "Sort the ticket into billing or shipping."},
            {"role": "user", "content": f"ticket {number}"},
        ]
        options = {"json": {"model": large, "messages": messages}, "headers": {"Shunter-Run": uuid4().hex}}
        return (await rig.request("POST", router.url + CHAT, **options)).headers.get("Shunter-Backend")

    async def goes_to(backend):
        return await call() == backend

    monkeypatch.chdir(tmp_path)
    large, small = f"{owner.namespace}/large", f"{owner.namespace}/small"
    rig.large.responder = rig.small.responder = lambda request: "billing"
    owner.apply(*a_fleet(**rig.urls), a_grant(to=[tenant.namespace]))
    tenant.kubectl(
        "create",
        "rolebinding",
        "reads",
        "--clusterrole=shunter-view",
        f"--serviceaccount={tenant.namespace}:default",
    )
    rights = tenant.plane.kubeconfig_for("shunter-system", "shunter-collector")
    store = "--host=127.0.0.1", "--database", tmp_path / "runs.sqlite", "--kubeconfig", rights
    with Process(tmp_path / "collector.log", "collector", *store) as collector:
        recording = "--collector", collector.url, "--record", "content"
        router = start_router(*recording, controller=controller, token=tenant.token())
        await eventually(lambda: goes_to(large))
        for number in range(30):
            await call(number)
        cluster = (
            "--kubeconfig",
            tenant.plane.kubeconfig_for(tenant.namespace, "default"),
            "-n",
            tenant.namespace,
        )
        flags = "--out=out", "--max-disagreement=0.2", "--percent=100", "--server", router.url, "-o", "json"
        report = (await shunter("optimize", "--cluster", *cluster, *flags)).json
        assert [(step["from"], step["to"]) for step in report["steps"]] == [(large, small)]

        tenant.kubectl("apply", "--filename=out")
        await eventually(lambda: goes_to(small))
        await tenant.kube.merge_patch(
            WORKFLOWS, tenant.namespace, "app", {"spec": {"audit": {"percent": 100}}}
        )
        rig.small.responder = lambda request: "nonsense"

        async def is_rolled_back():
            return await goes_to(large) and condition(await tenant.get("app"), "PromiseBroken")

        await eventually(is_rolled_back)


async def test_a_teams_status_says_that_a_granted_backend_is_down(tenant, owner):
    large = f"{owner.namespace}/large"
    missing = a_backend(url=f"http://absent.{owner.namespace}.svc:8000/v1", metrics={"source": "None"})
    owner.apply(missing, a_grant(backends=["large"], to=[tenant.namespace]))
    await tenant.publish(a_teams_workflow(backends=[large]))

    async def is_down():
        return condition(await owner.get("large", BACKENDS), "Available").get("status") == "False"

    await eventually(is_down)
    flags = "--kubeconfig", tenant.plane.kubeconfig, "-n", tenant.namespace, "-o", "json"
    warnings = (await shunter("status", *flags)).json["warnings"]
    assert [(one["name"], one["reason"]) for one in warnings] == [(large, "NoReadyReplica")]


@pytest.mark.parametrize("how", ["suspend", "pinnedRevision"])
async def test_a_kept_plan_is_doubted_once_its_figures_are_too_old(tenant, how):
    workflow = a_workflow(llm("reply"), backends=["large"], objective={"minQuality": 0.8})
    profile = a_profile("large", a_row("write", 0.9, measuredAt="2020-01-01"))
    revision = await tenant.publish(workflow, a_backend(), profile)
    await patch(tenant, **{how: True if how == "suspend" else revision})
    await tenant.until("Suspended" if how == "suspend" else "Pinned")
    tenant.apply(a_backend(maxProfileAge="720h"))

    async def is_doubted():
        return condition(await tenant.get(), "FloorUnverified")

    await eventually(is_doubted)
