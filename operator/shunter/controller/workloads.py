"""Pure: what Kubernetes' own objects say about the pods that serve a fleet."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from shunter.controller.targets import Found
from shunter.load.fleets import Address, Place, authority
from shunter.load.scaling import Replicas
from shunter.runtime.kube.client import Object
from shunter.runtime.kube.kinds import Kind

SCALABLE = "shunter.dev/scalable"
GRACE_SECONDS = 600.0  # a pod that waits for a new node counts as loading for this long
LONGEST_START_SECONDS = 3600.0  # a pod that turned ready later than this had been ready before

_GROUPS = "leaderworkerset.sigs.k8s.io"  # the prefix of a LeaderWorkerSet's labels

_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


@dataclass(frozen=True)
class Workload:
    """A replica is a pod, or a LeaderWorkerSet's group, which goes by its leader's name."""

    kind: Kind
    version: str
    replicas: Replicas
    pods: frozenset[str]
    ready_pods: frozenset[str]
    gpus: int | None  # of one replica
    opted_in: bool
    writer: str  # who last set its replica count
    starts: Mapping[str, float] = field(
        default_factory=dict
    )  # seconds that ready replicas took, oldest first

    @property
    def steady(self) -> bool:
        return len(self.pods) == self.replicas.desired == self.replicas.ready


def pod_selector(found: Found) -> str | None:
    """None if its kind does not say which pods are its own."""
    if _group_size(found.body):  # its /scale selects only the leaders
        return f"{_GROUPS}/name={found.body['metadata']['name']}"
    if found.scale:
        return found.scale.get("status", {}).get("selector") or None
    selector = found.body["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        terms.append(_OPERATORS[term["operator"]].format(term["key"], ",".join(term.get("values", ()))))
    return ",".join(terms)


def workload_of(found: Found, selected: Iterable[Object] | None, now: float = math.inf) -> Workload:
    """`now` is the wall clock's. Without it, no pod is within its grace."""
    body, desired = found.body, found.desired
    metadata, size = body["metadata"], _group_size(body) or 1
    units = _by_replica(found, selected or ())
    staying = [unit for unit in units if _leads(unit[0]) and not _is_leaving(unit[0])]
    ready = [unit for unit in staying if len(unit) >= size and all(map(_is_ready, unit))]
    refused = sum(any(_is_refused(pod, now) for pod in unit) for unit in staying)
    surplus = max(0, len(staying) - desired)
    # A rollout's extra pod may be the one that cannot be placed, and that costs no capacity.
    replicas = Replicas(desired, len(ready), max(0, refused - surplus), len(units) - len(staying) + surplus)
    gpus = [(count, _gpus(spec)) for count, spec in pod_specs(body)]
    return Workload(
        found.kind,
        metadata["resourceVersion"],
        _as_it_says(found) if selected is None else replicas,
        frozenset(unit[0]["metadata"]["name"] for unit in units if _leads(unit[0])),
        frozenset(unit[0]["metadata"]["name"] for unit in ready),
        None if all(each is None for _, each in gpus) else sum(count * (each or 0) for count, each in gpus),
        metadata.get("annotations", {}).get(SCALABLE) == "true",
        _writer(metadata),
        _starts(ready),
    )


def pod_specs(body: Object) -> list[tuple[int, Object]]:
    """Those of one replica, each with how many pods have it, and first the one that takes calls."""
    spec = body.get("spec", {})
    templates = [(1, spec.get("template"))]
    if size := _group_size(body):
        group = spec["leaderWorkerTemplate"]
        workers = group.get("workerTemplate")
        templates = [(1, group.get("leaderTemplate") or workers), (size - 1, workers)]
    specs = []
    for count, template in templates:
        match template:
            case {"spec": {"containers": [dict(), *_]}} if count:
                specs.append((count, template["spec"]))
    return specs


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


def _group_size(body: Object) -> int | None:
    """The pods in each group, if it has the shape of a LeaderWorkerSet."""
    match body:
        case {"spec": {"leaderWorkerTemplate": {"size": int(size)}}}:
            return max(1, size)
        case {"spec": {"leaderWorkerTemplate": dict()}}:
            return 1
    return None


def _by_replica(found: Found, selected: Iterable[Object]) -> list[list[Object]]:
    """The pods of each replica, with its leader first if it still has one."""
    units, grouped = defaultdict(list), _group_size(found.body)
    for pod in sorted(selected, key=lambda pod: not _leads(pod)):
        ended = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
        if not ended and (found.scale or _owns(found.body, pod)):
            group = pod["metadata"].get("labels", {}).get(f"{_GROUPS}/group-index") if grouped else None
            units[group or pod["metadata"]["name"]].append(pod)
    return list(units.values())


def _as_it_says(found: Found) -> Replicas:
    """For a kind whose pods cannot be found. One that does not say how many are ready is believed to be."""
    present = (found.scale or {}).get("status", {}).get("replicas", 0)
    status = found.body.get("status", {})
    ready = status.get("readyReplicas")
    return Replicas(
        found.desired, ready if isinstance(ready, int) else present, 0, max(0, present - found.desired)
    )


def _is_refused(pod: Object, now: float) -> bool:
    scheduled = _condition(pod, "PodScheduled")
    since = _moment(scheduled.get("lastTransitionTime"))
    return scheduled.get("reason") == "Unschedulable" and (since is None or now - since >= GRACE_SECONDS)


def _starts(ready: Iterable[Sequence[Object]]) -> dict[str, float]:
    """From creation to Ready, by the leader's uid. After a restart, Ready no longer dates the start."""
    found = []
    for unit in ready:
        metadata = unit[0]["metadata"]
        created = _moment(metadata.get("creationTimestamp"))
        turned = [_moment(_condition(pod, "Ready").get("lastTransitionTime")) or math.inf for pod in unit]
        containers = [one for pod in unit for one in pod["status"].get("containerStatuses", ())]
        restarted = any(one.get("restartCount") for one in containers)
        if created and not restarted and 0 <= max(turned) - created <= LONGEST_START_SECONDS:
            found.append((created, metadata["uid"], max(turned) - created))
    return {uid: seconds for _, uid, seconds in sorted(found)}


def _moment(timestamp: str | None) -> float | None:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else None


def _leads(pod: Object) -> bool:
    return bool(pod["metadata"].get("labels", {}).get(f"{_GROUPS}/worker-index", "0") == "0")


def _is_leaving(pod: Object) -> bool:
    return bool(pod["metadata"].get("deletionTimestamp"))


def _is_ready(pod: Object) -> bool:
    return _condition(pod, "Ready").get("status") == "True" and not _is_leaving(pod)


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
