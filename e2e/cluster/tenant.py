"""What a team does in its namespace: apply resources, start pods, and call the sidecar from inside them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from e2e.cluster.resources import Object, an_idle_pod
from testbed.kube import Kube
from testbed.processes import wait_until

SIDECAR = "shunter"

_CLIENT = """
import http.client, sys
method, path, body = sys.argv[1:]
sidecar = http.client.HTTPConnection("127.0.0.1", 8700, timeout=200)
sidecar.request(method, path, body or None, {"Content-Type": "application/json"})
print(sidecar.getresponse().read().decode())
"""


def call_sidecar(path: str, body: Object | None = None) -> list[str]:
    """A command that makes one request, with no retry, and prints the reply."""
    return ["python", "-c", _CLIENT, *(("POST", path, json.dumps(body)) if body else ("GET", path, ""))]


@dataclass(frozen=True)
class Tenant:
    kube: Kube
    namespace: str
    image: str

    def kubectl(self, *args: str) -> str:
        return self.kube.kubectl(f"--namespace={self.namespace}", *args).stdout

    def get(self, *what: str) -> Any:
        return self.kube.get(self.namespace, *what)

    def apply(self, *objects: Object) -> None:
        self.kube.apply(self.namespace, *objects)

    def until_planned(self, workflow: str) -> Object:
        """Wait until the workflow's current spec is Ready, and return the plan in its status."""
        self.kubectl("wait", "--for=condition=Ready", f"agentworkflow/{workflow}", "--timeout=120s")
        return self.get("agentworkflow", workflow)["status"]["plan"]

    def set_max_cost(self, workflow: str, limit: float) -> Object:
        patch = json.dumps({"spec": {"objective": {"maxCost": limit}}})
        self.kubectl("patch", "agentworkflow", workflow, "--type=merge", f"--patch={patch}")
        return self.until_planned(workflow)

    def start_app(self, name: str = "app") -> "App":
        self.apply(an_idle_pod(name, self.image))
        self.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")
        return App(self, name)


@contextmanager
def new_tenant(kube: Kube, image: str) -> Iterator[Tenant]:
    """A new namespace that admits only pods of the restricted Pod Security profile."""
    namespace = kube.create_namespace()
    try:
        kube.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
        yield Tenant(kube, namespace, image)
    finally:
        kube.kubectl("delete", "namespace", namespace, "--wait=false")


@dataclass(frozen=True)
class App:
    """A running pod with the sidecar."""

    tenant: Tenant
    name: str

    def call(self, path: str, body: Object | None = None) -> Object:
        return json.loads(
            self.tenant.kubectl("exec", self.name, "--container=app", "--", *call_sidecar(path, body))
        )

    def run(self, workflow: str, *outputs: str, **inputs: Any) -> Object:
        return self.call(f"/v1/workflows/{workflow}/runs", {"inputs": inputs, "outputs": outputs})

    def until_serving(self, workflow: str, revision: str) -> None:
        wait_until(
            lambda: self.call("/readyz").get("workflows", {}).get(workflow) == revision,
            f"the sidecar to serve revision {revision} of {workflow}",
        )

    def sidecar_status(self) -> Object:
        statuses = self.tenant.get("pod", self.name)["status"]["initContainerStatuses"]
        return next(status for status in statuses if status["name"] == SIDECAR)

    def restart_sidecar(self) -> None:
        """End the sidecar's process, and wait for the kubelet to start another in the same pod."""
        restarts = self.sidecar_status()["restartCount"]
        stop = ("exec", self.name, f"--container={SIDECAR}", "--", "sh", "-c", "kill -TERM 1")
        # The container may end before the command has reported back.
        self.tenant.kube.kubectl(f"--namespace={self.tenant.namespace}", *stop, check=False)
        wait_until(
            lambda: (status := self.sidecar_status())["restartCount"] > restarts and status["started"],
            "the sidecar to restart",
        )
