"""Whose a URL is, so that its owner can have other namespaces' ModelBackends for it refused.

Being first gives no claim. A Service belongs to the namespace that it is in, under every name that DNS has
for it or its pods, on any port. Where the administrator has named the fleet's owners, only they can claim,
and they can claim any other host too.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from yarl import URL

from shunter.spec.kinds.backend import ModelBackend

RESERVED = "its URL is reserved by the namespace that owns it; ask for a ModelGrant, and name OWNER/NAME"

_BARE = re.compile(r"(https?://)(?!localhost(?![a-z0-9-]))([a-z][a-z0-9-]*)(?=[:/]|$)", re.IGNORECASE)

# A Service's name and namespace, or another host and its port.
_Site = tuple[str, str | int]


@dataclass(frozen=True)
class Reservations:
    owners: dict[_Site, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, backends: Iterable[ModelBackend], fleet_owners: Collection[str] = ()) -> "Reservations":
        owners: dict[_Site, frozenset[str]] = {}
        for backend in backends:
            if backend.spec.exclusive and (site := _claimed(backend, fleet_owners)):
                owners[site] = owners.get(site, frozenset()) | {backend.namespace}
        return cls(owners)

    def refuse(self, url: str, namespace: str) -> bool:
        if not self.owners:
            return False
        sites = _sites(url, namespace)
        if any(site[1] == namespace for site in sites):
            return False
        return any(site in self.owners and namespace not in self.owners[site] for site in sites)


def may_reserve(backend: ModelBackend, fleet_owners: Collection[str]) -> bool:
    return _claimed(backend, fleet_owners) is not None


def seen_from_outside(url: str, namespace: str) -> str:
    """A Service's bare name would mean another Service in another namespace."""
    found = _BARE.match(url)
    return f"{found[0]}.{namespace}.svc{url[found.end() :]}" if found else url


def _claimed(backend: ModelBackend, fleet_owners: Collection[str]) -> _Site | None:
    if fleet_owners and backend.namespace not in fleet_owners:
        return None
    sites = _sites(backend.spec.url, backend.namespace)
    own = next((site for site in sites if site[1] == backend.namespace), None)
    return own or (sites[0] if sites and fleet_owners else None)


def _sites(url: str, namespace: str) -> list[_Site]:
    """What it may mean to a pod in `namespace`. `a.b` may be a host outside, or a Service."""
    try:
        parsed = URL(url)  # as a router will read it
        host, port = (parsed.raw_host or "").lower().rstrip("."), parsed.port or 0
    except ValueError:
        return []
    labels = host.split(".")
    if host == "localhost" or ":" in host or labels[-1].isdigit():
        return [(host, port)]
    if len(labels) == 1:
        return [(host, namespace)]
    for at in (2, 3):  # SERVICE.NAMESPACE.svc, with or without a pod's name before it
        if labels[at : at + 1] == ["svc"]:
            return [(labels[at - 2], labels[at - 1])]
    return [(host, port), (labels[-2], labels[-1])] if len(labels) <= 3 else [(host, port)]
