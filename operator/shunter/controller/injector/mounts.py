"""Which bundles and Secret keys a pod is given: those of its workflows, and no others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from shunter.spec.formats.delivery import GATEWAY_TOKENS, GATEWAYS_ANNOTATION, WORKFLOWS_ANNOTATION
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.base import NamespaceName, ObjectName, SecretKeyRef
from shunter.spec.kinds.library import with_callees
from shunter.spec.kinds.problems import suggestion
from shunter.spec.kinds.secrets import backend_secret_refs, secret_refs
from shunter.spec.kinds.workflow import AgentWorkflowSpec

_NAME: TypeAdapter[str] = TypeAdapter(ObjectName)
_NAMESPACES: TypeAdapter[list[str]] = TypeAdapter(list[NamespaceName])


class InjectionError(Exception):
    """The pod cannot take a sidecar as it is written. The message says what to change."""


@dataclass(frozen=True)
class Mounts:
    """`named` is whether the pod chose its workflows, as opposed to taking all in its namespace."""

    workflows: tuple[str, ...]
    named: bool
    secrets: tuple[SecretKeyRef, ...]
    warnings: tuple[str, ...]
    gateways: tuple[str, ...] = ()  # the owners for whose gateways it gets tokens


def named_workflows(annotations: Mapping[str, object]) -> list[str] | None:
    """The workflows that a pod's annotation names, or None if it has no such annotation."""
    if WORKFLOWS_ANNOTATION not in annotations:
        return None
    text = annotations[WORKFLOWS_ANNOTATION]
    names = sorted({name.strip() for name in text.split(",")} - {""}) if isinstance(text, str) else []
    if not names:
        raise InjectionError(
            f"the annotation {WORKFLOWS_ANNOTATION} must be a string of AgentWorkflow names separated by"
            " commas; remove it to get every workflow in the namespace"
        )
    for name in names:
        try:
            _NAME.validate_python(name)
        except ValidationError:
            raise InjectionError(
                f"the annotation {WORKFLOWS_ANNOTATION} has {name[:80]!r}, which is not a valid name;"
                " list AgentWorkflows of the pod's own namespace, separated by commas"
            ) from None
    return names


def named_gateways(annotations: Mapping[str, object]) -> list[str]:
    """The owners whose gateways a pod calls with no workflow."""
    text = annotations.get(GATEWAYS_ANNOTATION, "")
    try:
        return _NAMESPACES.validate_python(text.replace(",", " ").split() if isinstance(text, str) else None)
    except ValidationError:
        raise InjectionError(
            f"the annotation {GATEWAYS_ANNOTATION} must be a string of namespaces separated by commas"
        ) from None


def choose_mounts(
    named: Sequence[str] | None,
    workflows: Mapping[str, AgentWorkflowSpec],
    backends: Mapping[str, ModelBackendSpec],
    namespace: str = "",
    gateways: Collection[str] = (),
) -> Mounts:
    """A named workflow that does not exist is mounted all the same, so that apply order does not matter."""
    names = sorted(workflows if named is None else named)
    secrets: set[SecretKeyRef] = set()
    if named is None:  # its calls may pass through to any backend
        secrets |= {ref for backend in backends.values() for ref in backend_secret_refs(backend)}
    missing_backends: set[str] = set()
    owners = set(gateways)
    warnings = []
    if not (names or backends or gateways):
        warnings.append(
            f"found no AgentWorkflow to mount; name the pod's own in the annotation {WORKFLOWS_ANNOTATION}"
        )
    for name in with_callees(names, workflows.get):
        if (workflow := workflows.get(name)) is None:
            warnings.append(
                f'found no AgentWorkflow "{name}", so any Secrets that it needs are not mounted'
                + suggestion(name, workflows)
            )
            continue
        # Another namespace's backend brings no Secret.
        own = [b for b in (b.removeprefix(f"{namespace}/") for b in workflow.backends) if "/" not in b]
        owners |= {b.partition("/")[0] for b in workflow.backends if "/" in b}
        missing_backends |= set(own) - backends.keys()
        secrets.update(secret_refs(workflow, [backends[b] for b in own if b in backends]))
    warnings += [
        f'found no ModelBackend "{name}", so any API key that it needs is not mounted'
        for name in sorted(missing_backends)
    ]
    ordered = sorted(
        (ref for ref in secrets if ref.name != GATEWAY_TOKENS), key=lambda ref: (ref.name, ref.key)
    )
    return Mounts(
        tuple(names), named is not None, tuple(ordered), tuple(warnings), tuple(sorted(owners - {namespace}))
    )
