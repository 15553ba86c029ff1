"""Pure: the backends and Profiles that one namespace may plan with: its own, and those granted to it.

A granted backend appears as if it were the namespace's own, under the name `OWNER/NAME`, so that nothing
which plans or calls need know of grants. No Secret of the owner's is named in it, and nothing in a view says
whether a backend that was not granted exists.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeVar

from shunter.load.ownership import RESERVED, Reservations, seen_from_outside
from shunter.planner.staleness import Served
from shunter.spec.formats.bundle import Endpoint, Granted, GrantedBackendSpec
from shunter.spec.kinds.access import granted_to, split_reference
from shunter.spec.kinds.backend import ModelBackend, Tls
from shunter.spec.kinds.base import Resource
from shunter.spec.kinds.grant import ModelGrant
from shunter.spec.kinds.problems import Problem, suggestion
from shunter.spec.kinds.profile import Profile, SkillFigures
from shunter.spec.kinds.secrets import backend_secret_refs
from shunter.spec.kinds.status import Reason

MAX_GRANTED = 1000  # backends for one namespace, since its routers report on each

R = TypeVar("R", bound=Resource)
Refusal = tuple[Reason, str]


class Holdings(Protocol):
    """The valid objects of a cluster, or of a set of files."""

    @property
    def grants(self) -> Sequence[ModelGrant]: ...

    @property
    def reservations(self) -> Reservations: ...

    def backends_in(self, namespace: str) -> Iterable[ModelBackend]: ...

    def invalid_in(self, namespace: str) -> Iterable[str]:
        """The names of backends that exist, with a bad edit."""

    def profiles_in(self, namespace: str) -> Iterable[Profile]: ...

    def labels_of(self, namespace: str) -> Mapping[str, str] | None: ...


@dataclass(frozen=True)
class View:
    namespace: str
    backends: Mapping[str, ModelBackend]
    profiles: Sequence[Profile]  # an owner's is named `OWNER/NAME` too
    refusals: Mapping[str, Refusal] = field(default_factory=dict)  # of backends that it may know of
    invalid: Collection[str] = ()  # a bad edit of a backend withdraws nothing
    reservations: Reservations = field(default_factory=Reservations)

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        return {name: Endpoint.of(backend.spec) for name, backend in self.backends.items()}

    @cached_property
    def usable(self) -> list[str]:
        """Every name that `may_use` allows."""
        names = {*self.backends, *self.invalid}
        return sorted(names | {f"{self.namespace}/{name}" for name in names if "/" not in name})

    def served(self, now: float | None) -> Served:
        """Its own backends are there under both of their names."""
        specs = {
            name: self.backends[self.canonical(name)].spec
            for name in self.usable
            if self.canonical(name) in self.backends
        }
        return Served.by(specs, now)

    def canonical(self, name: str) -> str:
        """A namespace may name its own backends in full, so that one manifest suits it and its teams."""
        return name.removeprefix(f"{self.namespace}/")

    def may_use(self, name: str) -> bool:
        return (name := self.canonical(name)) in self.backends or name in self.invalid

    def naming(self, names: Iterable[str]) -> "View":
        """With its own backends under their full names too, where `names` has those."""
        full = {name for name in names if name not in self.backends and self.canonical(name) in self.backends}
        if not full:
            return self
        more = {name: _renamed(self.backends[self.canonical(name)], name) for name in sorted(full)}
        profiles = [*self.profiles, *_lent(self.profiles, self.namespace, more, with_steps=True)]
        backends = {**self.backends, **more}
        return View(self.namespace, backends, profiles, self.refusals, self.invalid, self.reservations)


def view_of(namespace: str, holdings: Holdings) -> View:
    backends: dict[str, ModelBackend] = {}
    refusals: dict[str, Refusal] = {}
    for backend in holdings.backends_in(namespace):
        if holdings.reservations.refuse(backend.spec.url, namespace):
            refusals[backend.name] = Reason.URL_RESERVED, f'ModelBackend "{backend.name}": {RESERVED}'
        else:
            backends[backend.name] = backend
    invalid, profiles = set(holdings.invalid_in(namespace)), list(holdings.profiles_in(namespace))

    grants = granted_to(holdings.grants, namespace, holdings.labels_of(namespace))
    lent: dict[str, ModelBackend] = {}
    for owner in sorted({grant.namespace for grant in grants.values()}):
        invalid |= grants.keys() & {f"{owner}/{name}" for name in holdings.invalid_in(owner)}
        for backend in holdings.backends_in(owner):
            grant = grants.get(name := f"{owner}/{backend.name}")
            if grant is None or holdings.reservations.refuse(backend.spec.url, owner):
                continue
            if len(lent) >= MAX_GRANTED:
                why = f'"{name}" is past the {MAX_GRANTED} backends that a namespace can be granted'
                refusals[name] = Reason.BACKEND_NOT_FOUND, why
            elif needs_gateway(backend) and grant.spec.gateway is None:
                why = f'"{name}" needs a Secret, which stays in its namespace; its ModelGrant needs a gateway'
                refusals[name] = Reason.GATEWAY_REQUIRED, why
            else:
                lent[name] = _as_granted(backend, grant)
        profiles += _lent(holdings.profiles_in(owner), owner, lent)
    return View(namespace, backends | lent, profiles, refusals, invalid, holdings.reservations)


def grant_faults(grant: ModelGrant, holdings: Holdings) -> Iterator[tuple[Reason, Problem]]:
    """For its owner: why teams cannot use some of its backends."""
    backends = {backend.name: backend for backend in holdings.backends_in(grant.namespace)}
    for at, name in enumerate(grant.spec.backends):
        path, backend = ("spec", "backends", at), backends.get(name)
        if backend is None:
            message = f'there is no valid ModelBackend "{name}" in namespace {grant.namespace}'
            yield Reason.BACKEND_NOT_FOUND, Problem(path, message + suggestion(name, backends))
        elif holdings.reservations.refuse(backend.spec.url, grant.namespace):
            yield Reason.URL_RESERVED, Problem(path, f'ModelBackend "{name}": {RESERVED}')
        elif needs_gateway(backend) and grant.spec.gateway is None:
            message = f'"{name}" needs a Secret, which never leaves this namespace; set spec.gateway'
            yield Reason.GATEWAY_REQUIRED, Problem(path, message)


def needs_gateway(backend: ModelBackend) -> bool:
    return bool(backend_secret_refs(backend.spec))


def not_found(name: str, namespace: str) -> str:
    """The same words whether another namespace's backend is missing or was not granted."""
    owner, own_name = split_reference(name, namespace)
    if owner == namespace:
        return f'there is no ModelBackend "{own_name}" in namespace {namespace}'
    return f'no ModelGrant gives namespace {namespace} a backend "{name}"'


