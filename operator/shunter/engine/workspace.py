"""Manifests, grouped as a cluster would hold them, with every fault traced to its line."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from shunter.engine.loaded import LoadedWorkflow
from shunter.planner.compile import Compiled, compile_workflow
from shunter.planner.report import warnings_about
from shunter.planner.sources import Sources
from shunter.planner.staleness import staleness
from shunter.runtime.errors import FatalError
from shunter.spec.formats.bundle import BundleError
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.matching import Pattern, overlaps
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import Resource
from shunter.spec.kinds.hosts import AllowedHosts
from shunter.spec.kinds.problems import Problem, SpecError, suggestion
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
        resources: list[Resource] = [*manifests.workflows, *manifests.backends, *manifests.profiles]
        if not resources:
            raise FatalError(f"{', '.join(paths)}: found no AgentWorkflow, ModelBackend or Profile")
        named = {resource.namespace for resource in resources if _names_namespace(resource)}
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

    def sources(self, workflow: AgentWorkflow) -> Sources:
        namespace = self.namespace_of(workflow)
        placed = workflow.model_copy(
            update={"metadata": workflow.metadata.model_copy(update={"namespace": namespace})}
        )
        manifests = self.manifests
        return Sources.gather(
            placed,
            self.among(manifests.backends, namespace),
            self.among(manifests.profiles, namespace),
            self.among(manifests.workflows, namespace),
        )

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

    def models(self, namespace: str) -> dict[str, str]:
        return {
            backend.name: backend.spec.model for backend in self.among(self.manifests.backends, namespace)
        }

    def stale_notes(self, workflow: AgentWorkflow | None = None) -> list[str]:
        """One for each stale Profile, or for each that `workflow` draws on."""
        profiles = self.among(self.manifests.profiles, self.namespace_of(workflow) if workflow else self.only)
        if workflow:
            used = {stale.profile for stale in self.sources(workflow).stale}
            profiles = [profile for profile in profiles if profile.name in used]
        problems = (
            (profile, Problem(stale.path, f'Profile "{profile.name}" is stale: {stale.message}.'))
            for profile in profiles
            if (stale := staleness(profile, self.models(self.namespace_of(profile))))
        )
        return [str(self.manifests.finding(profile, problem)) for profile, problem in problems]

    def check_hosts(self, hosts: AllowedHosts) -> None:
        manifests, findings = self.manifests, list[Finding]()
        resources: list[ModelBackend | AgentWorkflow] = [*manifests.backends, *manifests.workflows]
        for resource in self.among(resources, self.only):
            try:
                hosts.check(resource.spec, self.namespace_of(resource))
            except SpecError as error:
                findings += self._findings(resource, error.problems)
        if findings:
            raise ManifestError(findings)

    def validate(self) -> list[str]:
        """Returns warnings. With no ModelBackend in the files, references to backends are passed over."""
        manifests, findings, warnings = self.manifests, list[Finding](), list[str]()
        for workflow in self.among(manifests.workflows, self.only):
            try:
                if manifests.backends or not workflow.spec.backends:
                    found = warnings_about(compile_workflow(self.sources(workflow), time.time()))
                else:
                    build_graph(workflow.spec)
                    found = ["With no ModelBackend given, its backends and limits were not checked."]
                warnings += [f"{manifests.locate(workflow)}: {warning}" for warning in found]
            except SpecError as error:
                findings += self._findings(workflow, error.problems)
        for profile in self.among(manifests.profiles, self.only) if manifests.backends else ():
            names = [backend.name for backend in self.among(manifests.backends, self.namespace_of(profile))]
            if (wanted := profile.spec.backend) not in names:
                message = f'Profile "{profile.name}" is for "{wanted}", and there is no such ModelBackend'
                findings += self._findings(
                    profile, [Problem(("spec", "backend"), message + suggestion(wanted, names))]
                )
        if findings := findings or list(self._shared_claims()):
            raise ManifestError(findings)
        return [*self.stale_notes(), *warnings]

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


def _names_namespace(resource: Resource) -> bool:
    return "namespace" in resource.metadata.model_fields_set
