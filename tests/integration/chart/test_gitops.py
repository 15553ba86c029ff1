"""Installs other than the default one, and what GitOps tools see of them."""

import json
import os
import re
import shutil

import pytest
from lupa.lua51 import LuaRuntime
from ruamel.yaml import YAML
from typer.main import get_command

from shunter.cli.main import app
from shunter.controller.status import Reconciled, status_for
from shunter.spec.formats import delivery
from shunter.spec.kinds.registry import BACKENDS, KINDS
from shunter.spec.kinds.status import Reason
from testbed import REPOSITORY
from testbed.control_plane import ControlPlane
from testbed.kube import CHART, SYSTEM_NAMESPACE
from testbed.plain import PLAIN, plain_manifests
from testbed.processes import run
from testbed.tools import tool
from tests.support.factories import a_backend, a_fleet, a_workflow
from tests.support.processes import Process

yaml = YAML(typ="safe")
GUIDE = (REPOSITORY / "docs" / "gitops.md").read_text()


def options_of(pod):
    command, *args = pod["containers"][0]["args"]
    return get_command(app).commands[command].make_context(command, args).params


def test_the_plain_manifests_are_the_charts():
    assert PLAIN.read_text() == plain_manifests(), "run `make generate`"


def test_the_guides_overlay_sets_every_image_and_applying_it_again_changes_nothing(tmp_path):
    (overlay := tmp_path / "overlay").mkdir()
    text = re.search(r"```yaml\n(# kustomization.yaml.*?)```", GUIDE, re.S)[1]
    (overlay / "kustomization.yaml").write_text(
        text.replace("../shunter", os.path.relpath(REPOSITORY, overlay))
    )
    built = run(tool("kustomize"), "build", overlay).stdout
    assert list(yaml.load_all(built)) == list(
        yaml.load_all(run(tool("kubectl"), "kustomize", overlay).stdout)
    )
    assert set(re.findall(r"\S*shunter:\d\S*", built)) == {"registry.example/shunter:0.1.0"}

    (tmp_path / "plane").mkdir()
    plane = ControlPlane(tmp_path / "plane")
    apply = "--server-side", "--field-manager=gitops", "--filename=-"
    with plane.running():
        assert "Warning" not in plane.kubectl("apply", *apply, input=built).stderr  # as of Pod Security
        assert len(plane.get("default", "crds")["items"]) == len(KINDS)
        hook = {"webhooks": [{"name": "inject.shunter.dev", "clientConfig": {"caBundle": "Y2E="}}]}
        for kind, patch in {"secret": {"data": {"a": "Yg=="}}, "mutatingwebhookconfiguration": hook}.items():
            plane.kubectl("patch", kind, "shunter-injector", "-n", SYSTEM_NAMESPACE, "-p", json.dumps(patch))
        drift = plane.kubectl("diff", *apply, input=built, check=False)
        assert (drift.returncode, drift.stdout) == (0, "")


