"""A durable run outlives the pod that began it."""

import json

from ruamel.yaml import YAML

from e2e.cluster.fleet import POD_PORT, a_model_server
from e2e.cluster.resources import Object, an_idle_pod
from e2e.cluster.tenant import App, Tenant
from testbed import REPOSITORY
from testbed.processes import wait_until

EXAMPLE = REPOSITORY / "examples" / "refund"


def a_shop(image: str) -> list[Object]:
    """The example's, in a pod behind a Service."""
    deployment, service = a_model_server("shop", image, 1)
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    source = (EXAMPLE / "shop.py").read_text()
    container["command"] = ["python", "-c", source, "--host=0.0.0.0", f"--port={POD_PORT}"]
    container["readinessProbe"]["httpGet"]["path"] = "/refunds"
    return [deployment, service]


def test_a_refund_waits_for_approval_and_another_pod_pays_it_once(tenant: Tenant) -> None:
    text = (EXAMPLE / "workflow.yaml").read_text()
    text = text.replace("127.0.0.1:8400", "shop").replace("127.0.0.1:8000", "simulated")
    tenant.apply(
        *a_shop(tenant.image), *a_model_server("simulated", tenant.image, 1), *YAML(typ="safe").load_all(text)
    )
    tenant.until_planned("refund")
    tenant.apply(an_idle_pod("first", tenant.image), an_idle_pod("second", tenant.image))
    tenant.kubectl("wait", "--for=condition=Available", "deployment", "--all", "--timeout=120s")
    tenant.kubectl("wait", "--for=condition=Ready", "pod", "--all", "--timeout=120s")
    first, second = App(tenant, "first"), App(tenant, "second")

    def fetched(url: str) -> object:
        fetch = f"import urllib.request as r; print(r.urlopen('{url}').read().decode())"
        command = ("exec", "second", "--container=app", "--", "python", "-c", fetch)
        done = tenant.kube.kubectl(f"--namespace={tenant.namespace}", *command, check=False)
        return json.loads(done.stdout) if done.returncode == 0 else None

    wait_until(lambda: fetched("http://shop/orders/7"), "the shop's Service to route")
    wait_until(lambda: fetched("http://simulated/v1/models"), "the model's Service to route")
    waiting = first.run("refund", order="7", complaint="Two mugs came broken.")
    assert waiting.get("status") == "waiting", waiting
    path = f"/v1/runs/{waiting['id']}"
    tenant.kubectl("delete", "pod", "first")

    assert [one["run"] for one in second.call("/v1/approvals")["approvals"]] == [waiting["id"]]
    second.call(f"{path}/approvals/approve", {"approved": True, "value": 12, "by": "ana"})
    wait_until(lambda: second.call(path)["status"] not in ("waiting", "running"), "the run to end")

    run = second.call(path)
    assert run["status"] == "succeeded", run
    assert fetched("http://shop/refunds") == [{"order": "7", "amount": 12, "approvedBy": "ana"}]
    assert {step["name"]: step.get("attempts") for step in run["steps"]}["summary"] == 1
