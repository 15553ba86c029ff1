"""Pure: may a namespace use `OWNER/NAME`, and under which limits.

Grants add up: a backend may be used if any grant covers it. Limits do not. For each namespace and backend
one grant governs, and alone supplies the limits and the gateway: a grant that names the namespace comes
before one that selects it by label, and among equals the first by name. So one grant can set every team's
limits, and another make an exception.
"""

from collections.abc import Iterable, Mapping

from shunter.spec.kinds.grant import ModelGrant

NAME_LABEL = "kubernetes.io/metadata.name"  # which the API server gives every namespace


def split_reference(reference: str, namespace: str) -> tuple[str, str]:
    """The namespace and name of the backend that an object in `namespace` means by `reference`."""
    owner, slash, name = reference.partition("/")
    return (owner, name) if slash else (namespace, reference)


def name_after(subject: str, backend: str) -> str:
    """For an object that is about a backend, whose own name may have a slash."""
    return f"{subject}-{backend.replace('/', '.')}"


def covers(grant: ModelGrant, namespace: str, labels: Mapping[str, str] | None) -> bool:
    """`labels` are the namespace's. While they are unknown, no selector selects it."""
    to = grant.spec.to
    if namespace == grant.namespace:
        return False
    if to.namespace_selector is None:
        return namespace in (to.namespaces or ())
    return labels is not None and to.namespace_selector.selects({**labels, NAME_LABEL: namespace})


def covering(
    grants: Iterable[ModelGrant], namespace: str, labels: Mapping[str, str] | None
) -> list[ModelGrant]:
    """The grants to `namespace`, in order of precedence."""
    found = (grant for grant in grants if covers(grant, namespace, labels))
    return sorted(found, key=lambda grant: (grant.spec.to.namespaces is None, grant.name, grant.namespace))


def granted_to(
    grants: Iterable[ModelGrant], namespace: str, labels: Mapping[str, str] | None
) -> dict[str, ModelGrant]:
    """The governing grant for each `OWNER/NAME` that `namespace` may use. The backend need not exist."""
    governing: dict[str, ModelGrant] = {}
    for grant in covering(grants, namespace, labels):
        for name in grant.spec.backends:
            governing.setdefault(f"{grant.namespace}/{name}", grant)
    return governing
