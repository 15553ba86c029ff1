"""What the controller tells routers about backends, and what it shows of their reports."""

import asyncio

from shunter.cli.inspection.cluster import read_cluster
from shunter.controller.status import condition
from shunter.spec.formats.bundle import FEATURES
from shunter.spec.formats.sync import SYNC_PATH
from shunter.spec.kinds.registry import BACKENDS
from tests.support.factories import a_backend
from tests.support.waiting import eventually


async def accepted(tenant, *backends):
    tenant.apply(*backends)
    for backend in backends:
        await tenant.until("Accepted", backend["metadata"]["name"], BACKENDS)


async def test_a_router_is_given_only_backends_whose_settings_it_knows(tenant, controller):
    blind = a_backend("blind", capabilities={"vision": False})
    await accepted(tenant, a_backend("plain"), blind, a_backend("team", headers={"X-Team": "a"}))
    old = controller.ask(SYNC_PATH, {}, tenant.token()).json
    new = controller.ask(SYNC_PATH, {"features": sorted(FEATURES)}, tenant.token()).json
    assert old["backends"].keys() == {"plain"}
    assert new["backends"].keys() == {"plain", "blind", "team"}


async def test_a_setting_that_cannot_work_is_refused_with_its_place(tenant, controller):
    tenant.apply(a_backend("large", extraBody={"stream": False}))
    body = await tenant.until("InvalidSpec", "large", BACKENDS)
    assert "spec.extraBody.stream" in condition(body, "Ready")["message"]


async def test_refused_calls_show_on_that_backend_until_no_router_reports_them(tenant, controller):
    await accepted(tenant, a_backend("large"), a_backend("neighbour"))
    token = tenant.token()

    async def refusing(refusal):
        for router, usage in (("a", {"refusal": refusal}), ("b", {})):
            controller.ask(SYNC_PATH, {"router": router, "usage": {"large": usage, "neighbour": {}}}, token)
        await asyncio.sleep(0.2)
        return condition(await tenant.get("large", BACKENDS), "Refusing")

    async def cleared():
        return not await refusing(None)

    shown = await eventually(lambda: refusing("model:8000 answered 401"), 60)
    assert "401" in shown["message"]
    overview = await read_cluster(tenant.plane.kubeconfig, tenant.namespace)
    assert [one.name for one in overview.warnings if one.reason == "CallsRefused"] == ["large"]
    await eventually(cleared, 60)
