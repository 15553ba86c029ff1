"""Pure: what a namespace was granted, as manifests that stand in for the owners' files.

They give that namespace the view that it has now, and say no more than that view does.
"""

from collections.abc import Iterator
from typing import Any

from shunter.planner.view import View, is_lent
from shunter.spec.formats.bundle import Granted, GrantedBackendSpec
from shunter.spec.kinds.backend import ModelBackend, ModelBackendSpec
from shunter.spec.kinds.base import API_VERSION
from shunter.spec.kinds.grant import ModelGrant
from shunter.spec.kinds.profile import Profile

Json = dict[str, Any]

_SHARED = ModelBackendSpec.model_fields.keys() - {"metrics", "scaling", "suspend", "exclusive"}


def granted_manifests(view: View) -> Iterator[Json]:
    grants: dict[str, list[Granted]] = {}
    for name, backend in view.backends.items():
        if isinstance(spec := backend.spec, GrantedBackendSpec):
            grants.setdefault(f"{spec.granted.owner}/{spec.granted.grant}", []).append(spec.granted)
            shared = ModelBackendSpec.model_construct(**{field: getattr(spec, field) for field in _SHARED})
            unread = {"metrics": {"source": "None"}} if spec.granted.gateway else {}
            yield _manifest(ModelBackend.kind, name, shared.to_json() | unread)
    for name, terms in grants.items():
        grant = {
            "backends": [one.backend for one in terms],
            "to": {"namespaces": [view.namespace]},
            "limits": terms[0].limits.to_json(),
        }
        gateway = {"gateway": {"url": terms[0].gateway}} if terms[0].gateway else {}
        yield _manifest(ModelGrant.kind, name, grant | gateway)
    for profile in filter(is_lent, view.profiles):
        if profile.spec.skills or profile.spec.speed:
            yield _manifest(Profile.kind, profile.name, profile.spec.to_json())


def _manifest(kind: str, full_name: str, spec: Json) -> Json:
    owner, _, name = full_name.partition("/")
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {"name": name, "namespace": owner},
        "spec": spec,
    }
