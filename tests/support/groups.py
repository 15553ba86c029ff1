"""A small kind with the shape of a LeaderWorkerSet, and its pods. No controller acts on it."""

from shunter.controller.workloads import SCALABLE
from shunter.runtime.kube.kinds import Kind

SETS = Kind("leaderworkerset.x-k8s.io", "v1", "leaderworkersets")
TARGET = {"apiVersion": f"{SETS.group}/v1", "kind": "LeaderWorkerSet", "name": "large"}

_SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.hpaPodSelector",
}
_VERSION = {
    "name": "v1",
    "served": True,
    "storage": True,
    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    "subresources": {"status": {}, "scale": _SCALE},
}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"{SETS.plural}.{SETS.group}"},
    "spec": {
        "group": SETS.group,
        "scope": "Namespaced",
        "names": {"kind": TARGET["kind"], "plural": SETS.plural},
        "versions": [_VERSION],
    },
}


def a_template(gpus=None):
    limits = {"resources": {"limits": {"nvidia.com/gpu": gpus}}} if gpus else {}
    return {"spec": {"containers": [{"name": "model", "image": "model"} | limits]}}


def a_leader_worker_set(**group):
    return {
        "apiVersion": TARGET["apiVersion"],
        "kind": TARGET["kind"],
        "metadata": {"name": "large", "annotations": {SCALABLE: "true"}},
        "spec": {"replicas": 1, "leaderWorkerTemplate": group},
    }


def a_group_pod(group, worker, ready=True):
    own = {"name": "large", "group-index": str(group), "worker-index": str(worker)}
    labels = {f"leaderworkerset.sigs.k8s.io/{name}": value for name, value in own.items()}
    return a_template() | {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"large-{group}-{worker}", "labels": labels},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]},
    }
