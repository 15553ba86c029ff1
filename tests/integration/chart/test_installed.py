import json
import shutil

import pytest
from ruamel.yaml import YAML

from shunter.spec.kinds.registry import KINDS
from testbed.control_plane import ControlPlane
from testbed.kube import CHART, RELEASE, SYSTEM_NAMESPACE


@pytest.mark.parametrize("name", ["shunter-controller", "shunter-collector", "shunter-injector"])
def test_pods_pass_the_restricted_profile(installed_chart, namespace, name):
    installed_chart.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    spec = installed_chart.get(SYSTEM_NAMESPACE, "deployment", name)["spec"]["template"]["spec"]
    spec |= {"serviceAccountName": "default", "serviceAccount": "default"}

    def create(spec):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        flags = ("--namespace", namespace, "--dry-run=server", "--filename=-")
        return installed_chart.kubectl("create", *flags, input=json.dumps(pod), check=False)

    assert create(spec).returncode == 0
    assert "violates PodSecurity" in create(spec | {"securityContext": {}}).stderr


@pytest.mark.parametrize(
    ("account", "action", "answer"),
    [
        ("controller", "update configmaps -n default", "yes"),
        ("controller", "patch agentworkflows --subresource=status -n default", "yes"),
        ("controller", "patch agentworkflows -n default", "no"),
        ("controller", "get secrets -n default", "no"),
        ("controller", "list secrets --all-namespaces", "no"),
        ("controller", "get secrets/shunter-injector -n shunter-system", "no"),
        ("controller", "create pods -n default", "no"),
        ("controller", "update deployments --subresource=scale -n default", "yes"),
        ("controller", "update deployments -n default", "no"),
        ("controller", "patch statefulsets -n default", "no"),
        ("controller", "delete pods -n default", "no"),
        ("controller", "update leases/shunter-controller -n shunter-system", "yes"),
        ("controller", "update leases/other -n shunter-system", "no"),
        ("controller", "create leases -n kube-system", "no"),
        ("collector", "create tokenreviews", "yes"),
        ("collector", "create subjectaccessreviews", "yes"),
        ("collector", "get configmaps -n default", "no"),
        ("collector", "get secrets -n shunter-system", "no"),
        ("injector", "update secrets/shunter-injector -n shunter-system", "yes"),
        ("injector", "get secrets/other -n shunter-system", "no"),
        ("injector", "get secrets/shunter-injector -n default", "no"),
        ("injector", "list secrets -n shunter-system", "no"),
        ("injector", "create secrets -n shunter-system", "no"),
        ("injector", "update mutatingwebhookconfigurations/shunter-injector", "yes"),
        ("injector", "update mutatingwebhookconfigurations/other", "no"),
        ("injector", "create mutatingwebhookconfigurations", "no"),
        ("injector", "get configmaps -n default", "no"),
    ],
)
def test_each_account_has_only_its_own_rights(installed_chart, account, action, answer):
    user = f"--as=system:serviceaccount:{SYSTEM_NAMESPACE}:shunter-{account}"
    assert (
        installed_chart.kubectl("auth", "can-i", *action.split(), user, check=False).stdout.strip() == answer
    )


@pytest.fixture
def own_cluster(tmp_path_factory):
    """The session's release is shared, so upgrading and uninstalling happen on another."""
    plane = ControlPlane(tmp_path_factory.mktemp("chart-lifecycle"))
    with plane.running():
        plane.install_chart()
        yield plane


def test_an_upgrade_carries_the_crds_and_an_uninstall_keeps_them(own_cluster, tmp_path):
    spec = {"url": "http://model/v1", "model": "m"}
    backend = {"apiVersion": "shunter.dev/v1alpha1", "kind": "ModelBackend", "metadata": {"name": "small"}}
    own_cluster.apply("default", backend | {"spec": spec})
    written_by_injector = {
        "secret": {"data": {"tls.crt": "Y2VydA=="}},
        "mutatingwebhookconfiguration": {
            "webhooks": [{"name": "inject.shunter.dev", "clientConfig": {"caBundle": "Y2E="}}]
        },
    }
    for kind, patch in written_by_injector.items():
        own_cluster.kubectl(
            "patch", kind, "shunter-injector", "-n", SYSTEM_NAMESPACE, "-p", json.dumps(patch)
        )

    newer = shutil.copytree(CHART, tmp_path / "shunter")
    path, yaml = newer / "files" / "crds" / "modelbackends.shunter.dev.yaml", YAML(typ="safe")
    crd = yaml.load(path)
    crd["spec"]["names"]["shortNames"].append("newer")
    yaml.dump(crd, path)
    own_cluster.helm("upgrade", RELEASE, newer, f"--namespace={SYSTEM_NAMESPACE}")

    assert (
        "newer" in own_cluster.get("default", "crd", crd["metadata"]["name"])["spec"]["names"]["shortNames"]
    )
    assert own_cluster.get(SYSTEM_NAMESPACE, "secret", "shunter-injector")["data"] == {"tls.crt": "Y2VydA=="}
    [webhook] = own_cluster.get("default", "mutatingwebhookconfiguration", "shunter-injector")["webhooks"]
    assert webhook["clientConfig"]["caBundle"] == "Y2E="

    own_cluster.helm("uninstall", RELEASE, f"--namespace={SYSTEM_NAMESPACE}")
    assert own_cluster.get("default", "mutatingwebhookconfigurations")["items"] == []
    assert len(own_cluster.get("default", "crds")["items"]) == len(KINDS)

    own_cluster.install_chart()
    assert own_cluster.get("default", "modelbackend", "small")["spec"]["model"] == "m"
