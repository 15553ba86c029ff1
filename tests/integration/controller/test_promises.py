"""A broken promise, from a real router's audit to the condition and the ConfigMap."""

import asyncio

from shunter.controller.status import condition
from shunter.spec.formats.bundle import read_release
from tests.support.cli import shunter
from tests.support.promises import a_measured_fleet, a_promised_workflow, an_option
from tests.support.waiting import eventually


async def test_a_suspended_workflow_is_rolled_back_until_its_step_is_measured_again(
    tenant, start_controller, start_router, rig
):
    async def serves(backend):
        run = await asyncio.to_thread(router.run, inputs={"message": "hi"})
        return run.status == 200 and run.json["steps"][0]["backend"] == backend

    async def published():
        return read_release(await tenant.bundle()).bundle.main_plan.steps["reply"]

    async def broken(holds=True):
        body = await tenant.get()
        planned = body["status"]["plan"]["steps"][0]["backend"]
        return bool(condition(body, "PromiseBroken")) == (planned == "large") == holds and body

    controller = start_controller("--no-direct-metrics")
    await tenant.publish(a_promised_workflow(), *a_measured_fleet(**rig.urls))
    tenant.apply(a_promised_workflow(suspend=True))
    suspended = await tenant.until("Suspended")
    router = start_router(controller=controller, token=tenant.token())
    await eventually(lambda: serves("small"))

    rig.small.responder = lambda request: "nonsense"
    await eventually(lambda: serves("large"))
    body = await eventually(broken)
    assert 'step "reply" is back on large' in condition(body, "PromiseBroken")["message"]
    assert condition(body, "Ready")["status"] == "True"
    assert body["metadata"]["generation"] == suspended["metadata"]["generation"]
    assert await published() == "large"
    assert controller.metric("shunter_promise_broken", namespace=tenant.namespace, step="reply") == 1
    flags = "--kubeconfig", tenant.plane.kubeconfig, "-n", tenant.namespace, "-o", "json"
    [state] = (await shunter("status", *flags)).json["promises"]
    assert not state["holds"]
    assert state["canary"]["calls"] >= state["differing"] > 0

    await eventually(lambda: tenant.events("DisagreementOverLimit"))
    writes = [one for one in tenant.controller_writes() if one[1]["resource"] != "modelbackends"]
    controller.stop()
    controller.start()
    await eventually(lambda: controller.metric("shunter_promise_broken") == 1)
    await eventually(lambda: controller.metric("shunter_reconciles_pending") == 0)
    assert [one for one in tenant.controller_writes() if one[1]["resource"] != "modelbackends"] == writes

    await tenant.publish(a_promised_workflow(priority=3))
    assert await published() == "large"
    assert len(await tenant.events("DisagreementOverLimit")) == 1

    tenant.apply(a_measured_fleet(an_option("small", upper=0.02))[-1])
    await eventually(lambda: broken(holds=False))
    await eventually(lambda: serves("small"))
