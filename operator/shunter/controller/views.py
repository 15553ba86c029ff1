"""What each namespace may use, read from the cache and remembered until an edit outdates it."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from shunter.controller.cache import Cache, Key
from shunter.load.ownership import Reservations
from shunter.planner.view import View, view_of
from shunter.runtime.kube.kinds import NAMESPACES
from shunter.spec.kinds.access import covering
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.grant import ModelGrant
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.registry import BACKENDS, GRANTS, PROFILES


class Views:
    def __init__(self, cache: Cache, fleet_owners: Collection[str] = ()) -> None:
        """With `fleet_owners`, only those namespaces may grant or reserve. Only they may ever limit GPUs."""
        self.fleet_owners = fleet_owners
        self._cache = cache
        self._views: dict[str, View] = {}

    def of(self, namespace: str) -> View:
        if namespace not in self._views:
            self._views[namespace] = view_of(namespace, self)
        return self._views[namespace]

    def outdate(self, namespace: str | None = None) -> None:
        """One namespace's view, or everything."""
        if namespace is not None:
            self._views.pop(namespace, None)
            return
        self._views.clear()
        for remembered in ("grants", "reservations"):
            self.__dict__.pop(remembered, None)

    def may_grant(self, namespace: str) -> bool:
        return not self.fleet_owners or namespace in self.fleet_owners

    def gpu_limit(self, namespace: str) -> int | None:
        """Any namespace can write a grant, so only the administrator's word lets one limit another."""
        if not self.fleet_owners or namespace in self.fleet_owners:
            return None
        grants = covering(self.grants, namespace, self.labels_of(namespace))
        return next((g.spec.limits.gpus for g in grants if g.spec.limits.gpus is not None), None)

    @cached_property
    def grants(self) -> list[ModelGrant]:
        owners = filter(self.may_grant, self._cache.namespaces_with(GRANTS))
        return [grant for owner in owners for grant in self._cache.valid(ModelGrant, GRANTS, owner)]

    @cached_property
    def reservations(self) -> Reservations:
        owners = self._cache.namespaces_with(BACKENDS)
        return Reservations.of(
            (one for owner in owners for one in self.backends_in(owner)), self.fleet_owners
        )

    def backends_in(self, namespace: str) -> Iterator[ModelBackend]:
        return self._cache.valid(ModelBackend, BACKENDS, namespace)

    def invalid_in(self, namespace: str) -> Iterator[str]:
        for body in self._cache.bodies(BACKENDS, namespace):
            with suppress(SpecError):
                self._cache.parse(ModelBackend, Key.of(BACKENDS, body))
                continue
            if not body["metadata"].get("deletionTimestamp"):
                yield body["metadata"]["name"]

    def profiles_in(self, namespace: str) -> Iterator[Profile]:
        return self._cache.valid(Profile, PROFILES, namespace)

    def labels_of(self, namespace: str) -> Mapping[str, str] | None:
        body = self._cache.get(Key(NAMESPACES, "", namespace))
        return None if body is None else body["metadata"].get("labels", {})
