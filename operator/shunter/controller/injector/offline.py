"""The webhook's mutation, applied to manifests. Workflows and backends come from the same files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from shunter.controller.injector.mounts import InjectionError, choose_mounts, named_gateways, named_workflows
from shunter.controller.injector.rewrite import Edit, edited, rewrite
from shunter.controller.injector.sidecar import Object, Settings, build_sidecar, with_recording
from shunter.spec.formats.delivery import INJECT_LABEL
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import Resource
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.problems import FieldPath, SpecError
from shunter.spec.kinds.workflow import AgentWorkflow
from shunter.spec.manifests.documents import Document, read_documents
from shunter.spec.manifests.envelope import kind_of
from shunter.spec.manifests.findings import Finding, ManifestError
from shunter.spec.manifests.sources import STDIN, display_name, files_of, read_text

# Where each kind keeps a pod's metadata and spec, by API group and kind.
_TEMPLATES: dict[tuple[str, str], FieldPath] = {
    ("", "Pod"): (),
    ("apps", "Deployment"): ("spec", "template"),
    ("apps", "StatefulSet"): ("spec", "template"),
    ("apps", "DaemonSet"): ("spec", "template"),
    ("apps", "ReplicaSet"): ("spec", "template"),
    ("batch", "Job"): ("spec", "template"),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
}


@dataclass(frozen=True)
class _Found:
    """One object: a whole document, or an item of a `List` at `path` in it."""

    file: str
    document: Document
    path: FieldPath
    data: Object

    @property
    def namespace(self) -> object:
        return _at(self.data, ("metadata", "namespace"))

    def finding(self, path: FieldPath, message: str) -> Finding:
        return Finding(self.file, self.document.root.line_of((*self.path, *path)), message)


@dataclass(frozen=True)
class _File:
    name: str
    text: str
    documents: list[tuple[Document, list[Edit]]]


@dataclass
class Injected:
    """The manifests with their sidecars. `notes` are for standard error."""

    _files: list[_File]
    notes: list[str] = field(default_factory=list)

    def as_yaml(self) -> str:
        return "".join(rewrite(file.text, file.documents) for file in self._files)

    def as_list(self) -> Object:
        roots = [edited(doc.root.value, edits) for file in self._files for doc, edits in file.documents]
        items = [data for root in roots for _, data in _objects(root)]
        return {"apiVersion": "v1", "kind": "List", "items": items}


def inject_manifests(paths: Sequence[str], settings: Settings) -> Injected:
    """Raises `ManifestError`, with the file and line of what stands in the way."""
    files = list(_read(paths))
    objects = [
        (_Found(file.name, document, path, data), edits)
        for file in files
        for document, edits in file.documents
        for path, data in _objects(document.root.value)
    ]
    resources = [(found.namespace, resource) for found, _ in objects if (resource := _resource(found))]
    result = Injected(files)
    for found, edits in objects:
        if (template := _labelled_template(found, result.notes)) is not None:
            edits.append(_edit(found, template, resources, settings, result.notes))
    if not any(edits for _, edits in objects):
        result.notes.append(f'no pod or pod template has the label {INJECT_LABEL}: "true"; nothing changed')
    return result


def _read(paths: Sequence[str]) -> Iterator[_File]:
    names = {file if file == STDIN else os.path.realpath(file): file for p in paths for file in files_of(p)}
    for file in names.values():
        name, text = display_name(file), read_text(file)
        yield _File(name, text, [(document, []) for document in read_documents(text, name)])


def _objects(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Object]]:
    if not isinstance(value, dict):
        return
    if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        for index, item in enumerate(value["items"]):
            yield from _objects(item, (*path, "items", index))
    else:
        yield path, value


def _at(value: Any, path: FieldPath) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _resource(found: _Found) -> Resource | None:
    try:
        model = kind_of(found.data)
        return parse_resource(model, found.data) if model else None
    except SpecError as error:
        raise ManifestError(found.finding(item.path, item.message) for item in error.problems) from None


def _labelled_template(found: _Found, notes: list[str]) -> FieldPath | None:
    group = str(found.data.get("apiVersion")).rpartition("/")[0]
    template = _TEMPLATES.get((group, str(found.data.get("kind"))))
    if template is None:
        return None
    label = ("metadata", "labels", INJECT_LABEL)
    value = _at(found.data, (*template, *label))
    if value is True:
        raise ManifestError([found.finding((*template, *label), 'a label is text: write "true" in quotes')])
    if value is None and _at(found.data, label) in ("true", True):
        where = ".".join(map(str, (*template, "metadata", "labels")))
        notes.append(str(found.finding(label, f"the label {INJECT_LABEL} counts only under {where}")))
    return template if value == "true" else None


def _edit(
    found: _Found,
    template: FieldPath,
    resources: list[tuple[object, Resource]],
    settings: Settings,
    notes: list[str],
) -> Edit:
    if found.document.faults:
        raise ManifestError(found.document.faults)
    # An object with no namespace lands wherever kubectl is pointed, so it may meet any other.
    # The owners whose backends it names are elsewhere, though.
    owners = {
        name.partition("/")[0]
        for namespace, item in resources
        if not namespace and isinstance(item, AgentWorkflow)
        for name in item.spec.backends
        if "/" in name
    }
    near = [
        item for namespace, item in resources if not (namespace and (found.namespace or namespace in owners))
    ]
    near += [item for namespace, item in resources if namespace and namespace == found.namespace]
    workflows = {item.name: item.spec for item in near if isinstance(item, AgentWorkflow)}
    backends = {item.name: item.spec for item in near if isinstance(item, ModelBackend)}
    where = (*template, "metadata", "annotations")
    try:
        annotations = _at(found.data, where) or {}
        mounts = choose_mounts(
            named_workflows(annotations),
            workflows,
            backends,
            str(found.namespace or ""),
            named_gateways(annotations),
        )
        settings = with_recording(settings, annotations)
        where = (*template, "spec")
        sidecar = build_sidecar(_at(found.data, where), mounts, settings)
        edit = Edit((*found.path, *where), sidecar)
        edited(found.document.root.value, [edit])
    except InjectionError as error:
        raise ManifestError([found.finding(where, str(error))]) from None
    except (AttributeError, TypeError, ValueError):
        message = "this is not a valid pod; `kubectl apply --dry-run=server` will say why"
        raise ManifestError([found.finding(where, message)]) from None
    notes += [str(found.finding(template, warning)) for warning in mounts.warnings]
    return edit
