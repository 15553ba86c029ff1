"""The chart's own pods work as built: in the image, as a user with no name, on a read-only filesystem."""

import json

from e2e.cluster.tenant import Tenant
from testbed.kube import SYSTEM_NAMESPACE


def test_the_controller_watches_and_plans_without_complaint(support: Tenant) -> None:
    """Its periodic relist would hide broken watches from every other test, and only slow them down."""
    log = support.kube.kubectl(
        "logs", support.kube.leading_controller(), f"--namespace={SYSTEM_NAMESPACE}"
    ).stdout
    entries = [json.loads(line) for line in log.splitlines()]

    assert any(support.namespace in entry["message"] for entry in entries)
    assert [entry for entry in entries if entry["logger"] == "shunter.controller.watch"] == []


def test_no_pod_of_the_chart_has_restarted(support: Tenant) -> None:
    pods = support.kube.get(SYSTEM_NAMESPACE, "pods")["items"]

    assert {status["restartCount"] for pod in pods for status in pod["status"]["containerStatuses"]} == {0}
