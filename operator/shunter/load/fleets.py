"""Which ModelBackends stand for the same servers. Those that do share one reading and one FleetLoad."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from shunter.spec.kinds.backend import ModelBackend

_NAME = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_SERVICE_HOST = re.compile(rf"(?P<name>{_NAME})(\.(?P<namespace>{_NAME})(?P<suffix>\.svc(\..+)?)?)?")


class Service(NamedTuple):
    namespace: str
    name: str
    certain: bool  # `a.b` may also be a host outside the cluster


@dataclass(frozen=True)
class Address:
    """A backend's URL, taken apart."""

    scheme: str
    host: str
    port: int
    path: str
    service: Service | None  # the one that `host` would mean to a pod in the backend's namespace

    @classmethod
    def of(cls, backend: ModelBackend) -> "Address":
        scheme, _, rest = backend.spec.url.partition("://")
        usual = 443 if scheme == "https" else 80
        try:
            parts = urlsplit(backend.spec.url)
            host, port = (parts.hostname or "").rstrip("."), parts.port or usual
        except ValueError:  # reading it will fail, and say so
            return cls(scheme, rest, usual, "", None)
        service = None
        if host != "localhost" and (found := _SERVICE_HOST.fullmatch(host)):
            certain = bool(found["suffix"] or not found["namespace"])
            service = Service(found["namespace"] or backend.namespace, found["name"], certain)
        return cls(scheme, host, port, parts.path.rstrip("/"), service)

    @property
    def authority(self) -> str:
        return authority(self.host, self.port)

    def metrics_url(self, server: str) -> str:
        return f"{self.scheme}://{server}{self.path.removesuffix('/v1')}/metrics"


class FleetKey(NamedTuple):
    host: str
    port: int
    path: str
    model: str


@dataclass(frozen=True)
class Place:
    """Where one fleet's series are to be found."""

    servers: tuple[str, ...]  # as host:port, to be read directly
    behind_each: int = 1  # replicas that one of those answers for, in turn
    namespace: str | None = None  # of its pods or its Service
    service: str | None = None
    pods: frozenset[str] = frozenset()
    pods_of_target: bool = False  # else they are the Service's, which may be a gateway's
    ready_pods: frozenset[str] = frozenset()


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def group(backends: Iterable[ModelBackend]) -> dict[FleetKey, list[ModelBackend]]:
    """A fleet is a URL and a model, or a workload. Its first backend says how it is read and scaled.

    That is one beside the URL's Service, then one that manages a workload, then the earliest in `backends`.
    """
    ranked = sorted(((backend, Address.of(backend)) for backend in backends), key=lambda pair: _rank(*pair))
    fleets: dict[FleetKey, list[ModelBackend]] = {}
    known_as: dict[object, FleetKey] = {}
    for backend, address in ranked:
        service, scaling = address.service, backend.spec.scaling
        host = f"{service.name}.{service.namespace}.svc" if service else address.host
        by_url = FleetKey(host, address.port, address.path, backend.spec.model)
        target = scaling.target_ref if scaling else None
        by_target = (backend.namespace, target.group, target.kind, target.name) if target else by_url
        key = known_as.get(by_target) or known_as.get(by_url) or by_url
        known_as.setdefault(by_url, key)
        known_as.setdefault(by_target, key)
        fleets.setdefault(key, []).append(backend)
    return fleets


def _rank(backend: ModelBackend, address: Address) -> tuple[bool, bool, bool]:
    scaling = backend.spec.scaling
    elsewhere = address.service is not None and address.service.namespace != backend.namespace
    return elsewhere, scaling is None, scaling is None or scaling.mode != "Manage"
