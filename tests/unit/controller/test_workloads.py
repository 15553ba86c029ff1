"""Replicas and GPUs of kinds other than Deployments and StatefulSets."""

import pytest

from shunter.controller.targets import Found
from shunter.controller.workloads import pod_selector, workload_of
from shunter.load.scaling import Replicas
from shunter.runtime.kube.kinds import Kind
from tests.support.groups import a_group_pod, a_leader_worker_set, a_template

KIND = Kind("example.com", "v1", "things")


def found(body, **status):
    body["metadata"] |= {"resourceVersion": "1", "uid": "u"}
    return Found(KIND, body, {"spec": {"replicas": 2}, "status": status})


@pytest.mark.parametrize(
    ("group", "gpus"),
    [
        ({"size": 4, "workerTemplate": a_template(8)}, 32),
        ({"size": 3, "leaderTemplate": a_template(1), "workerTemplate": a_template(8)}, 17),
        ({"size": 3, "leaderTemplate": a_template(), "workerTemplate": a_template(8)}, 16),
        ({"workerTemplate": a_template(8)}, 8),
        ({"size": 2, "workerTemplate": a_template()}, None),
        ({"size": "many", "workerTemplate": "text"}, None),
    ],
)
def test_a_groups_gpus_are_its_leaders_and_its_workers(group, gpus):
    assert workload_of(found(a_leader_worker_set(**group)), []).gpus == gpus


def test_a_group_is_ready_when_all_its_pods_are_and_holds_its_gpus_until_all_are_gone():
    pods = [
        a_group_pod(0, 1),
        a_group_pod(0, 0),
        a_group_pod(1, 0),
        a_group_pod(1, 1, ready=False),
        a_group_pod(2, 1),
    ]
    workload = workload_of(found(a_leader_worker_set(size=2)), pods)
    assert workload.replicas == Replicas(desired=2, ready=1, leaving=1)
    assert (workload.pods, workload.ready_pods) == ({"large-0-0", "large-1-0"}, {"large-0-0"})


def test_another_kinds_pods_are_those_that_its_scale_selects():
    thing = found({"metadata": {"name": "a"}, "spec": {"template": a_template(2)}}, selector="app=a")
    workload = workload_of(thing, [a_group_pod(0, 0)])
    assert (pod_selector(thing), workload.replicas, workload.gpus) == ("app=a", Replicas(2, 1), 2)


def test_a_kind_with_no_selector_is_taken_at_its_word():
    thing = found({"metadata": {"name": "a"}, "status": {"readyReplicas": 1}}, replicas=3)
    assert pod_selector(thing) is None
    assert workload_of(thing, None).replicas == Replicas(desired=2, ready=1, leaving=1)


def a_dated_pod(condition, **status):
    """It was created at second 100, and its condition dates from second 160."""
    pod = a_group_pod(0, 0)
    pod["metadata"] |= {"uid": "p", "creationTimestamp": "1970-01-01T00:01:40Z"}
    return pod | {
        "status": {"conditions": [condition | {"lastTransitionTime": "1970-01-01T00:02:40Z"}]} | status
    }


@pytest.mark.parametrize(("now", "refused"), [(759, 0), (760, 1)])
def test_a_pod_that_waits_for_a_node_counts_as_loading_for_ten_minutes(now, refused):
    pod = a_dated_pod({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"})
    assert workload_of(found(a_leader_worker_set()), [pod], now).replicas.unschedulable == refused


@pytest.mark.parametrize(("restarts", "starts"), [(0, {"p": 60}), (1, {})])
def test_a_start_lasts_from_creation_to_ready_unless_a_container_restarted(restarts, starts):
    pod = a_dated_pod({"type": "Ready", "status": "True"}, containerStatuses=[{"restartCount": restarts}])
    assert workload_of(found(a_leader_worker_set()), [pod]).starts == starts
