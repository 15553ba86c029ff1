"""The injector as a process, under the chart's ServiceAccount, called by a real API server."""

import json
import ssl
import sys
from base64 import b64decode
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import pytest

from testbed.kube import SYSTEM_NAMESPACE
from testbed.processes import Daemon, free_port, wait_until
from tests.support.injector import a_backend, a_container, a_pod, a_workflow, files_in

WEBHOOK = ("mutatingwebhookconfiguration", "shunter-injector")


def status_of(url, data=None, tls=None):
    try:
        with build_opener(ProxyHandler({}), HTTPSHandler(context=tls)).open(
            url, data, timeout=30
        ) as response:
            return response.status
    except HTTPError as error:
        return error.code
    except OSError:
        return None


def create(cluster, namespace, pod, *flags):
    flags = ("--namespace", namespace, "--filename=-", "--output=json", *flags)
    return cluster.kubectl("create", *flags, input=json.dumps(pod), check=False)


def admitted(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["spec"]


@pytest.fixture(scope="module")
def cluster(installed_chart, tmp_path_factory):
    """The chart's own webhook, pointed at loopback for this module. Only labelled pods reach it."""
    cluster, port, probe_port = installed_chart, free_port(), free_port()

    def point_at(client_config):
        patch = [{"op": "replace", "path": "/webhooks/0/clientConfig", "value": client_config}]
        cluster.kubectl("patch", *WEBHOOK, "--type=json", "--patch", json.dumps(patch))

    original = cluster.get("default", *WEBHOOK)["webhooks"][0]["clientConfig"]
    args = cluster.get(SYSTEM_NAMESPACE, "deployment", "shunter-injector")["spec"]["template"]["spec"]
    args = [*args["containers"][0]["args"], f"--image={args['containers'][0]['image']}"]
    args += ["--host=127.0.0.1", f"--port={port}", f"--probe-port={probe_port}"]
    args += ["--kubeconfig", cluster.kubeconfig_for(SYSTEM_NAMESPACE, "shunter-injector")]
    point_at({"url": f"https://127.0.0.1:{port}{original['service']['path']}"})
    try:
        with Daemon(
            sys.executable, "-m", "shunter", *args, log=tmp_path_factory.mktemp("injector") / "log"
        ) as it:
            it.wait_until(lambda: status_of(f"http://127.0.0.1:{probe_port}/readyz") == 200, "the injector")
            wait_until(
                lambda: create(cluster, "default", a_pod(), "--dry-run=server").returncode == 0,
                "the API server to trust the injector",
            )
            yield cluster
    finally:
        point_at(original)


@pytest.fixture(scope="module")
def team(cluster):
    """A namespace under the restricted profile, with two workflows."""
    name = cluster.create_namespace()
    cluster.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
    cluster.apply(
        name,
        a_backend("large", "models", "large"),
        a_backend("small", "models", "small"),
        a_backend("unused", "unused"),
        a_workflow("support", ["large", "small"]),
        a_workflow("billing", ["small"], secret="ledger"),
    )
    return name


def test_a_labelled_pod_gets_every_workflow_and_the_key_of_every_backend(cluster, team):
    result = create(cluster, team, a_pod(initContainers=[a_container("migrate")]))
    spec = admitted(result)
    assert result.stderr == ""
    sidecar, migrate = spec["initContainers"]
    assert (sidecar["name"], sidecar["restartPolicy"], sidecar["args"]) == ("shunter", "Always", ["router"])
    env = {entry["name"]: entry["value"] for entry in sidecar["env"]}
    assert env["SHUNTER_CONTROLLER_URL"] == "http://shunter-controller.shunter-system.svc:8080"
    assert "SHUNTER_WORKFLOWS" not in env
    assert files_in(spec, "shunter-bundles") == ["shunter-plan-billing.json", "shunter-plan-support.json"]
    assert files_in(spec, "shunter-secrets") == ["ledger/token", "models/large", "models/small", "unused/key"]
    for container in (migrate, *spec["containers"]):
        assert not [mount for mount in container["volumeMounts"] if mount["name"].startswith("shunter")]


def test_the_annotation_narrows_the_mounts_and_may_name_what_is_yet_to_come(cluster, team):
    result = create(cluster, team, a_pod(" support , later,"))
    spec = admitted(result)
    assert 'Warning: shunter: found no AgentWorkflow "later"' in result.stderr
    assert files_in(spec, "shunter-bundles") == ["shunter-plan-later.json", "shunter-plan-support.json"]
    assert files_in(spec, "shunter-secrets") == ["models/large", "models/small"]
    assert {"name": "SHUNTER_WORKFLOWS", "value": "later,support"} in spec["initContainers"][0]["env"]


def test_a_pod_gets_the_secrets_of_workflows_that_its_own_use_as_steps(cluster, namespace):
    def calling(name, callee):
        workflow = a_workflow(name)
        workflow["spec"]["steps"] = [{"name": "tool", "workflow": {"name": callee}}]
        return workflow

    leaf = a_workflow("leaf", ["small"], secret="ledger")
    leaf["spec"]["tools"] = [{"name": "find", "mcp": {"url": "http://library/mcp", "tool": "find"}}]
    leaf["spec"]["tools"][0]["mcp"]["secretHeaders"] = [
        {"name": "Authorization", "secretKeyRef": {"name": "library", "key": "token"}}
    ]
    others = calling("top", "middle"), calling("middle", "leaf"), a_workflow("other", secret="unused")
    cluster.apply(namespace, a_backend("small", "models"), leaf, *others)
    spec = admitted(create(cluster, namespace, a_pod("top"), "--dry-run=server"))
    assert files_in(spec, "shunter-bundles") == ["shunter-plan-top.json"]
    assert files_in(spec, "shunter-secrets") == ["ledger/token", "library/token", "models/key"]


def test_another_namespaces_workflows_are_not_mounted(cluster, team, namespace):
    result = create(cluster, namespace, a_pod())
    assert (
        files_in(admitted(result), "shunter-bundles") == files_in(admitted(result), "shunter-secrets") == []
    )
    assert "found no AgentWorkflow to mount" in result.stderr


def test_the_pods_own_user_and_token_settings_stand(cluster, team):
    context = {"runAsUser": 1234, "fsGroup": 99}
    pod = a_pod(securityContext=context, automountServiceAccountToken=False)
    spec = admitted(create(cluster, team, pod, "--dry-run=server"))
    assert spec["securityContext"] == context
    assert "runAsUser" not in spec["initContainers"][0]["securityContext"]
    sources = [
        source for volume in spec["volumes"] for source in volume.get("projected", {}).get("sources", ())
    ]
    tokens = [source["serviceAccountToken"] for source in sources if "serviceAccountToken" in source]
    assert [token["audience"] for token in tokens] == ["shunter"]


def test_the_sidecar_of_a_root_pod_is_not_root(cluster):
    spec = admitted(create(cluster, "default", a_pod(securityContext={"runAsUser": 0}), "--dry-run=server"))
    assert spec["initContainers"][0]["securityContext"]["runAsUser"] == 65532


def test_a_pod_that_has_the_sidecar_comes_back_the_same(cluster, team):
    first = admitted(create(cluster, team, a_pod(automountServiceAccountToken=False), "--dry-run=server"))
    assert admitted(create(cluster, team, a_pod(**first), "--dry-run=server")) == first


def test_other_pods_are_left_alone(cluster, team):
    for namespace, pod in [
        (team, a_pod(labelled=False)),
        ("kube-system", a_pod()),
        (SYSTEM_NAMESPACE, a_pod()),
    ]:
        assert "initContainers" not in admitted(create(cluster, namespace, pod, "--dry-run=server"))


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        (a_pod("support billing"), "'support billing', which is not a valid name"),
        (a_pod("other/support"), "not a valid name"),
        (a_pod(" "), "remove it to get every workflow"),
        (a_pod(hostNetwork=True), "hostNetwork pod cannot have the sidecar"),
        (a_pod(containers=[a_container("shunter")]), "rename yours"),
        (a_pod(initContainers=[a_container("shunter")]), "rename yours"),
        (a_pod(containers=[a_container(ports=[{"containerPort": 8700}])]), "uses port 8700"),
        (
            a_pod(containers=[a_container(volumeMounts=[{"name": "shunter-secrets", "mountPath": "/s"}])]),
            'mounts "shunter-secrets"',
        ),
    ],
)
def test_a_pod_that_cannot_take_the_sidecar_is_told_why(cluster, team, pod, message):
    result = create(cluster, team, pod)
    assert result.returncode != 0
    assert message in result.stderr


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"request": {"uid": "1", "namespace": "default", "object": 3}}']
)
def test_a_malformed_review_gets_a_400(cluster, body):
    client = cluster.get("default", *WEBHOOK)["webhooks"][0]["clientConfig"]
    tls = ssl.create_default_context(cadata=b64decode(client["caBundle"]).decode())
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    assert status_of(client["url"], body, tls) == 400
