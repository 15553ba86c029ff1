"""What is done to the cluster. Each returns when what it broke is whole again."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from e2e.cluster.resources import Object
from e2e.cluster.tenant import Tenant
from testbed.kube import CHART, RELEASE, SYSTEM_NAMESPACE
from testbed.one_node import API_SERVER_DOWN
from testbed.processes import run, wait_until
from testbed.prometheus import Prometheus

OUTAGE_SECONDS = 30


@dataclass(frozen=True)
class Faults:
    tenant: Tenant
    prometheus: Prometheus

    def all(self) -> dict[str, Callable[[], None]]:
        ours, theirs = "app.kubernetes.io/component=", self.tenant.namespace
        return {
            "None": lambda: time.sleep(10),
            "Both controllers are killed": lambda: self._kill(SYSTEM_NAMESPACE, ours + "controller"),
            "Both injectors are killed": lambda: self._kill(SYSTEM_NAMESPACE, ours + "injector"),
            "The collector is killed": lambda: self._kill(SYSTEM_NAMESPACE, ours + "collector"),
            f"Prometheus is away for {OUTAGE_SECONDS} s": self._lose_prometheus,
            f"The API server is away for {OUTAGE_SECONDS} s": self._lose_api_server,
            "One of a backend's two replicas is killed": lambda: self._kill(theirs, "app=large", most=1),
            "All of a backend is killed": lambda: self._kill(theirs, "app=large"),
            "The shared routers are rolled": lambda: self._roll("shunter-router"),
            "The application and its sidecar are rolled": lambda: self._roll("app"),
            "The chart is upgraded": lambda: self._helm(
                "upgrade", CHART, "--reuse-values", "--set=logLevel=warning"
            ),
            "The chart is rolled back": lambda: self._helm("rollback"),
        }

    def _pods(self, namespace: str, *selection: str) -> list[Object]:
        return self.tenant.kube.get(namespace, "pods", *selection)["items"]

    def _kill(self, namespace: str, selector: str, most: int | None = None) -> None:
        """With SIGKILL, through the node's runtime. Deleting a pod would give it time to tidy up."""
        victims = {
            pod["metadata"]["name"]: _status(pod) for pod in self._pods(namespace, "-l", selector)[:most]
        }
        assert victims
        for status in victims.values():
            container = status["containerID"].removeprefix("containerd://")
            run("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", container)

        def are_back() -> bool:
            now = {pod["metadata"]["name"]: _status(pod) for pod in self._pods(namespace, "-l", selector)}
            return all(
                now[n]["ready"] and now[n]["restartCount"] > was["restartCount"] for n, was in victims.items()
            )

        wait_until(are_back, f"{selector} to restart", timeout=300)

    def _lose_prometheus(self) -> None:
        self.prometheus.kill()
        time.sleep(OUTAGE_SECONDS)
        self.prometheus.start()
        self.tenant.kubectl("wait", "--for=condition=LoadKnown", "modelbackend/large", "--timeout=180s")

    def _lose_api_server(self) -> None:
        kube = self.tenant.kube

        def answers() -> bool:
            return kube.kubectl("get", "--raw=/readyz", "--request-timeout=3s", check=False).returncode == 0

        (marker := kube.kubeconfig.with_name(API_SERVER_DOWN)).touch()
        try:
            wait_until(lambda: not answers(), "the API server to end")
            time.sleep(OUTAGE_SECONDS)
        finally:
            marker.unlink()
        wait_until(answers, "the API server to return")

    def _roll(self, deployment: str) -> None:
        self.tenant.kubectl("rollout", "restart", f"deployment/{deployment}")
        self._settle(self.tenant.namespace)

    def _helm(self, verb: str, *args: object) -> None:
        self.tenant.kube.helm(
            verb, RELEASE, *map(str, args), f"--namespace={SYSTEM_NAMESPACE}", "--force-conflicts"
        )

        for namespace in (SYSTEM_NAMESPACE, self.tenant.namespace):
            self._settle(namespace)

    def _settle(self, namespace: str) -> None:
        self.tenant.kube.kubectl("rollout", "status", "deployment", "-n", namespace, "--timeout=300s")
        wait_until(
            lambda: not any("deletionTimestamp" in pod["metadata"] for pod in self._pods(namespace)),
            "old pods to leave",
            timeout=300,
        )


def _status(pod: Object) -> Object:
    return next(iter(pod["status"].get("containerStatuses", ())), {})
