import json

import pytest

from shunter.spec.manifests.findings import ManifestError
from tests.support.injected import inject, stream, values
from tests.support.injector import a_backend, a_container, a_pod, a_workflow, files_in

DEPLOYMENT = """\
# The application.
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels:
        app: app
        shunter.dev/inject: "true"  # asks for the sidecar
    spec:
      enableServiceLinks: no
      containers:
        - name: app
          image: app
          env:
            - {name: COUNTRY, value: "no"}
            - {name: VERSION, value: '1.10'}
            - {name: SINCE, value: 2024-01-01}
      volumes:
        - name: config
          configMap: {name: config, defaultMode: 0644}
"""
OTHER = """\
kind:    ConfigMap   # spaced oddly
apiVersion: v1
metadata: {name: config}
data:
    script: |+
        ---
        echo 日本

"""


def test_only_the_sidecar_is_added_and_every_line_is_kept():
    result = inject(stream(DEPLOYMENT, OTHER, a_workflow("support")))
    assert result.stderr == ""
    assert f"---\n{OTHER}---\n" in result.stdout
    written = iter(result.stdout.splitlines())
    assert all(line in written for line in DEPLOYMENT.splitlines())
    spec = values(result.stdout)[0]["spec"]["template"]["spec"]
    assert files_in(spec, "shunter-bundles") == ["shunter-plan-support.json"]
    assert "env" not in spec["initContainers"][0]


def test_running_again_changes_nothing_and_a_new_image_changes_only_that():
    once = inject(stream(DEPLOYMENT, OTHER, a_pod(), a_workflow("support")), "--image", "router:1").stdout
    assert inject(once, "--image", "router:1").stdout == once
    assert inject(once, "--image", "router:2").stdout == once.replace("router:1", "router:2")


def test_json_has_the_values_that_kubectl_would_send():
    result = inject(stream(DEPLOYMENT), "-o", "json", "--controller-url", "http://controller:8080")
    [deployment] = json.loads(result.stdout)["items"]
    spec = deployment["spec"]["template"]["spec"]
    assert (spec["enableServiceLinks"], spec["volumes"][0]["configMap"]["defaultMode"]) == (False, 0o644)
    assert [entry["value"] for entry in spec["containers"][0]["env"]] == ["no", "1.10", "2024-01-01"]
    assert spec["initContainers"][0]["env"] == [
        {"name": "SHUNTER_CONTROLLER_URL", "value": "http://controller:8080"}
    ]


def test_in_a_list_a_pod_that_shares_an_anchor_is_not_given_a_sidecar():
    text = """\
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: a, labels: {shunter.dev/inject: "true"}}
  spec: &spec
    containers: [{name: app, image: app}]
- {apiVersion: v1, kind: Pod, metadata: {name: b}, spec: *spec}
"""
    labelled, other = values(inject(text).stdout)[0]["items"]
    assert labelled["spec"]["initContainers"][0]["name"] == "shunter"
    assert other["spec"] == {"containers": [{"name": "app", "image": "app"}]}


def test_workflows_come_from_any_file_but_not_from_another_namespace(tmp_path):
    pod, here, elsewhere = a_pod(), a_workflow("here"), a_workflow("elsewhere")
    pod["metadata"]["namespace"] = here["metadata"]["namespace"] = "team"
    elsewhere["metadata"]["namespace"] = "other"
    (tmp_path / "a.json").write_text(json.dumps(pod, indent="\t") + json.dumps(here))
    (tmp_path / "b.yaml").write_bytes(
        stream(elsewhere, a_workflow("anywhere")).replace("\n", "\r\n").encode("utf-8-sig")
    )
    objects = values(inject("", "-f", str(tmp_path)).stdout)
    assert len(objects) == 4
    assert files_in(objects[0]["spec"], "shunter-bundles") == [
        "shunter-plan-anywhere.json",
        "shunter-plan-here.json",
    ]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (OTHER, "no pod or pod template has the label"),
        (DEPLOYMENT, "<stdin>:8: found no AgentWorkflow to mount"),
        (stream(a_pod("suport"), a_workflow("support")), 'did you mean "support"?'),
        (stream(a_pod(), a_workflow("support", ["large"])), 'found no ModelBackend "large"'),
        (
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {labels: {shunter.dev/inject: 'true'}}",
            "counts only under spec.template.metadata.labels",
        ),
    ],
)
def test_what_is_probably_a_mistake_gets_a_note(text, note):
    result = inject(text)
    assert result.exit_code == 0
    assert note in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DEPLOYMENT.replace('"true"', "true"), '<stdin>:12: a label is text: write "true" in quotes'),
        (DEPLOYMENT.replace("enableServiceLinks: no", "hostNetwork: yes"), "<stdin>:13: a hostNetwork pod"),
        (DEPLOYMENT.replace("enableServiceLinks: no", "volumes: []"), 'duplicate key "volumes"'),
        (stream(a_pod("Support")), "not a valid name"),
        (stream(a_pod(containers=["app"])), "not a valid pod"),
        (stream(a_pod(volumes={"name": "v"})), "not a valid pod"),
        (stream(a_pod() | {"spec": None}), "not a valid pod"),
        (stream(a_pod(containers=[a_container("shunter")])), "rename yours"),
        (stream(a_pod(), a_workflow("support", secret="Bad Name")), "<stdin>:4: "),
        ("a: [1", "<stdin>:1: "),
    ],
)
def test_bad_input_gives_its_line_and_cause(text, message):
    with pytest.raises(ManifestError) as caught:
        inject(text)
    assert message in str(caught.value)


@pytest.mark.parametrize("workflows", [[], [a_workflow("support", ["small"])]])
def test_every_secret_that_a_backend_names_is_mounted(workflows):
    backend = a_backend("small", "key", "k")
    backend["spec"]["secretHeaders"] = [{"name": "X-Team", "secretKeyRef": {"name": "team", "key": "id"}}]
    backend["spec"]["tls"] = {"caSecretRef": {"name": "ca", "key": "pem"}}
    pod = a_pod()
    if workflows:
        pod["metadata"]["annotations"] = {"shunter.dev/workflows": "support"}
    spec = values(inject(stream(pod, backend, *workflows)).stdout)[0]["spec"]
    assert files_in(spec, "shunter-secrets") == ["ca/pem", "key/k", "team/id"]
