"""Which Secret keys a workflow needs. Only these are ever mounted or read."""

from collections.abc import Iterable
from typing import Protocol

from shunter.spec.kinds.backend import Tls
from shunter.spec.kinds.base import SecretHeader, SecretKeyRef
from shunter.spec.kinds.workflow import AgentWorkflowSpec


class Backend(Protocol):
    """A ModelBackend's spec, or the part of it that a bundle holds."""

    @property
    def api_key_secret_ref(self) -> SecretKeyRef | None: ...
    @property
    def secret_headers(self) -> list[SecretHeader]: ...
    @property
    def tls(self) -> Tls: ...


def backend_secret_refs(backend: Backend) -> list[SecretKeyRef]:
    in_headers = (header.secret_key_ref for header in backend.secret_headers)
    return [ref for ref in (backend.api_key_secret_ref, *in_headers, backend.tls.ca_secret_ref) if ref]


def secret_refs(workflow: AgentWorkflowSpec, backends: Iterable[Backend]) -> list[SecretKeyRef]:
    refs = {ref for backend in backends for ref in backend_secret_refs(backend)}
    refs |= {header.secret_key_ref for _, call in workflow.calls() for header in call.secret_headers}
    return sorted(refs, key=lambda ref: (ref.name, ref.key))
