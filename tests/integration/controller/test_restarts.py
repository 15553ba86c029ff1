"""What survives the controller's absence, and what it does on its return."""

import os
import signal
import time

import pytest

from shunter.controller.cache import Cache
from shunter.controller.watch import Watcher
from shunter.runtime.process import background
from shunter.spec.formats.bundle import publish, read_release
from shunter.spec.formats.delivery import BUNDLE_KEY
from testbed.processes import run
from tests.support.factories import a_fleet, compiled
from tests.support.tenant import a_cycle, saying
from tests.support.waiting import eventually


def listings(plane):
    """How many times ConfigMaps, the last kind of a resync, have been listed in some namespace."""
    lines = plane.kubectl("get", "--raw", "/metrics").stdout.splitlines()
    marks = "apiserver_request_total{", 'resource="configmaps"', 'scope="namespace"', 'verb="LIST"'
    return sum(float(line.split()[-1]) for line in lines if all(mark in line for mark in marks))


async def test_a_settled_system_writes_nothing_through_resyncs_and_a_restart(tenant, start_controller):
    async def resyncs():
        before = listings(tenant.plane)
        await eventually(lambda: listings(tenant.plane) >= before + 3)
        await eventually(lambda: controller.metric("shunter_reconciles_pending") == 0)

    tenant.apply(*a_fleet())
    controller = start_controller(resync_seconds=1)
    for name in ("support", "stalled"):
        await tenant.publish(saying("one", name))
    tenant.apply(a_cycle("stalled"), a_cycle("unplanned"))
    for name in ("stalled", "unplanned"):
        await tenant.until("InvalidSpec", name)

    async def reported():
        return len(await tenant.events("InvalidSpec")) == 2

    await eventually(reported)
    await eventually(lambda: controller.metric("shunter_reconciles_pending") == 0)
    settled = tenant.controller_writes()
    assert settled

    await resyncs()
    assert controller.stop() == 0
    controller.start()
    await eventually(lambda: controller.metric("shunter_compiles_total") == 2)  # the two bad ones
    await resyncs()
    assert tenant.controller_writes() == settled


async def test_a_restart_trusts_only_the_config_map_that_the_status_names(tenant, start_controller):
    names = "stalled", "relabelled", "forged", "forged-stalled", "postdated"
    tenant.apply(*a_fleet(), *(saying("good", name) for name in names))
    controller = start_controller()
    for name in names:
        await tenant.until("Planned", name)
    good = {name: read_release(await tenant.bundle(name)) for name in names}
    controller.kill()

    tenant.apply(*map(a_cycle, ("stalled", "relabelled", "forged-stalled")))
    await tenant.patch_config_map({"metadata": {"labels": None}}, "relabelled")
    planted = {name: compiled(saying("forged", name)).release for name in ("forged", "forged-stalled")}
    planted["postdated"] = publish(good["postdated"].bundle, 1e12)
    for name, release in planted.items():
        await tenant.patch_config_map({"data": {BUNDLE_KEY: release.text}}, name)
    controller.start()
    await tenant.until("InvalidSpec", "forged-stalled")
    await eventually(lambda: controller.metric("shunter_reconciles_pending") == 0)

    offers = controller.ask("/v1/sync", {}, tenant.token()).json["offers"]
    assert await tenant.config_map("forged-stalled") is None
    del good["forged-stalled"]
    assert {name: offer["revision"] for name, offer in offers.items()} == {
        name: release.revision for name, release in good.items()
    }
    for name, release in good.items():
        assert await tenant.bundle(name) == offers[name]["text"]
        assert (await tenant.config_map(name))["metadata"]["labels"]
        assert (await tenant.get(name))["status"]["plan"]["revision"] == release.revision
    assert read_release(offers["postdated"]["text"]).published_at <= time.time()


async def test_a_foreign_config_map_is_left_alone_until_it_is_deleted(tenant, start_controller):
    tenant.kubectl("create", "configmap", "shunter-plan-support", "--from-literal", "mine=yes")
    foreign = await tenant.config_map()
    tenant.apply(*a_fleet(), saying("one"))
    start_controller(resync_seconds=1)
    await tenant.until("ConfigMapConflict")
    assert await tenant.config_map() == foreign

    tenant.kubectl("delete", "configmap", "shunter-plan-support", "--wait=false")
    await tenant.until("Planned")


async def test_a_killed_solver_is_replaced_and_sigterm_leaves_no_child(tenant, start_controller):
    controller = start_controller()
    await tenant.publish(saying("one"), *a_fleet())
    (solver,) = (pid for pid, command in controller.children().items() if "spawn_main" in command)
    os.kill(solver, signal.SIGKILL)
    await tenant.publish(saying("two"))
    assert await tenant.events("ReconcileFailed") == []

    children = ",".join(map(str, controller.children()))
    assert children
    assert controller.stop() == 0
    await eventually(
        lambda: all(
            state.startswith("Z")
            for state in run("ps", "-o", "stat=", "-p", children, check=False).stdout.split()
        )
    )
    assert "Traceback" not in controller.log
    assert "leaked" not in controller.log


async def test_with_the_controller_down_routers_restart_and_everything_deletes(
    tenant, start_controller, start_router
):
    controller = start_controller()
    await tenant.publish(saying("one"), *a_fleet())
    router = start_router(
        controller=controller, token=tenant.token(), mounted={"support": await tenant.bundle()}
    )
    await tenant.publish(saying("two"))
    await eventually(lambda: router.outputs() == {"word": "two"})
    controller.kill()
    assert router.stop() == 0
    router.start()
    assert router.ask("/readyz").status == 200
    assert router.outputs() == {"word": "two"}

    tenant.kubectl("delete", "agentworkflows,modelbackends,profiles", "--all", "--timeout=30s")
    await tenant.until_bundle(None)


@pytest.mark.parametrize(("later", "blind"), [(0, False), (121, True)])
async def test_liveness_fails_once_listings_have_stopped(tenant, later, blind):
    watcher = Watcher(tenant.kube, Cache(lambda *_: None), tenant.namespace, resync_seconds=60)
    assert not watcher.is_blind(time.monotonic() + later)  # a restart would not install missing CRDs
    async with background(watcher.relist_forever()):
        await watcher.listed.wait()
    assert watcher.is_blind(time.monotonic() + later) == blind


async def test_a_plan_from_before_a_restart_can_be_pinned(tenant, start_controller):
    controller = start_controller()
    first = await tenant.publish(saying("first"), *a_fleet())
    await tenant.publish(saying("second"))
    controller.stop()
    pinned = saying("second")
    tenant.apply(pinned | {"spec": pinned["spec"] | {"pinnedRevision": first}})
    start_controller()
    assert (await tenant.until("Pinned"))["status"]["plan"]["revision"] == first