def built_by_flux(name, tmp_path):
    """From a copy, since flux writes into the folder that it builds."""
    for folder in ("deploy", "charts", "examples/support"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder, dirs_exist_ok=True)
    file = tmp_path / "deploy" / "flux" / f"{name}.yaml"
    flags = "--dry-run", f"--path={yaml.load(file)['spec']['path']}", f"--kustomization-file={file}"
    env = {"HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "none")}
    return run(tool("flux"), "build", "kustomization", name, *flags, cwd=tmp_path, env=env).stdout


def test_flux_builds_the_installation_with_every_image_set(installed_chart, tmp_path):
    built = built_by_flux("shunter", tmp_path)
    assert set(re.findall(r"\S*shunter:\d\S*", built)) == {"registry.example/shunter:0.1.0"}
    flags = "--server-side", "--force-conflicts", "--dry-run=server", "--filename=-"
    assert (
        "deployment.apps/shunter-controller" in installed_chart.kubectl("apply", *flags, input=built).stdout
    )


def test_flux_builds_the_workflows_as_they_are_written(installed_chart, tmp_path):
    built = built_by_flux("workflows", tmp_path)

    def specs(*texts):
        items = (item for text in texts for item in yaml.load_all(text) if item)
        return {(item["kind"], item["metadata"]["name"]): item.get("spec") for item in items}

    assert specs(built) == specs(
        *(path.read_text() for path in (tmp_path / "examples/support").glob("*.yaml"))
    )
    flags = "--server-side", "--dry-run=server", "--filename=-"
    assert "agentworkflow.shunter.dev/support" in installed_chart.kubectl("apply", *flags, input=built).stdout


async def test_one_namespace_needs_no_rights_in_others_and_its_users_see_no_drift(tenant, tmp_path):
    plane, space = tenant.plane, tenant.namespace
    plane.helm("install", space, CHART, "-n", space, f"--set=watchNamespace={space},crds.install=false")
    try:
        account = f"{space}-shunter-controller"
        for user in (account, f"{space}-shunter-injector"):
            asked = "list", "agentworkflows", "-n", "default", f"--as=system:serviceaccount:{space}:{user}"
            assert plane.kubectl("auth", "can-i", *asked, check=False).stdout.strip() == "no"
        [hook] = plane.get(space, "mutatingwebhookconfiguration", f"{space}-shunter-injector")["webhooks"]
        assert hook["namespaceSelector"]["matchExpressions"][0]["operator"] == "In"

        args = plane.get(space, "deployment", account)["spec"]["template"]["spec"]["containers"][0]["args"]
        own = "--kubeconfig", plane.kubeconfig_for(space, account), "--host", "127.0.0.1", "--solvers", 1
        with Process(
            tmp_path / "log", *args, *own, "--no-direct-metrics", "--own-address=127.0.0.1"
        ) as controller:
            objects = a_workflow(), *a_fleet(), a_backend("far", url="http://model.elsewhere.svc/v1")
            await tenant.publish(*objects)
            far = await tenant.until("Accepted", "far", BACKENDS)
            assert "forbidden" not in json.dumps(far) + controller.log
            assert controller.ask("/v1/sync", {}, tenant.token()).json["workflows"] == ["support"]
            for kind in ("modelbackends", "profiles"):
                tenant.kubectl("wait", "--for=condition=Ready", kind, "--all")
            listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
            assert tenant.kubectl("diff", "--server-side", "--filename=-", input=listed) == ""
    finally:
        plane.helm("uninstall", space, "-n", space)


def test_a_shared_router_is_restricted_and_mounts_what_its_flags_name(render, installed_chart, namespace):
    entry = {"namespace": namespace, "keysSecret": "keys", "secrets": ["orders"], "workflows": ["support"]}
    values = {"routers": [entry], "networkPolicies": {"enabled": True}, "sidecar": {"env": {"OTEL_X": "a=b"}}}
    objects = render(f"--namespace={namespace}", values=values)
    pod = objects["Deployment", "shunter-router"]["spec"]["template"]["spec"]
    options, mounts = options_of(pod), {mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    folders = (
        delivery.BUNDLES_DIR,
        delivery.SECRETS_DIR / "orders",
        delivery.TOKEN_FILE.parent,
        delivery.STATE_DIR,
    )
    assert mounts == {str(options["keys"]), *map(str, folders)}
    assert f'"{delivery.config_map_name("support")}"' in json.dumps(pod["volumes"])
    assert pod["terminationGracePeriodSeconds"] > options["linger_seconds"] + options["drain_seconds"]
    peers = objects["Service", "shunter-router-peers"]["spec"]
    assert list(options["peer"]) == [f"shunter-router-peers.{namespace}.svc:{peers['ports'][0]['port']}"]
    assert "--env=OTEL_X=a=b" in json.dumps(objects["Deployment", "shunter-injector"])

    installed_chart.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
    new = [
        item for (kind, name), item in objects.items() if name == "shunter-router" or kind == "NetworkPolicy"
    ]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": new})
    result = installed_chart.kubectl("create", "--dry-run=server", "--filename=-", input=listed)
    assert (result.stderr, len(new)) == ("", 7)


def test_network_policies_admit_sidecars_shared_routers_and_the_peers_given(render):
    peer = {"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}
    values = {
        "networkPolicies": {"enabled": True, "extraPeers": [peer]},
        "routers": [{"namespace": "shop", "keysSecret": "keys"}],
    }
    objects = render(values=values)
    shared = objects["Deployment", "shunter-router"]["spec"]["selector"]
    for name in ("shunter-controller", "shunter-collector"):
        policy = objects["NetworkPolicy", name]["spec"]
        assert policy["podSelector"] == objects["Deployment", name]["spec"]["selector"]
        sidecars, routers, gateways, extra = policy["ingress"][0]["from"]
        assert sidecars == {
            "namespaceSelector": {},
            "podSelector": {"matchLabels": {delivery.INJECT_LABEL: "true"}},
        }
        assert (routers["podSelector"], extra) == (shared, peer)
        assert gateways["podSelector"]["matchLabels"]["app.kubernetes.io/component"] == "gateway"


def test_allowed_hosts_reach_the_controller_and_a_url_is_refused(render, helm):
    hosts = ["*.{namespace}.svc", "api.example.com:443", "[fd00::1]"]
    pod = render(values={"allowedHosts": hosts})["Deployment", "shunter-controller"]["spec"]["template"][
        "spec"
    ]
    assert list(options_of(pod)["allow_host"]) == hosts
    assert "schema" in run(helm, "template", CHART, "--set=allowedHosts={http://x}", check=False).stderr


@pytest.mark.parametrize(
    ("reason", "generation", "spec", "health"),
    [
        (Reason.PLANNED, 1, {}, "Healthy"),
        (Reason.PLANNED, 2, {}, "Progressing"),
        (Reason.BACKEND_NOT_FOUND, 1, {}, "Progressing"),
        (Reason.INFEASIBLE, 1, {}, "Degraded"),
        (Reason.SUSPENDED, 1, {"suspend": True}, "Suspended"),
        (None, 1, {}, "Progressing"),
    ],
)
def test_argo_cd_reads_the_statuses_that_the_controller_writes(reason, generation, spec, health):
    body = {"metadata": {"generation": generation}, "spec": spec}
    if reason:
        body["status"] = status_for({"metadata": {"generation": 1}}, Reconciled(reason, "why"), "now")
    scripts = yaml.load(REPOSITORY / "deploy" / "argocd" / "argocd-cm.yaml")["data"]
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(body, recursive=True)
    assert [lua.execute(script).status for script in scripts.values()] == [health] * 3
