"""Files to typed resources, or to every fault in them at once."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import API_VERSION, Resource
from shunter.spec.kinds.grant import ModelGrant
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.problems import FieldPath, Problem, SpecError
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow
from shunter.spec.manifests.documents import Document, Node, read_documents
from shunter.spec.manifests.envelope import envelope_problems, kind_of
from shunter.spec.manifests.findings import MAX_FINDINGS, Finding, ManifestError
from shunter.spec.manifests.secrets import secret_values
from shunter.spec.manifests.sources import STDIN, display_name, files_of, read_text

__all__ = ["Finding", "ManifestError", "Manifests", "read_manifests"]

_Identity = tuple[str, str, str]


@dataclass
class Manifests:
    """Resources in the order read. `secrets` is keyed by namespace, name and key."""

    workflows: list[AgentWorkflow] = field(default_factory=list)
    backends: list[ModelBackend] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)
    grants: list[ModelGrant] = field(default_factory=list)
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # of each Namespace that was read
    secrets: dict[tuple[str, str, str], str] = field(default_factory=dict, repr=False)
    ignored: int = 0
    _sources: dict[_Identity, tuple[str, Node]] = field(default_factory=dict, repr=False, compare=False)

    def locate(self, resource: Resource, path: FieldPath = ()) -> str:
        """`support.yaml:14`, for the deepest part of `path` that was written."""
        file, node = self._sources[_identity(resource)]
        return f"{file}:{node.line_of(path)}"

    def file_of(self, resource: Resource) -> str:
        return self._sources[_identity(resource)][0]

    def as_written(self, resource: Resource) -> object:
        """Its document's value, with no defaults filled in and nothing left out."""
        return self._sources[_identity(resource)][1].value

    def finding(self, resource: Resource, problem: Problem) -> Finding:
        """Places a problem that a later check found, for a `ManifestError`."""
        file, node = self._sources[_identity(resource)]
        return Finding(file, node.line_of(problem.path), problem.message)


def read_manifests(paths: Sequence[str]) -> Manifests:
    """Each path is a file, a folder, or `-` for standard input. Raises `ManifestError`."""
    manifests = Manifests()
    findings = list(islice(_read_paths(paths, manifests), MAX_FINDINGS + 1))
    if findings:
        raise ManifestError(findings)
    return manifests


def _read_paths(paths: Sequence[str], manifests: Manifests) -> Iterator[Finding]:
    seen = set()
    for path in paths:
        try:
            files = files_of(path)
        except ManifestError as error:
            yield from error.findings
            continue
        for file in files:
            real = file if file == STDIN else os.path.realpath(file)
            if real not in seen:
                seen.add(real)
                yield from _read_file(file, manifests)


def _read_file(file: str, manifests: Manifests) -> Iterator[Finding]:
    name = display_name(file)
    try:
        for document in read_documents(read_text(file), name):
            findings = dict.fromkeys(_read_document(document, name, manifests))
            yield from sorted(findings, key=lambda finding: finding.line or 0)
    except ManifestError as error:
        yield from error.findings


def _read_document(document: Document, file: str, manifests: Manifests) -> Iterator[Finding]:
    wanted = False
    explained = {fault.line for fault in document.faults}
    for node in _objects(document.root):
        problems = _read_object(node, file, manifests)
        if problems is None:
            manifests.ignored += 1
            continue
        wanted = True
        for problem in problems:
            # A value that YAML misread is usually of the wrong type too. The first cause is the useful one.
            if (line := node.line_of(problem.path)) not in explained:
                yield Finding(file, line, problem.message)
    if wanted:
        yield from document.faults


def _objects(node: Node) -> Iterator[Node]:
    """The node itself, or the items of a `List`."""
    data = node.value if isinstance(node.value, dict) else {}
    if str(data.get("kind")).endswith("List") and isinstance(data.get("items"), list):
        for _, item in node.children["items"][1].children.values():
            yield from _objects(item)
    else:
        yield node


def _read_object(node: Node, file: str, manifests: Manifests) -> list[Problem] | None:
    """Adds the object to `manifests` and returns its problems; None if it is not of a kind that is read."""
    data = node.value
    if isinstance(data, list) and any(isinstance(item, dict) and _is_ours(item) for item in data):
        return [Problem((), "kubectl cannot read a bare list; separate objects with --- or use kind: List")]
    if not isinstance(data, dict):
        return None
    if (data.get("apiVersion"), data.get("kind")) == ("v1", "Secret"):
        manifests.secrets |= secret_values(data)
        return []
    if (data.get("apiVersion"), data.get("kind")) == ("v1", "Namespace"):
        manifests.labels |= _namespace_labels(data.get("metadata"))

    problems: list[Problem] = []
    try:
        model = kind_of(data)
        if model is None:
            return None
        problems += islice(envelope_problems(model, data), MAX_FINDINGS + 1)
        resource = parse_resource(model, data)
    except SpecError as error:
        return [*problems, *error.problems]

    if _identity(resource) in manifests._sources:
        message = f'{resource.kind} "{resource.name}" is already defined at {manifests.locate(resource)}'
        return [*problems, Problem((), message)]
    manifests._sources[_identity(resource)] = (file, node)
    match resource:
        case AgentWorkflow():
            manifests.workflows.append(resource)
        case ModelBackend():
            manifests.backends.append(resource)
        case Profile():
            manifests.profiles.append(resource)
        case ModelGrant():
            manifests.grants.append(resource)
    return problems


def _namespace_labels(metadata: object) -> dict[str, dict[str, str]]:
    if not isinstance(metadata, dict) or not isinstance(name := metadata.get("name"), str):
        return {}
    labels = metadata.get("labels")
    entries = labels.items() if isinstance(labels, dict) else ()
    return {name: {key: value for key, value in entries if isinstance(value, str)}}


def _is_ours(data: dict[str, object]) -> bool:
    return data.get("apiVersion") == API_VERSION and "metadata" in data


def _identity(resource: Resource) -> _Identity:
    return resource.kind, resource.namespace, resource.name
