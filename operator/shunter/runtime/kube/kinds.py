"""Kubernetes' own kinds that Shunter reads or writes, and where the API server keeps them."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Kind:
    """`group` is empty for the core API."""

    group: str
    version: str
    plural: str

    def path(self, namespace: str | None, name: str | None = None, subresource: str | None = None) -> str:
        root = ["apis", self.group] if self.group else ["api"]
        scope = [] if namespace is None else ["namespaces", namespace]
        parts = [
            part for part in (*root, self.version, *scope, self.plural, name, subresource) if part is not None
        ]
        # Any of these would address the collection or its parent, and a delete would take all of it.
        if {"", ".", ".."}.intersection(parts):
            raise ValueError(f"no {self.plural} can have namespace {namespace!r} and name {name!r}")
        return "".join(f"/{quote(part, safe='')}" for part in parts)


CONFIG_MAPS = Kind("", "v1", "configmaps")
SECRETS = Kind("", "v1", "secrets")
EVENTS = Kind("", "v1", "events")
NAMESPACES = Kind("", "v1", "namespaces")
PODS = Kind("", "v1", "pods")
SERVICES = Kind("", "v1", "services")
ENDPOINT_SLICES = Kind("discovery.k8s.io", "v1", "endpointslices")
AUTOSCALERS = Kind("autoscaling", "v2", "horizontalpodautoscalers")
DEPLOYMENTS = Kind("apps", "v1", "deployments")
STATEFUL_SETS = Kind("apps", "v1", "statefulsets")
LEASES = Kind("coordination.k8s.io", "v1", "leases")
TOKEN_REVIEWS = Kind("authentication.k8s.io", "v1", "tokenreviews")
ACCESS_REVIEWS = Kind("authorization.k8s.io", "v1", "subjectaccessreviews")
WEBHOOK_CONFIGURATIONS = Kind("admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations")
