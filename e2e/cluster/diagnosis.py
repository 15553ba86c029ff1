"""What to read when a cluster test fails, gathered before the cluster goes."""

import json
from collections.abc import Iterator

from testbed.kube import SYSTEM_NAMESPACE, Kube


def describe_cluster(kube: Kube) -> Iterator[tuple[str, str]]:
    """Yield titled sections. It never raises for a command that fails, since the cluster may be the fault."""

    def show(*args: str) -> str:
        result = kube.kubectl("--request-timeout=20s", *args, check=False)
        return result.stdout + result.stderr

    yield "pods", show("get", "pods", "--all-namespaces", "--output=wide")
    listing = kube.kubectl("--request-timeout=20s", "get", "namespaces", "--output=json", check=False)
    for namespace in json.loads(listing.stdout or "{}").get("items", []):
        name = namespace["metadata"]["name"]
        if namespace["status"]["phase"] != "Active" or not (
            name == SYSTEM_NAMESPACE or name.startswith("test-")
        ):
            continue
        scope = f"--namespace={name}"
        yield (
            f"resources in {name}",
            show("get", "agentworkflows,modelbackends,modelgrants,profiles", scope, "--output=wide"),
        )
        yield f"events in {name}", show("events", scope)
        for pod in kube.kubectl("get", "pods", scope, "--output=name", check=False).stdout.split():
            logs = ("logs", pod, scope, "--all-containers", "--prefix", "--ignore-errors", "--tail=50")
            yield f"log of {name}/{pod}", show(*logs)
            earlier = kube.kubectl(*logs, "--previous", check=False).stdout.splitlines()
            # A container that never restarted gives an error line, which has no prefix.
            if lines := [line for line in earlier if line.startswith("[")]:
                yield f"log of {name}/{pod} before its restart", "\n".join(lines)
