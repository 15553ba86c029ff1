"""Whether a cluster's CRDs are this release's, and whether its webhook gives a pod the sidecar."""

from collections.abc import AsyncIterator

from shunter.cli.inspection.doctor.checks import About, Check
from shunter.runtime.kube.client import Kube, KubeError, Object
from shunter.runtime.kube.kinds import PODS, Kind
from shunter.spec.formats.delivery import INJECT_LABEL
from shunter.spec.kinds.base import GROUP, VERSION, Resource
from shunter.spec.kinds.crd import resource_schema
from shunter.spec.kinds.reference import walk
from shunter.spec.kinds.registry import KINDS

_CRDS = Kind("apiextensions.k8s.io", "v1", "customresourcedefinitions")
_UPGRADE = "upgrade the chart with crds.install=true, or run `kubectl apply --server-side -f crds/`"

# It passes the restricted profile, and is never stored.
_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"generateName": "shunter-doctor-", "labels": {INJECT_LABEL: "true"}},
    "spec": {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "app",
                "image": "registry.k8s.io/pause:3.10",
                "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            }
        ],
    },
}


async def check_crds(kube: Kube) -> AsyncIterator[Check]:
    for kind in KINDS.values():
        about = About("Installation", f"CRD {kind.kind}")
        try:
            yield compare_crd(about, kind, await kube.get(_CRDS, None, f"{kind.plural}.{GROUP}"))
        except KubeError as error:
            yield about.unknown(str(error), "run the doctor with the right to get customresourcedefinitions")


def compare_crd(about: About, kind: type[Resource], installed: Object | None) -> Check:
    if installed is None:
        return about.failed("it is not installed", "install the chart")
    served = {version["name"]: version for version in installed["spec"]["versions"] if version["served"]}
    if VERSION not in served:
        return about.failed(f"it serves {', '.join(served) or 'nothing'}, and not {VERSION}", _UPGRADE)
    schemas = resource_schema(kind), served[VERSION]["schema"]["openAPIV3Schema"]
    ours, theirs = (
        {path for part in ("spec", "status") for path, _ in walk(schema["properties"].get(part, {}), part)}
        for schema in schemas
    )
    if missing := ours - theirs:
        return about.failed(f"it is older than this program, and would drop {min(missing)}", _UPGRADE)
    if extra := theirs - ours:
        return about.warning(f"it is newer than this program, and has {min(extra)}", "upgrade this program")
    return about.ok(f"{VERSION}, with every field of this release")


async def check_webhook(kube: Kube, namespace: str) -> Check:
    about = About("Installation", "webhook")
    try:
        pod = await kube.create(PODS, namespace, _POD, dry_run=True)
    except KubeError as error:
        if "inject.shunter.dev" not in error.message:
            return about.unknown(
                f"a trial pod was refused: {error}", "run the doctor with the right to create pods"
            )
        remedy = "see that the injector's pods are ready, and that the API server can reach their port 9443"
        return about.failed(f"labelled pods cannot be created: {error}", remedy)
    if any(container["name"] == "shunter" for container in pod["spec"].get("initContainers", ())):
        return about.ok(f"a labelled pod in {namespace} would get the sidecar")
    remedy = "set injector.enabled=true and use a namespace that it covers; or use `shunter inject`"
    return about.warning(f"a labelled pod in {namespace} would get no sidecar", remedy)
