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
