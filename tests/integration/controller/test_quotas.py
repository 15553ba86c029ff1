"""Quotas and the gateway, with real processes on a real API server. The model servers are simulated."""

import asyncio
import json
from contextlib import ExitStack

import pytest

from shunter.controller.status import condition
from shunter.runtime.tls import CA_VARIABLE
from shunter.spec.formats.delivery import GATEWAY_TOKENS, gateway_audience
from shunter.spec.kinds.registry import GRANTS
from testbed.kube import CHART
from tests.support.cli import save, serving, shunter
from tests.support.factories import a_backend, llm
from tests.support.processes import ControllerProcess, Process
from tests.support.simulator import CHAT, a_chat
from tests.support.teams import a_grant, a_teams_workflow, placed
from tests.support.tenant import Tenant
from tests.support.tls import a_certificate
from tests.support.waiting import eventually

PRICE = 1e6  # so that a token costs 1


@pytest.fixture
def controller(installed_chart, tmp_path):
    with ControllerProcess(installed_chart, tmp_path, "--no-direct-metrics") as process:
        yield process


@pytest.fixture
def owner(tenant):
    return Tenant(tenant.plane, tenant.kube, tenant.plane.create_namespace())


async def ask(process, *args, **options):
    """The backends answer on this event loop."""
    return await asyncio.to_thread(process.ask, *args, **options)


async def test_spend_is_counted_once_across_a_killed_controller(rig, tenant, owner, controller, start_router):
    grant = a_grant(backends=["large"], to=[tenant.namespace], limits={"spend": {"limit": 1000}})
    owner.apply(a_backend("large", PRICE, url=rig.urls["large"]), grant)
    router, spent = start_router(controller=controller, token=tenant.token()), []
    await eventually(lambda: router.ask("/v1/status").json["quotas"])

    async def spend(words):
        answer = await ask(router, CHAT, a_chat("word " * words, model=f"{owner.namespace}/large"))
        spent.append(answer.json["usage"]["total_tokens"] if answer.status == 200 else 0)
        return answer.status

    def is_counted():
        return controller.metric("shunter_quota_used", namespace=tenant.namespace) == sum(spent)

    async def stored():
        return (await owner.get("teams", GRANTS)).get("status", {}).get("usage")

    await spend(10)
    assert (await eventually(stored))[0]["spent"] == sum(spent)
    await spend(20)
    await eventually(is_counted)

    controller.kill()
    assert await spend(600) == 200
    controller.start()
    await eventually(is_counted)
    await eventually(lambda: router.ask("/v1/status").json["quotas"][0]["spent"] == sum(spent))
    assert await spend(1) == 402

    labels = {"namespace": tenant.namespace, "owner": owner.namespace, "grant": "teams"}
    assert controller.metric("shunter_quota_limit", quota="spend", **labels) == 1000
    await eventually(lambda: controller.metric("shunter_quota_refusals_total", **labels) == 1)

    async def reached():
        return condition(await owner.get("teams", GRANTS), "QuotaReached")

    await eventually(reached)
    router.kill()
    controller.kill()
    controller.start()
    await eventually(is_counted)
    shown = await shunter("status", "--kubeconfig", tenant.plane.kubeconfig, "-n", tenant.namespace)
    assert f"{sum(spent)}/1000 this month" in shown.out


