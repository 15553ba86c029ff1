"""Manifests, grouped as a cluster would hold them, with every fault traced to its line."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from shunter.engine.loaded import LoadedWorkflow
from shunter.load.ownership import RESERVED, Reservations
from shunter.planner.compile import Compiled, compile_workflow
from shunter.planner.report import warnings_about
from shunter.planner.sources import Sources
from shunter.planner.staleness import staleness
from shunter.planner.view import View, grant_faults, not_found, view_of
from shunter.runtime.errors import FatalError
from shunter.spec.formats.bundle import BundleError
from shunter.spec.formats.floors import unverified_floor
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.matching import Pattern, overlaps
from shunter.spec.kinds.access import split_reference
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import Resource
from shunter.spec.kinds.grant import ModelGrant
from shunter.spec.kinds.hosts import AllowedHosts
from shunter.spec.kinds.problems import Problem, SpecError, suggestion
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow
from shunter.spec.manifests.reader import Finding, ManifestError, Manifests, read_manifests

R = TypeVar("R", bound=Resource)


@dataclass(frozen=True)
class Workspace:
    manifests: Manifests
    home: str  # the namespace of objects that name none
    only: str | None = None

    @classmethod
    def read(cls, paths: Sequence[str], namespace: str | None = None) -> "Workspace":
        """Objects that name no namespace are in `namespace`, else in the one that all others name."""
        manifests = read_manifests(paths)
        resources: list[Resource] = [
            *manifests.workflows,
            *manifests.backends,
            *manifests.profiles,
            *manifests.grants,
        ]
        if not resources:
            raise FatalError(f"{', '.join(paths)}: found no AgentWorkflow, ModelBackend or Profile")
        named = {resource.namespace for resource in resources if _names_namespace(resource)}
        # One that names no namespace and uses another's backends is a team's, not the owner's.
        named -= {
            split_reference(name, "")[0]
            for workflow in manifests.workflows
            if not _names_namespace(workflow)
            for name in workflow.spec.backends
        }
        return cls(manifests, namespace or (named.pop() if len(named) == 1 else "default"), namespace)

    def namespace_of(self, resource: Resource) -> str:
        return resource.namespace if _names_namespace(resource) else self.home

    def among(self, resources: Iterable[R], namespace: str | None) -> list[R]:
        return [resource for resource in resources if namespace in (None, self.namespace_of(resource))]

    def workflows(self, name: str | None = None) -> list[AgentWorkflow]:
        found = self.among(self.manifests.workflows, self.only)
        if not found:
            raise FatalError(
                "the files hold no AgentWorkflow" + (f" in namespace {self.only}" if self.only else "")
            )
        names = [workflow.name for workflow in found]
        if name is not None and name not in names:
            hint = suggestion(name, names) or f"; they hold {', '.join(names)}"
            raise FatalError(f'the files hold no AgentWorkflow "{name}"{hint}')
        return [workflow for workflow in found if name in (None, workflow.name)]

    def sole_namespace(self, workflows: Iterable[Resource]) -> str:
        """A router serves one namespace."""
        namespaces = sorted({self.namespace_of(workflow) for workflow in workflows})
        if namespaces[1:]:
            raise FatalError(
                f"the objects are in namespaces {', '.join(namespaces)}; choose one with --namespace"
            )
        return namespaces[0]

    def secrets(self, namespace: str) -> dict[tuple[str, str], str]:
        visible = ["default", namespace] if namespace == self.home else [namespace]
        values = self.manifests.secrets.items()
        return {
            (name, key): value
            for wanted in visible
            for (space, name, key), value in values
            if space == wanted
        }

    def view(self, namespace: str) -> View:
        """Its own backends and Profiles, and those that the files grant to it."""
        return view_of(namespace, self._holdings)

    def served_namespace(self) -> str:
        """The one that a router would serve: the workflows', else `only`, else the backends'."""
        if workflows := self.among(self.manifests.workflows, self.only):
            return self.sole_namespace(workflows)
        if self.only and self.view(self.only).backends:
            return self.only
        return self.sole_namespace(self.among(self.manifests.backends, self.only) or self.workflows())

    def sources(self, workflow: AgentWorkflow) -> Sources:
        namespace = self.namespace_of(workflow)
        others = self.among(self.manifests.workflows, namespace)
        return Sources.within(self.view(namespace), self.placed(workflow), others, time.time())

    def placed(self, resource: R) -> R:
        """With its namespace written out."""
        metadata = resource.metadata.model_copy(update={"namespace": self.namespace_of(resource)})
        return resource.model_copy(update={"metadata": metadata})

    @cached_property
    def _holdings(self) -> "_Files":
        return _Files(self)

    def compile(self, workflows: Iterable[AgentWorkflow]) -> list[Compiled]:
        """Raises ManifestError with the faults of all of them."""
        compiled, findings = [], list[Finding]()
        for workflow in workflows:
            try:
                compiled.append(compile_workflow(self.sources(workflow), time.time()))
            except SpecError as error:
                findings += self._findings(workflow, error.problems)
        if findings:
            raise ManifestError(findings)
        return compiled

    def load(self, workflows: Iterable[AgentWorkflow]) -> list[LoadedWorkflow]:
        """Compiled and ready to run."""
        try:
            return [LoadedWorkflow(compiled.release) for compiled in self.compile(workflows)]
        except BundleError as error:
            raise FatalError(str(error)) from None

    def stale_notes(self, workflow: AgentWorkflow | None = None) -> list[str]:
        """One for each stale Profile, or for each that `workflow` draws on."""
        return [str(finding) for finding in self._stale(workflow)]

    def _stale(self, workflow: AgentWorkflow | None = None) -> Iterator[Finding]:
        profiles = self.among(self.manifests.profiles, self.only)
        if workflow:
            space = self.namespace_of(workflow)
            used = {split_reference(stale.profile, space) for stale in self.sources(workflow).stale}
            profiles = [one for one in self.manifests.profiles if (self.namespace_of(one), one.name) in used]
        for profile in profiles:
            if stale := staleness(profile, self.view(self.namespace_of(profile)).served(time.time())):
                message = f'Profile "{profile.name}" is stale: {stale.message}.'
                yield self.manifests.finding(profile, Problem(stale.path, message))

    def doubts(self, workflow: AgentWorkflow, compiled: Compiled) -> list[Finding]:
        """Where its plan may not be what its author expects."""
        problems = []
        if doubt := unverified_floor(compiled.release.bundle):
            refused = ", so its runs are refused" * (workflow.spec.objective.when_unverified == "Refuse")
            problems.append(Problem(("spec", "objective", "minQuality"), f"{doubt}{refused}."))
        if workflow.spec.pinned_revision not in (None, compiled.release.revision):
            message = "Only a cluster keeps earlier plans, so this is the plan that it would have unpinned."
            problems.append(Problem(("spec", "pinnedRevision"), message))
        return self._findings(workflow, problems)

    def check_hosts(self, hosts: AllowedHosts) -> None:
        manifests, findings = self.manifests, list[Finding]()
        resources: list[ModelBackend | AgentWorkflow | ModelGrant] = [
            *manifests.backends,
            *manifests.workflows,
            *manifests.grants,
        ]
        for resource in self.among(resources, self.only):
            try:
                hosts.check(resource.spec, self.namespace_of(resource))
            except SpecError as error:
                findings += self._findings(resource, error.problems)
        if findings:
            raise ManifestError(findings)

    def validate(self, *, strict: bool = False) -> list[str]:
        """Returns warnings. References to backends that the files cannot speak for are passed over.

        With `strict`, that is a fault, and so are a stale Profile and a floor that cannot be vouched for.
        """
        manifests, findings, warnings = self.manifests, list[Finding](), list[str]()
        doubts = list(self._stale())
        for workflow in self.among(manifests.workflows, self.only):
            try:
                if lacking := self._not_given(workflow.spec.backends, self.namespace_of(workflow)):
                    build_graph(workflow.spec)
                    message = f"With no ModelBackend {lacking}, its backends and limits were not checked."
                    doubts.append(manifests.finding(workflow, Problem((), message)))
                    continue
                compiled = compile_workflow(self.sources(workflow), time.time())
                doubts += [*self._stale(workflow), *self.doubts(workflow, compiled)]
                warnings += [f"{manifests.locate(workflow)}: {note}" for note in warnings_about(compiled)]
            except SpecError as error:
                findings += self._findings(workflow, error.problems)
        doubts = list(dict.fromkeys(doubts))
        findings = [*findings, *self._bad_references()] or list(self._shared_claims())
        if findings := findings + (doubts if strict else []):
            raise ManifestError(findings)
        return [*map(str, doubts), *warnings]

    def _not_given(self, names: Sequence[str], namespace: str) -> str | None:
        """A team's files need not hold the owner's."""
        given = {self.namespace_of(backend) for backend in self.manifests.backends}
        if not given:
            return "given" if names else None
        owners = sorted({split_reference(name, namespace)[0] for name in names} - given - {namespace})
        return f"of namespace {', '.join(owners)} given" if owners else None

    def _bad_references(self) -> Iterator[Finding]:
        manifests = self.manifests
        for profile in self.among(manifests.profiles, self.only):
            wanted, view = profile.spec.backend, self.view(self.namespace_of(profile))
            known = view.may_use(wanted) or wanted in view.refusals
            if not (known or self._not_given([wanted], view.namespace)):
                cause = (
                    not_found(wanted, view.namespace) if "/" in wanted else "there is no such ModelBackend"
                )
                message = f'Profile "{profile.name}" is for "{wanted}", and {cause}'
                yield manifests.finding(
                    profile, Problem(("spec", "backend"), message + suggestion(wanted, view.backends))
                )
        for grant in self.among(manifests.grants, self.only) if manifests.backends else ():
            faults = grant_faults(self.placed(grant), self._holdings)
            yield from self._findings(grant, (problem for _, problem in faults))
        for backend in self.among(manifests.backends, self.only):
            if self._holdings.reservations.refuse(backend.spec.url, self.namespace_of(backend)):
                yield manifests.finding(backend, Problem(("spec", "url"), f'"{backend.name}": {RESERVED}'))

    def _shared_claims(self) -> Iterator[Finding]:
        """One router serves a namespace's workflows, so their steps compete for its calls."""
        patterns = [
            ((workflow, at), Pattern(step.llm.match))
            for workflow in self.among(self.manifests.workflows, self.only)
            for at, step in enumerate(workflow.spec.steps)
            if step.llm and step.llm.match
        ]
        for (wider, its), (workflow, at) in overlaps(patterns):
            if self.namespace_of(wider) == self.namespace_of(workflow):
                message = (
                    f'every call that step "{workflow.spec.steps[at].name}" matches is matched by '
                    f'"{wider.name}/{wider.spec.steps[its].name}" too; narrow that one'
                )
                yield self.manifests.finding(
                    workflow, Problem(("spec", "steps", at, "llm", "match"), message)
                )

    def _findings(self, resource: Resource, problems: Iterable[Problem]) -> list[Finding]:
        return [self.manifests.finding(resource, problem) for problem in problems]


class _Files:
    """The files as Holdings. A Namespace that they lack has no labels but its name."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._manifests = workspace, workspace.manifests
        self._backends = list(map(workspace.placed, self._manifests.backends))
        self.grants = list(map(workspace.placed, self._manifests.grants))
        self.reservations = Reservations.of(self._backends)

    def backends_in(self, namespace: str) -> list[ModelBackend]:
        return [backend for backend in self._backends if backend.namespace == namespace]

    def invalid_in(self, namespace: str) -> list[str]:
        return []

    def profiles_in(self, namespace: str) -> list[Profile]:
        return self._workspace.among(self._manifests.profiles, namespace)

    def labels_of(self, namespace: str) -> Mapping[str, str]:
        return self._manifests.labels.get(namespace, {})


def _names_namespace(resource: Resource) -> bool:
    return "namespace" in resource.metadata.model_fields_set
