"""The cluster's one Helm release. It is upgraded only when a test wants other values."""

import json

from e2e.cluster.resources import Object, an_idle_pod
from testbed.kube import SYSTEM_NAMESPACE, Kube
from testbed.processes import wait_until


class Release:
    def __init__(self, kube: Kube, image: str, prometheus_url: str) -> None:
        self.kube, self.image = kube, image
        self._prometheus_url = prometheus_url
        self._installed: Object | None = None

    def install(self, **values: object) -> None:
        """Return once every pod of the chart runs the image under test with these values, and no others."""
        if values == self._installed:
            return
        self._installed = None
        repository, tag = self.image.split(":")
        self.kube.install_chart(
            f"--set-json={json.dumps(values)}",
            f"--set-string=image.repository={repository},image.tag={tag},image.pullPolicy=Never",
            f"--set-string=prometheus.url={self._prometheus_url}",
            "--set=collector.persistence.enabled=false",  # the one-node cluster has no provisioner
            # On a kept cluster, an interrupted test may have left `kubectl scale` as the owner of a field.
            "--force-conflicts",
        )
        self.kube.kubectl("rollout", "status", "deployment", "-n", SYSTEM_NAMESPACE, "--timeout=180s")
        wait_until(self._has_only_new_pods, "the pods of earlier values to end")
        # A Service starts to route a moment after its pods are ready.
        wait_until(self._admits_pods, "the webhook to answer")
        self._installed = values

    def _has_only_new_pods(self) -> bool:
        pods = self.kube.get(SYSTEM_NAMESPACE, "pods")["items"]
        return not any("deletionTimestamp" in pod["metadata"] for pod in pods)

    def _admits_pods(self) -> bool:
        probe = json.dumps(an_idle_pod("probe", self.image))
        admit = ("create", "--dry-run=server", "--filename=-")
        return self.kube.kubectl(*admit, input=probe, check=False).returncode == 0
