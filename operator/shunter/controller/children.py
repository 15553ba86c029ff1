"""Pure builders for the objects that the controller creates. They carry none of their owner's labels."""

from shunter.runtime.kube.client import Object
from shunter.spec.kinds.base import API_VERSION
from shunter.spec.kinds.workflow import AgentWorkflow

LABELS = {"app.kubernetes.io/managed-by": "shunter"}
OUR_CONFIG_MAPS = ",".join(f"{key}={value}" for key, value in LABELS.items())


def owned_config_map(workflow: Object, name: str, content: Object, existing: Object | None) -> Object:
    """What the ConfigMap should be. Labels and annotations that others added to `existing` are kept."""
    owner = workflow["metadata"]
    kept = existing["metadata"] if existing else {}
    reference = {
        "apiVersion": API_VERSION,
        "kind": AgentWorkflow.kind,
        "name": owner["name"],
        "uid": owner["uid"],
        "controller": True,
    }
    metadata = kept | {
        "name": name,
        "namespace": owner["namespace"],
        "labels": kept.get("labels", {}) | LABELS,
        "ownerReferences": [reference],
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata} | content


def differs(desired: Object, existing: Object) -> bool:
    return any(
        desired.get(field) != existing.get(field) for field in ("metadata", "data", "binaryData", "immutable")
    )


def may_overwrite(workflow: Object, config_map: Object) -> bool:
    """Whether it is, or was until someone altered it, this workflow's."""
    metadata = config_map["metadata"]
    owners = metadata.get("ownerReferences", [])
    return (
        LABELS.items() <= metadata.get("labels", {}).items()
        or any(owner["kind"] == AgentWorkflow.kind for owner in owners)
        or workflow.get("status", {}).get("plan", {}).get("configMap") == metadata["name"]
    )


def event_for(body: Object, reason: str, message: str, now: str, *, warning: bool) -> Object:
    metadata = body["metadata"]
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": metadata["name"][:200].rstrip(".-") + "-"},
        "involvedObject": {"apiVersion": body["apiVersion"], "kind": body["kind"]}
        | {field: metadata[field] for field in ("namespace", "name", "uid")},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:1024],
        "source": {"component": "shunter"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
