"""Pure: what Kubernetes' own objects say about the pods that serve a fleet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from shunter.load.fleets import Address, Place, authority
from shunter.load.scaling import Replicas
from shunter.runtime.kube.client import Object

SCALABLE = "shunter.dev/scalable"

_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


@dataclass(frozen=True)
class Workload:
    """A Deployment or a StatefulSet."""

    version: str
    replicas: Replicas
    pods: frozenset[str]
    ready_pods: frozenset[str]
    gpus: int | None  # of one replica
    opted_in: bool
    writer: str  # who last set its replica count

    @property
    def steady(self) -> bool:
        return len(self.pods) == self.replicas.desired == self.replicas.ready


def pod_selector(body: Object) -> str:
    selector = body["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        terms.append(_OPERATORS[term["operator"]].format(term["key"], ",".join(term.get("values", ()))))
    return ",".join(terms)


def workload_of(body: Object, selected: Iterable[Object]) -> Workload:
    metadata, desired = body["metadata"], body["spec"]["replicas"]
    pods = [
        pod
        for pod in selected
        if _owns(body, pod) and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    ]
    staying = [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]
    ready = [pod for pod in staying if _condition(pod, "Ready").get("status") == "True"]
    refused = sum(_condition(pod, "PodScheduled").get("reason") == "Unschedulable" for pod in staying)
    surplus = max(0, len(staying) - desired)
    return Workload(
        metadata["resourceVersion"],
        # A rollout's extra pod may be the one that cannot be placed, and that costs no capacity.
        Replicas(desired, len(ready), max(0, refused - surplus), len(pods) - len(staying) + surplus),
        frozenset(pod["metadata"]["name"] for pod in pods),
        frozenset(pod["metadata"]["name"] for pod in ready),
        _gpus(body["spec"]["template"]["spec"]),
        metadata.get("annotations", {}).get(SCALABLE) == "true",
        _writer(metadata),
    )


def autoscaler_of(kind: str, name: str, autoscalers: Iterable[Object]) -> str | None:
    """The name of a HorizontalPodAutoscaler of that workload. KEDA works through one too."""
    for autoscaler in autoscalers:
        target = autoscaler["spec"]["scaleTargetRef"]
        if (target["kind"], target["name"]) == (kind, name):
            return str(autoscaler["metadata"]["name"])
    return None


def place_of(address: Address, service: Object | None, slices: Sequence[Object]) -> Place:
    """Where a URL leads. Through a Service each scrape would see one pod, so its pods are read one by one."""
    named = address.service
    if named is None or (service is None and not named.certain):
        return Place((address.authority,))
    place = Place((), namespace=named.namespace, service=named.name)
    if service is None:
        return place
    host = address.host if "." in address.host else f"{named.name}.{named.namespace}.svc"
    through_service = (authority(host, address.port),)
    ports = [
        port.get("name", "") for port in service["spec"].get("ports", ()) if port["port"] == address.port
    ]
    if not slices or not ports:
        return replace(place, servers=through_service)
    servers, pods = dict[str, str](), set[str]()
    for part in sorted(slices, key=lambda part: part["addressType"]):  # a dual-stack pod is in two
        numbers = [port.get("port") for port in part.get("ports") or () if port.get("name", "") in ports]
        for endpoint in (part.get("endpoints") or ()) if numbers and numbers[0] else ():
            ip, pod = endpoint["addresses"][0], endpoint.get("targetRef", {}).get("name")
            if pod:
                pods.add(pod)
            if endpoint.get("conditions", {}).get("ready", True):
                servers.setdefault(pod or ip, authority(ip, numbers[0]))
    place = replace(place, pods=frozenset(pods), ready_pods=frozenset(pods & servers.keys()))
    if address.scheme == "https" and servers:  # its certificate does not name pods' addresses
        return replace(place, servers=through_service, behind_each=len(servers))
    return replace(place, servers=tuple(sorted(servers.values())))


def narrowed(place: Place, namespace: str, workload: Workload) -> Place:
    """A workload's own pods say more than a URL does."""
    if not workload.pods:
        return place
    behind_each = place.behind_each if place.pods else max(1, workload.replicas.ready)
    return Place(
        place.servers,
        behind_each if len(place.servers) == 1 else 1,
        namespace,
        pods=workload.pods,
        pods_of_target=True,
        ready_pods=workload.ready_pods,
    )


def _owns(body: Object, pod: Object) -> bool:
    """Selectors may overlap. A Deployment owns its pods through ReplicaSets, which are named after it."""
    digest = pod["metadata"].get("labels", {}).get("pod-template-hash", "")
    replica_set = f"{body['metadata']['name'][: 252 - len(digest)]}-{digest}"
    return any(
        owner["uid"] == body["metadata"]["uid"]
        or (body["kind"], owner["kind"], owner["name"]) == ("Deployment", "ReplicaSet", replica_set)
        for owner in pod["metadata"].get("ownerReferences", ())
    )


def _condition(pod: Object, kind: str) -> Object:
    return next((one for one in pod.get("status", {}).get("conditions", ()) if one["type"] == kind), {})


def _gpus(pod_spec: Object) -> int | None:
    limits = [
        str(amount)
        for container in pod_spec["containers"]
        for name, amount in container.get("resources", {}).get("limits", {}).items()
        if name.endswith("/gpu")
    ]
    return sum(map(int, limits)) if limits and all(map(str.isdecimal, limits)) else None


def _writer(metadata: Object) -> str:
    for entry in reversed(metadata.get("managedFields", ())):
        if "f:replicas" in entry.get("fieldsV1", {}).get("f:spec", {}):
            return str(entry.get("manager", ""))
    return ""