async def test_a_gateway_serves_a_sidecar_counts_its_call_once_and_obeys_a_revocation(
    rig, tenant, owner, controller, start_router, tmp_path, monkeypatch
):
    monkeypatch.setenv(CA_VARIABLE, a_certificate(tmp_path / "tls"))
    await rig.simulate("large", api_key="the-owners-own-key")
    plane, audience = tenant.plane, gateway_audience(owner.namespace)
    entry = {"namespace": owner.namespace, "gateway": {"modelServers": {"matchLabels": {"app": "vllm"}}}}
    only = "--show-only=templates/routers.yaml", "--show-only=templates/gateways.yaml", "--values=-"
    rendered = plane.helm("template", "shunter", CHART, *only, input=json.dumps({"routers": [entry]})).stdout
    plane.kubectl("apply", "--filename=-", input=rendered)  # its rights and its NetworkPolicy; no pod runs
    with ExitStack() as stack:
        rights = plane.kubeconfig_for("shunter-system", "shunter-collector")
        store = "--host=127.0.0.1", "--database", tmp_path / "runs.sqlite", "--kubeconfig", rights
        collector = stack.enter_context(Process(tmp_path / "collector.log", "collector", *store))
        gateway = start_router(
            *(
                "--gateway",
                owner.namespace,
                "--host=127.0.0.1",
                "--linger-seconds=0",
                "--collector",
                collector.url,
            ),
            *("--tls", tmp_path / "tls"),
            *("--kubeconfig", plane.kubeconfig_for(owner.namespace, "shunter-gateway")),
            controller=controller,
            token=plane.token(owner.namespace, "shunter-gateway", "shunter"),
        )
        sidecar = start_router("--collector", collector.url, controller=controller, token=tenant.token())
        token = tenant.token(audience)
        for router, name, key, value in (
            (gateway, "keys", "large", "the-owners-own-key"),
            (sidecar, GATEWAY_TOKENS, owner.namespace, token),
        ):
            (folder := router.root / "secrets" / name).mkdir(parents=True)
            (folder / key).write_text(value)
        terms = {"gateway": {"url": f"{gateway.url}/v1"}, "limits": {"spend": {"limit": 1e6}}}
        owner.apply(
            a_backend(
                "large", PRICE, url=rig.urls["large"], apiKeySecretRef={"name": "keys", "key": "large"}
            ),
            a_grant(backends=["large"], to=[tenant.namespace], **terms),
        )
        await tenant.publish(a_teams_workflow(llm("reply"), backends=[f"{owner.namespace}/large"]))
        await eventually(lambda: gateway.ask("/v1/models", token=token).json.get("data"))
        await eventually(lambda: sidecar.ask("/readyz").json.get("workflows"))

        [step] = (await asyncio.to_thread(sidecar.run)).json["steps"]
        direct = await ask(gateway, CHAT, a_chat(model="large"), token)
        total = step["inputTokens"] + step["outputTokens"] + direct.json["usage"]["total_tokens"]
        await eventually(lambda: controller.metric("shunter_quota_used", namespace=tenant.namespace) == total)

        for elsewhere in (tenant.token(), tenant.token(gateway_audience("another")), tenant.token(None)):
            assert gateway.ask("/v1/models", token=elsewhere).status == 401
        assert controller.ask("/v1/sync", {}, token).status == 401
        assert collector.ask("/v1/runs", token=token).status == 401
        report = {"key": [owner.namespace, "teams", ""], "used": [1, 1]}
        assert "leases" not in controller.ask("/v1/sync", {"quotas": [report]}, tenant.token()).json

        owner.kubectl("delete", "modelgrant", "teams")
        await eventually(lambda: not gateway.ask("/v1/models", token=token).json["data"], 10)
        assert (await ask(gateway, CHAT, a_chat(model="large"), token)).status == 403

        assert (sidecar.stop(), gateway.stop()) == (0, 0)  # and so they send their costs
        rows = collector.ask("/v1/costs?by=workflow,step", token=tenant.token()).json["rows"]
        assert sum(row["cost"] for row in rows) == total
        assert {(row["workflow"], row["step"]) for row in rows} == {("", ""), ("support", "reply")}


async def test_serve_keeps_a_quota_for_itself(rig, tmp_path):
    grant = a_grant(backends=["large"], limits={"spend": {"limit": 10}})
    fleet = placed(
        "models", a_backend("large", PRICE, url=rig.urls["large"], metrics={"source": "None"}), grant
    )
    files = save(tmp_path / "all.yaml", *fleet, *placed("team", a_teams_workflow(backends=["models/large"])))
    for status in (200, 402):
        async with serving("-f", files, "-n", "team", "--data", tmp_path / "data") as (_, url):
            reply = await rig.request("POST", url + CHAT, json=a_chat("word " * 20, model="models/large"))
            assert reply.status == status
