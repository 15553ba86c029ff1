"""Which Secret keys a workflow needs. Only these are ever mounted or read."""

from collections.abc import Iterable

from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.base import SecretKeyRef
from shunter.spec.kinds.workflow import AgentWorkflowSpec


def secret_refs(workflow: AgentWorkflowSpec, backends: Iterable[ModelBackendSpec]) -> list[SecretKeyRef]:
    refs = {backend.api_key_secret_ref for backend in backends if backend.api_key_secret_ref}
    refs |= {header.secret_key_ref for _, call in workflow.calls() for header in call.secret_headers}
    return sorted(refs, key=lambda ref: (ref.name, ref.key))
