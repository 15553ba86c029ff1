"""The controller's view of the cluster, fed by watches, listings and the replies to its own writes.

These arrive in any order, so an object is replaced only by one with a later resourceVersion.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from shunter.runtime.kube.client import Listing, Object
from shunter.runtime.kube.kinds import Kind
from shunter.spec.kinds.base import Resource
from shunter.spec.kinds.hosts import AllowedHosts
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.problems import SpecError

R = TypeVar("R", bound=Resource)


class Key(NamedTuple):
    kind: Kind
    namespace: str
    name: str

    @classmethod
    def of(cls, kind: Kind, body: Object) -> "Key":
        return cls(kind, body["metadata"].get("namespace", ""), body["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.kind.plural}/{self.namespace}/{self.name}"


Listener = Callable[[Key, Object | None, Object | None], None]


@dataclass
class _Entry:
    body: Object
    parsed: Resource | SpecError | None = None


def same_spec(old: Object | None, new: Object | None) -> bool:
    if old is None or new is None:
        return False
    return all(old["metadata"].get(field) == new["metadata"].get(field) for field in ("uid", "generation"))


class Cache:
    def __init__(self, listener: Listener, hosts: AllowedHosts | None = None) -> None:
        """`listener` is told of each change, with the object before and after."""
        self.hosts = hosts or AllowedHosts()
        self._listener = listener
        self._entries: defaultdict[tuple[Kind, str], dict[str, _Entry]] = defaultdict(dict)
        self._deleted_at: dict[Key, int] = {}  # since the last listing
        self._listed_at: dict[Kind, int] = {}  # what that listing lacked was gone by this version

    def get(self, key: Key) -> Object | None:
        entry = self._scope(key.kind, key.namespace).get(key.name)
        return entry.body if entry else None

    def bodies(self, kind: Kind, namespace: str) -> list[Object]:
        return [entry.body for entry in self._scope(kind, namespace).values()]

    def keys_of(self, kind: Kind) -> list[Key]:
        scopes = [(space, entries) for (held, space), entries in self._entries.items() if held == kind]
        return [Key(kind, space, name) for space, entries in scopes for name in entries]

    def namespaces_with(self, kind: Kind) -> list[str]:
        return [space for held, space in self._entries if held == kind]

    def parse(self, model: type[R], key: Key) -> R:
        """Raises SpecError. Each generation is parsed once."""
        entry = self._scope(key.kind, key.namespace)[key.name]
        if entry.parsed is None:
            try:
                entry.parsed = parse_resource(model, entry.body)
                self.hosts.check(getattr(entry.parsed, "spec", None), key.namespace)
            except SpecError as error:
                entry.parsed = error
        if isinstance(entry.parsed, SpecError):
            raise entry.parsed.with_traceback(None)
        assert isinstance(entry.parsed, model)
        return entry.parsed

    def valid(self, model: type[R], kind: Kind, namespace: str) -> Iterator[R]:
        """Not those whose deletion waits on a finalizer."""
        for name, entry in self._scope(kind, namespace).items():
            try:
                if not entry.body["metadata"].get("deletionTimestamp"):
                    yield self.parse(model, Key(kind, namespace, name))
            except SpecError:  # its own status says why
                continue

    def put(self, kind: Kind, body: Object) -> None:
        key = Key.of(kind, body)
        old = self._scope(kind, key.namespace).get(key.name)
        gone_at = max(self._deleted_at.get(key, -1), self._listed_at.get(kind, -1))
        if _version(body) <= (_version(old.body) if old else gone_at):
            return
        body = body | {"metadata": {k: v for k, v in body["metadata"].items() if k != "managedFields"}}
        parsed = old.parsed if old and same_spec(old.body, body) else None
        self._entries[kind, key.namespace][key.name] = _Entry(body, parsed)
        self._listener(key, old.body if old else None, body)

    def delete(self, key: Key, version: int) -> None:
        old = self.get(key)
        if old is not None and _version(old) > version:
            return
        self._deleted_at[key] = max(version, self._deleted_at.get(key, -1))
        if old is not None:
            scope = self._entries[key.kind, key.namespace]
            del scope[key.name]
            if not scope:
                del self._entries[key.kind, key.namespace]
            self._listener(key, old, None)

    def relist(self, kind: Kind, listing: Listing) -> None:
        """Makes up for whatever a stalled watch missed."""
        version = int(listing.resource_version)
        for body in listing.items:
            self.put(kind, body)
        listed = {Key.of(kind, body) for body in listing.items}
        for key in self.keys_of(kind):
            if key not in listed:
                self.delete(key, version)
        self._listed_at[kind] = max(version, self._listed_at.get(kind, -1))
        self._deleted_at = {
            key: at for key, at in self._deleted_at.items() if key.kind != kind or at > version
        }

    def _scope(self, kind: Kind, namespace: str) -> dict[str, _Entry]:
        return self._entries.get((kind, namespace), {})


def _version(body: Object) -> int:
    return int(body["metadata"]["resourceVersion"])
