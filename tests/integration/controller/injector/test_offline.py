"""What `shunter inject` prints, given to the API server."""

from tests.support.injected import inject, stream, values
from tests.support.injector import a_backend, a_pod, a_workflow, files_in


def a_workload(kind):
    pod = a_pod()
    template = {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}
    spec, version = {"selector": {"matchLabels": pod["metadata"]["labels"]}, "template": template}, "apps/v1"
    if kind.endswith("Job"):
        template["spec"]["restartPolicy"] = "Never"
        spec, version = {"template": template}, "batch/v1"
    if kind == "CronJob":
        spec = {"schedule": "0 * * * *", "jobTemplate": {"spec": spec}}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "app"}, "spec": spec}


def test_kubectl_and_the_api_server_accept_every_kind(installed_chart, namespace):
    installed_chart.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
    kinds = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"]
    # Unquoted, these names would reach the API server as a boolean and as numbers.
    resources = [a_workflow("support", ["small"], secret="no", key="1e3"), a_backend("small", "010", "on")]
    for output in ("text", "json"):
        text = inject(stream(*map(a_workload, kinds), *resources), "-o", output).stdout
        assert text.count("/var/run/shunter/bundles") == len(kinds)
        flags = ("--namespace", namespace, "--dry-run=server", "--filename=-", "--output=json")
        result = installed_chart.kubectl("create", *flags, input=text)
        assert result.stderr == ""
        spec = values(result.stdout)[0]["spec"]["template"]["spec"]
        assert files_in(spec, "shunter-secrets") == ["010/on", "no/1e3"]
