"""A namespace as the source of manifests, and one of its ConfigMaps as the place of a proposal.

That ConfigMap is all that is ever written.
"""

import json
import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from shunter.engine.workspace import Workspace
from shunter.quality.optimizing.report import Report
from shunter.quality.optimizing.views.applying import NOTHING
from shunter.quality.optimizing.views.markdown import as_markdown
from shunter.quality.optimizing.views.saving import manifests_of
from shunter.quality.router import Router
from shunter.runtime.errors import FatalError
from shunter.runtime.kube.client import Kube, KubeError, Object, connect
from shunter.runtime.kube.kinds import CONFIG_MAPS
from shunter.spec.formats.status import GRANTED_PATH, STATUS_PATH, Overview
from shunter.spec.kinds.access import split_reference
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.registry import BACKENDS, PROFILES, WORKFLOWS
from shunter.spec.manifests.reader import read_manifests
from shunter.spec.manifests.writing import as_yaml

PROPOSAL_KEY, REPORT_KEY = "proposal.yaml", "report.md"

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Cluster:
    kubeconfig: Path | None
    namespace: str
    config_map: str | None
    notes: list[str] = field(default_factory=list)

    async def workspace(self, router: Router) -> Workspace:
        """Only with the backends that the router serves: the controller may have refused another's host.

        What was granted comes from the router too, since a team may not read the owner's namespace.
        """
        async with self._connected("read the cluster") as kube:
            if self.config_map and not await kube.get(CONFIG_MAPS, self.namespace, self.config_map):
                raise FatalError(f'--config-map: {self.namespace} has no "{self.config_map}"; create it')
            kinds = BACKENDS, WORKFLOWS, PROFILES
            objects = [one for kind in kinds for one in (await kube.list(kind, self.namespace)).items]
        served = {(one.name, one.model) for one in (await router.read(Overview, "GET", STATUS_PATH)).backends}
        if any(split_reference(name, self.namespace)[0] != self.namespace for name, _ in served):
            objects += (await router.send("GET", GRANTED_PATH))["items"]
        if not objects:
            raise FatalError(f"the namespace {self.namespace} has no ModelBackend, and was granted none")
        with TemporaryDirectory() as folder:
            for at, one in enumerate(objects):
                name = f"{at}-{one['kind']}-{one['metadata']['name'][:100]}.json"
                Path(folder, name).write_text(json.dumps(as_manifest(one), indent=1))
            workspace = Workspace.read([folder], self.namespace)
        backends = {self._name_of(one): one for one in workspace.manifests.backends}
        if not (kept := [one for name, one in backends.items() if (name, one.spec.model) in served]):
            raise FatalError(f"{router.url} serves no ModelBackend of {self.namespace}; see `shunter doctor`")
        self.notes.extend(
            f"{name} was not tried: the router does not serve it."
            for name, one in backends.items()
            if one not in kept
        )
        return replace(workspace, manifests=replace(workspace.manifests, backends=kept))

    def _name_of(self, backend: ModelBackend) -> str:
        return f"{backend.namespace}/{backend.name}".removeprefix(f"{self.namespace}/")

    async def leave(self, report: Report) -> None:
        """With nothing to propose, an earlier proposal is taken away."""
        if self.config_map is None:
            return
        written = read_manifests(manifests_of(report))
        proposal = as_yaml(written.as_written(one) for one in (*written.profiles, *written.workflows))
        data = {PROPOSAL_KEY: proposal or None, REPORT_KEY: as_markdown(report)}
        async with self._connected(f'save the proposal in the ConfigMap "{self.config_map}"') as kube:
            await kube.merge_patch(CONFIG_MAPS, self.namespace, self.config_map, {"data": data})

    def next_commands(self, report: Report) -> Iterator[str]:
        proposes = bool(manifests_of(report))
        for key in (REPORT_KEY, *[PROPOSAL_KEY] * proposes):
            path = "jsonpath={.data." + key.replace(".", r"\.") + "}"
            words = ["kubectl", "-n", self.namespace, "get", "configmap", str(self.config_map), "-o", path]
            yield f"{shlex.join(words)} > {key}"
        yield f"kubectl diff -f {PROPOSAL_KEY}    # and then apply it" if proposes else NOTHING

    @asynccontextmanager
    async def _connected(self, purpose: str) -> AsyncIterator[Kube]:
        try:
            async with connect(self.kubeconfig) as kube:
                yield kube
        except KubeError as error:
            raise FatalError(f"cannot {purpose}: {error}") from None


def as_manifest(body: Object) -> Object:
    """With no status, and none of the metadata that the API server or kubectl adds."""
    own = body["metadata"]
    annotations = {name: text for name, text in own.get("annotations", {}).items() if name != _LAST_APPLIED}
    metadata = {name: own.get(name) for name in ("name", "namespace", "labels")} | {
        "annotations": annotations
    }
    return {
        "apiVersion": body["apiVersion"],
        "kind": body["kind"],
        "metadata": {name: value for name, value in metadata.items() if value},
        "spec": body["spec"],
    }
