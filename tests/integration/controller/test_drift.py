"""Drift, from a real router to a Profile's status."""

import asyncio

from shunter.controller.status import condition
from shunter.spec.kinds.registry import PROFILES
from tests.support.cli import shunter
from tests.support.factories import a_fleet, a_profile, a_row, a_workflow, llm
from tests.support.waiting import eventually


async def test_live_answers_show_as_drift_once_and_outlive_a_restart(
    tenant, start_controller, start_router, rig
):
    def profile(tokens):
        """With no speed, so that nothing here depends on a clock."""
        body = a_profile("large", a_row("write", 0.9, inputTokens=None, outputTokens=tokens))
        del body["spec"]["speed"], body["spec"]["skills"][0]["inputTokens"]
        return body

    def writes():
        return [target for _, target in tenant.controller_writes() if target["resource"] == "profiles"]

    step = llm("a", "word " * 20, forEach={"items": "range(40) | list"})
    controller = start_controller("--no-direct-metrics")
    await tenant.publish(a_workflow(step, backends=["large"]), a_fleet(**rig.urls)[0], profile(300))
    router = start_router(controller=controller, token=tenant.token())
    await eventually(lambda: "support" in router.ask("/readyz").json.get("workflows", ()))
    tokens = (await asyncio.to_thread(router.run)).json["steps"][0]["outputTokens"] // 40

    drifted = await tenant.until_profile("large", "Drifted")
    words = f"outputTokens for write is {tokens} live and 300 in the Profile"
    assert words in condition(drifted, "Drifted")["message"]
    assert condition(drifted, "Ready")["status"] == "True"
    await eventually(lambda: tenant.events("LiveFiguresDiffer"))
    seen = await shunter("status", "--kubeconfig", tenant.plane.kubeconfig, "-n", tenant.namespace)
    assert f"Profile large: LiveFiguresDiffer: {words}" in seen.out

    before = writes()
    await asyncio.to_thread(router.run)
    controller.stop()
    controller.start()
    await eventually(lambda: controller.metric("shunter_reconciles_pending") == 0)
    assert (writes(), (await tenant.get("large", PROFILES))["status"]) == (before, drifted["status"])
    assert len(await tenant.events("LiveFiguresDiffer")) == 1

    tenant.apply(profile(tokens))
    assert "drift" not in (await tenant.until_profile("large", "Drifted", holds=False))["status"]
