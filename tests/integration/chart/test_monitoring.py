"""The chart's monitors, alerts and dashboard, against promtool and against what real processes expose."""

import asyncio
import json
import re

import pytest
from aiohttp import web
from ruamel.yaml import YAML

from shunter.controller.workloads import SCALABLE
from testbed import REPOSITORY
from testbed.kube import CHART
from testbed.processes import free_port, run
from testbed.prometheus import Prometheus
from testbed.tools import tool
from tests.support.cli import shunter
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm
from tests.support.processes import start_controller, start_router
from tests.support.promises import a_measured_fleet, a_promised_workflow
from tests.support.tenant import a_cycle, tenant
from tests.support.waiting import eventually

__all__ = ["start_controller", "start_router", "tenant"]

yaml = YAML(typ="safe")


@pytest.fixture(scope="module")
def objects(helm):
    values = {"podMonitors": True, "alerts": True, "dashboard": True, "labels": {"release": "stack"}}
    text = run(
        *(helm, "template", "shunter", CHART, "--set=crds.install=false", "--values=-"),
        input=json.dumps({"monitoring": values}),
    ).stdout
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.load_all(text) if item}


@pytest.fixture
def rules(objects):
    return objects["PrometheusRule", "shunter-alerts"]["spec"]


def test_the_controller_s_monitor_finds_its_pod_and_its_port(objects):
    monitor = objects["PodMonitor", "shunter-controller"]["spec"]
    pod = objects["Deployment", "shunter-controller"]["spec"]["template"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == pod["spec"]["containers"][0]["ports"][0]["name"]


async def test_the_sidecars_monitor_finds_an_injected_pod_and_its_port(objects):
    flags = "-f", REPOSITORY / "examples" / "support", "--image", "shunter", "-o", "json"
    items = (await shunter("inject", *flags)).json["items"]
    [pod] = [item["spec"]["template"] for item in items if "template" in item.get("spec", {})]
    monitor = objects["PodMonitor", "shunter-sidecars"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == pod["spec"]["initContainers"][0]["ports"][0]["name"]


def test_extra_labels_reach_the_monitoring_objects_alone(objects):
    labelled = [kind for (kind, _), item in objects.items() if "release" in item["metadata"]["labels"]]
    assert sorted(labelled) == ["ConfigMap", *["PodMonitor"] * 3, "PrometheusRule"]
    assert objects["ConfigMap", "shunter-dashboard"]["metadata"]["labels"]["grafana_dashboard"] == "1"


def test_promtool_accepts_the_alerts_and_each_fires_only_when_it_should(rules, tmp_path):
    cases = (REPOSITORY / "tests" / "integration" / "chart" / "alert_cases.yaml").read_text()
    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    (tmp_path / "cases.yaml").write_text(cases)
    run(tool("promtool"), "check", "rules", "rules.yaml", cwd=tmp_path)
    run(tool("promtool"), "test", "rules", "cases.yaml", cwd=tmp_path)
    names = {rule["alert"] for rule in rules["groups"][0]["rules"]}
    page = (REPOSITORY / "docs" / "monitoring.md").read_text()
    assert set(re.findall(r"Shunter[A-Z]\w+", cases)) == set(re.findall(r"Shunter[A-Z]\w+", page)) == names


def a_troubled_fleet(url):
    """`well` succeeds, `detour` and `stuck` need a backend with no ready pod, and `broken` fails."""
    pod = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    workload = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "loading", "annotations": {SCALABLE: "true"}},
        "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": pod},
    }
    scaling = {"targetRef": {"name": "loading"}, "minReplicas": 2, "maxReplicas": 2, "gpusPerReplica": 3}
    stale = a_profile("gone", a_row("write", 0.9, model="an-older-one"))
    uses = {"well": ["large"], "detour": ["loading", "large"], "stuck": ["loading"], "broken": ["lost"]}
    return [
        workload,
        a_backend("large", 10, url=url),
        a_backend("lost", url=f"{url}/nowhere"),
        a_backend("loading", scaling=scaling),
        *(a_workflow(llm("a"), name=name, backends=backends) for name, backends in uses.items()),
        a_workflow(llm("a"), name="unsure", backends=["lost"], objective={"minQuality": 0.8}),
        a_cycle("cycle"),
        a_cycle("paused") | {"spec": a_cycle()["spec"] | {"suspend": True}},
        a_backend("gone", url="http://gone/v1"),  # with no such Service, and no workflow, nothing dials it
        stale,
    ]


def dashboard_queries(objects, namespace):
    dashboard = json.loads(objects["ConfigMap", "shunter-dashboard"]["data"]["shunter.json"])
    queries = {}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            text = target["expr"].replace("$namespace", namespace).replace("$__rate_interval", "1m")
            queries[text] = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
    variable = dashboard["templating"]["list"][1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable).groups()
    return queries | {metric: {label}}


async def test_every_query_finds_real_series_with_the_labels_that_it_shows(
    objects, rules, rig, tenant, start_controller, start_router, tmp_path
):
    rig.small.responder = lambda request: "nonsense"  # which breaks the promise
    _, *measured = a_measured_fleet(**rig.urls)
    tenant.apply(*a_troubled_fleet(rig.urls["large"]), a_promised_workflow(), *measured)
    controller = start_controller("--gpu-budget", 4)

    async def reject(request):
        return web.Response(status=400)

    collector = web.Application()
    collector.router.add_post("/{path:.*}", reject)
    flags = "--collector", await rig.serve(collector)
    router = start_router(*flags, controller=controller, token=tenant.token())

    def job(name, process, namespace):
        [endpoint] = objects["PodMonitor", f"shunter-{name}"]["spec"]["podMetricsEndpoints"]
        target = {"targets": [process.url.removeprefix("http://")], "labels": {"namespace": namespace}}
        honoured = endpoint.get("honorLabels", False)
        return {"job_name": name, "honor_labels": honoured, "static_configs": [target]}

    alerts = {rule["alert"]: rule for rule in rules["groups"][0]["rules"]}
    controller_down = alerts.pop("ShunterControllerDown")["expr"]
    # These need a second namespace; controller/test_quotas.py finds their series.
    del alerts["ShunterQuotaReached"], alerts["ShunterSpendNearLimit"]
    pending = dashboard_queries(objects, tenant.namespace) | {
        rule["expr"]: set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"])))
        for rule in alerts.values()
    }
    jobs = [job("controller", controller, "shunter-system"), job("sidecars", router, tenant.namespace)]

    def all_answered():
        for name in ("well", "detour", "stuck", "broken"):
            router.run(name)
        router.run(inputs={"message": "hi"})
        for text, labels in list(pending.items()):
            if any(labels <= series["metric"].keys() for series in prometheus.query(text)):
                del pending[text]
        return not pending

    async def probe():
        await asyncio.sleep(0.5)
        return await asyncio.to_thread(all_answered)  # the backend answers on this event loop

    with Prometheus(tmp_path, f"127.0.0.1:{free_port()}", jobs) as prometheus:
        try:
            await eventually(probe, 120)
        finally:
            assert list(pending) == []
        assert prometheus.query('shunter_trouble{name="paused"}') == []
        # A scrape that times out ends the series until the next one. The alert's `for` covers that.
        await eventually(lambda: prometheus.query("up") and not prometheus.query(controller_down))
        controller.kill()
        await eventually(lambda: prometheus.query(controller_down), 120)
