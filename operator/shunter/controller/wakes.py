"""Which other objects an edit makes stale. Waking too many costs little: digests spare the solver."""

from collections.abc import Callable, Iterator

from shunter.controller.cache import Cache, Key, same_spec
from shunter.controller.views import Views
from shunter.runtime.kube.client import Object
from shunter.runtime.kube.kinds import NAMESPACES, Kind
from shunter.spec.formats.bundle import Release
from shunter.spec.kinds.access import split_reference
from shunter.spec.kinds.registry import BACKENDS, GRANTS, PROFILES, WORKFLOWS

_Backend = tuple[str, str]  # its namespace and name


class Wakes:
    def __init__(self, cache: Cache, views: Views, served: Callable[[Key], Release | None]) -> None:
        self._cache, self._views, self._served = cache, views, served
        self._calling: set[Key] = set()

    def after(self, key: Key, old: Object | None, new: Object | None) -> Iterator[Key]:
        """Also outdates the views that the edit changes."""
        bodies = [body for body in (old, new) if body]
        if key.kind == NAMESPACES:
            if not (old and new and old["metadata"].get("labels") == new["metadata"].get("labels")):
                self._views.outdate(key.name)
                if grants := self._cache.keys_of(GRANTS):
                    yield from (*grants, *self._keys(WORKFLOWS, key.name), *self._keys(PROFILES, key.name))
        elif same_spec(old, new):
            return
        elif key.kind == WORKFLOWS:
            self._calling.discard(key)
            if new and any("workflow" in step for step in new["spec"]["steps"]):
                self._calling.add(key)
            yield from self._callers(key.namespace)
            for owner in {owner for body in bodies for owner, _ in self._named_by(WORKFLOWS, body)}:
                yield from self._keys(GRANTS, owner)
        elif key.kind == BACKENDS and any(body["spec"].get("exclusive") for body in bodies):
            self._views.outdate()
            for kind in (WORKFLOWS, BACKENDS, PROFILES, GRANTS):
                yield from self._cache.keys_of(kind)
        else:
            yield from self._users(key, bodies)

    def _users(self, key: Key, bodies: list[Object]) -> Iterator[Key]:
        grants = self._keys(GRANTS, key.namespace)
        shared = key.kind == GRANTS or bool(grants)
        self._views.outdate(None if shared else key.namespace)
        if key.kind == PROFILES:
            changed = {split_reference(body["spec"]["backend"], key.namespace) for body in bodies}
        else:
            names = (
                [n for body in bodies for n in body["spec"]["backends"]] if key.kind == GRANTS else [key.name]
            )
            changed = {(key.namespace, name) for name in names}
            yield from grants
        spaces = self._cache.namespaces_with(PROFILES) if shared else [key.namespace]
        for space in spaces if key.kind != PROFILES else ():
            for profile in self._cache.bodies(PROFILES, space):
                if not changed.isdisjoint(self._named_by(PROFILES, profile)):
                    yield Key.of(PROFILES, profile)
                    changed = changed | {split_reference(profile["spec"]["backend"], space)}
        for space in self._cache.namespaces_with(WORKFLOWS) if shared else [key.namespace]:
            workflows = self._cache.bodies(WORKFLOWS, space)
            users = [body for body in workflows if not changed.isdisjoint(self._named_by(WORKFLOWS, body))]
            yield from (Key.of(WORKFLOWS, body) for body in users)
            yield from self._callers(space) if users or space == key.namespace else ()

    def _named_by(self, kind: Kind, body: Object) -> set[_Backend]:
        """A workflow's include those of the plan that it serves, which a waiting edit may have dropped."""
        key, spec = Key.of(kind, body), body["spec"]
        if kind == PROFILES:
            partners = (one for row in spec.get("skills", ()) for one in row.get("partners", ()))
            names = [spec["backend"], *(partner["backend"] for partner in partners)]
        else:
            release = self._served(key)
            names = [*spec.get("backends", ()), *(release.bundle.backends if release else ())]
        return {split_reference(name, key.namespace) for name in names}

    def _callers(self, namespace: str) -> list[Key]:
        """One that calls others may depend on anything in its namespace."""
        return [key for key in self._calling if key.namespace == namespace]

    def _keys(self, kind: Kind, namespace: str) -> list[Key]:
        return [Key.of(kind, body) for body in self._cache.bodies(kind, namespace)]