def is_lent(profile: Profile) -> bool:
    return "/" in profile.name


def _as_granted(backend: ModelBackend, grant: ModelGrant) -> ModelBackend:
    """It keeps the owner's namespace, by which its fleet is known."""
    granted, fields = Granted.of(grant, backend.name), dict(backend.spec)
    url = seen_from_outside(granted.gateway or backend.spec.url, grant.namespace)
    if granted.gateway:  # it adds these itself
        granted = granted.model_copy(update={"gateway": url})
        fields |= {"api_key_secret_ref": None, "secret_headers": [], "tls": Tls(), "headers": {}, "query": {}}
    fields |= {"url": url, "granted": granted}
    spec = GrantedBackendSpec.model_construct(**fields)
    return _renamed(backend, f"{grant.namespace}/{backend.name}").model_copy(update={"spec": spec})


def _renamed(resource: R, name: str) -> R:
    return resource.model_copy(update={"metadata": resource.metadata.model_copy(update={"name": name})})


def _lent(
    profiles: Iterable[Profile], owner: str, visible: Collection[str], *, with_steps: bool = False
) -> list[Profile]:
    """The owner's Profiles in a team's terms, less what is about other backends or the owner's workflows."""

    def full(name: str) -> str:
        return "/".join(split_reference(name, owner))

    def lent_row(row: SkillFigures) -> SkillFigures:
        if not (row.partners or row.after_failure):
            return row
        partners = [one.model_copy(update={"backend": full(one.backend)}) for one in row.partners]
        after = [one.model_copy(update={"backend": full(one.backend)}) for one in row.after_failure]
        after = [one for one in after if one.backend in visible]
        return row.model_copy(update={"partners": partners, "after_failure": after})

    found = []
    for profile in profiles:
        spec, backend = profile.spec, full(profile.spec.backend)
        if backend in visible and backend.startswith(f"{owner}/"):
            rows = [r for r in spec.skills if all(full(one.backend) in visible for one in r.partners)]
            changes = {"backend": backend, "skills": list(map(lent_row, rows)), "options": []}
            spec = spec.model_copy(update=changes | {"steps": spec.steps if with_steps else []})
            found.append(_renamed(profile, f"{owner}/{profile.name}").model_copy(update={"spec": spec}))
    return found
