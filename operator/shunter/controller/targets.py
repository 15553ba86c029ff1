"""Reads the workload that a `targetRef` names: a Deployment, a StatefulSet, or any kind with `/scale`."""

from dataclasses import dataclass

from shunter.runtime.kube.client import Kube, KubeError, Object
from shunter.runtime.kube.kinds import DEPLOYMENTS, STATEFUL_SETS, Kind
from shunter.spec.kinds.backend import TargetRef

_BUILT_IN = {("apps", "Deployment"): DEPLOYMENTS, ("apps", "StatefulSet"): STATEFUL_SETS}


class NotScalable(KubeError):
    """Only a change to the cluster, the chart or the spec can help."""


@dataclass(frozen=True)
class Found:
    kind: Kind
    body: Object
    scale: Object | None  # None for a Deployment or a StatefulSet, whose body says as much

    @property
    def desired(self) -> int:
        return int((self.scale or self.body).get("spec", {}).get("replicas", 0))


async def read_target(
    kube: Kube, namespace: str, target: TargetRef, kind: Kind | None = None
) -> Found | None:
    """`kind` is that of an earlier result, and spares looking it up."""
    if built_in := _BUILT_IN.get((target.group, target.kind)):
        body = await kube.get(built_in, namespace, target.name)
        return Found(built_in, body, None) if body else None
    kind = kind or await _discover(kube, target)
    try:
        body = await kube.get(kind, namespace, target.name)
        scale = body and await kube.get(kind, namespace, target.name, "scale")
    except KubeError as error:
        if error.status != 403:
            raise
        entry = f"{{apiGroup: {kind.group}, resource: {kind.plural}}}"
        message = f"reading it is forbidden; the controller needs {entry} in the chart's scaling.otherKinds"
        raise NotScalable(403, message) from None
    return Found(kind, body, scale) if body and scale else None


async def _discover(kube: Kube, target: TargetRef) -> Kind:
    group, _, version = (target.api_version or "").rpartition("/")
    resources = await kube.resources(group, version)
    names = {resource["name"] for resource in resources}
    for resource in resources:
        if resource["kind"] == target.kind and "/" not in resource["name"] and resource["namespaced"]:
            if f"{resource['name']}/scale" not in names:
                raise NotScalable(404, "its kind has no /scale")
            return Kind(group, version, resource["name"])
    raise NotScalable(404, f"the cluster has no such kind in {target.api_version}")
