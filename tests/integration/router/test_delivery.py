"""When a router process is ready."""

from testbed.processes import free_port
from tests.support.bundles import UNUSABLE, bundle
from tests.support.waiting import eventually


async def test_a_router_waits_for_a_named_workflow_and_reports_unusable_bundles(start_router):
    router = start_router("--workflows", "support")
    await eventually(lambda: r"workflow \"support\" has no bundle: none is mounted" in router.log)
    assert (router.ask("/readyz").status, router.run().status) == (503, 503)
    router.mount("support", bundle("good", 1))
    await eventually(lambda: router.ask("/readyz").status == 200)

    router.mount("support", UNUSABLE["teleport"]())
    assert "teleport" in (await eventually(lambda: router.ask("/readyz").json["refused"]))["support"]
    assert router.metric("shunter_bundle_refused", workflow="support") == 1
    assert router.outputs() == {"word": "good"}
    await eventually(lambda: "teleport" in router.log)


async def test_a_router_that_names_no_workflow_is_ready_with_nothing(start_router):
    router = start_router("--controller-url", f"http://127.0.0.1:{free_port()}")
    await eventually(lambda: router.ask("/readyz").status == 200)
    assert router.run().status == 404
