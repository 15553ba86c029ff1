"""A release made ready to run. It never changes, so a run that holds one is untouched by edits."""

from collections.abc import Mapping, Sequence
from typing import Any

from shunter.engine.cache import AnswerCache
from shunter.engine.detector import DetectorMissing, detector
from shunter.engine.language import RequestLanguage, language_of
from shunter.engine.plan_set import PlanSet
from shunter.engine.request_graph import RequestGraphs
from shunter.load.backend_state import FlowSpec
from shunter.load.traffic import arrival_window
from shunter.models.call import ModelRequest
from shunter.spec.errors import OVER_QUOTA, Code, RunError
from shunter.spec.formats.bundle import BundleError, Release
from shunter.spec.formats.floors import refuses_runs
from shunter.spec.formats.promises import promises_in
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.matching import Pattern
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.problems import SpecError, suggestion


class LoadedWorkflow:
    def __init__(self, release: Release) -> None:
        """Raises BundleError if this release of the router cannot run it."""
        self.release = release
        self.bundle = bundle = release.bundle
        try:
            self.graph = build_graph(bundle.workflow, as_written=False)
        except SpecError as error:
            raise BundleError(f"this release cannot run it: {error}") from None
        try:
            if bundle.workflow.needs_detector:
                detector()  # now, so that no request waits for it
        except DetectorMissing as error:
            raise BundleError(str(error)) from None
        deadline = bundle.workflow.objective.deadline
        self.deadline = seconds(deadline) if deadline else None
        normal = bundle.goals[0].plans[0]
        latency = 0.0 if normal is None else bundle.plans[normal].latency_seconds
        self.arrival_window = arrival_window(self.deadline, latency)
        self.outputs = [output.name for output in bundle.workflow.outputs]  # that callers may ask for
        self.request_graphs = RequestGraphs(bundle, self.graph)
        self.promises = promises_in(bundle)
        self._unverified = refuses_runs(bundle)
        self.cache = AnswerCache()
        self.flow_specs = {
            name: FlowSpec(
                bundle.name,
                name,
                to.address,
                to.priority_for(bundle.workflow.priority),
                to.concurrency_per_replica,
                pace,
                planned=True,
                flexible=bundle.workflow.objective.max_quality_loss is not None,
            )
            for name, pace in bundle.paces.items()
            for to in [bundle.backends[name]]
        }
        self.patterns = [
            ((bundle.name, step.name), Pattern(step.llm.match))
            for step in bundle.workflow.steps
            if step.llm and step.llm.match
        ]
        self._lacking = {
            name: lacks
            for name, to in bundle.backends.items()
            if (lacks := {capability for capability, has in to.capabilities if not has})
        }
        self._declared = {declared.name: declared for declared in bundle.workflow.inputs}
        self._defaults = {
            name: item.default for name, item in self._declared.items() if item.default is not None
        }

    def admitting(self) -> "LoadedWorkflow":
        """Itself, unless it is to refuse runs. Commands that measure it do not ask."""
        if self._unverified:
            raise RunError(Code.QUALITY_UNVERIFIED, f"{self._unverified}; whenUnverified is Refuse")
        return self

    def check_outputs(self, asked: Sequence[str]) -> list[str]:
        if not self.outputs:
            raise RunError(
                Code.UNKNOWN_OUTPUT, "the workflow has no outputs: the application calls its steps"
            )
        for name in asked:
            if name not in self.outputs:
                hint = suggestion(name, self.outputs) or f"; it has {', '.join(self.outputs)}"
                raise RunError(Code.UNKNOWN_OUTPUT, f'the workflow has no output "{name[:100]}"{hint}')
        return list(dict.fromkeys(asked or self.outputs))

    def check_inputs(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The inputs with their defaults."""
        for name, value in given.items() if self._declared else ():
            if name not in self._declared:
                hint = suggestion(name, self._declared) or f"; it has {', '.join(self._declared)}"
                raise RunError(Code.INVALID_INPUT, f'the workflow has no input "{name[:100]}"{hint}')
            schema = self.graph.input_schemas.get(name)
            if schema and (violation := schema.violation(value)):
                raise RunError(Code.INVALID_INPUT, f'input "{name}" breaks its schema: {violation}')
        return {**self._defaults, **given}

    def check_given(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The supplied outputs by step. That of a `workflow` step supplies each output that it has."""
        nodes, checked = self.graph.nodes, dict(given)
        for name, value in given.items():
            if name not in nodes:
                raise RunError(
                    Code.INVALID_REQUEST,
                    f'the workflow has no step "{name[:100]}"{suggestion(name[:100], nodes)}',
                )
            step, schema = nodes[name].step, nodes[name].schema
            if around := nodes[name].around:
                message = f'step "{name}" runs in a loop; give the output of "{around[0].name}" instead'
                raise RunError(Code.INVALID_REQUEST, message)
            if f"{name}__all" in nodes and not nodes[name].has_body and isinstance(value, dict):
                parts = {f"{name}__out__{key}": part for key, part in value.items()}
                checked |= {f"{name}__all": value} | {
                    key: part for key, part in parts.items() if key in nodes
                }
            elif step.for_each and not isinstance(value, list):
                raise RunError(Code.INVALID_INPUT, f'the value given for step "{name}" must be a list')
            for item in (value if step.for_each else [value]) if schema and not step.grow else ():
                if schema and (violation := schema.violation(item)):
                    raise RunError(
                        Code.INVALID_INPUT,
                        f'the value given for step "{name}" breaks its schema: {violation}',
                    )
        return checked

    def language_of(self, declared: str | None, inputs: Mapping[str, Any]) -> RequestLanguage:
        return language_of(declared, inputs, self.bundle.workflow.detect_language_from)

    def plan_set(self, outputs: Sequence[str], language: str | None) -> PlanSet:
        return self.request_graphs.get(outputs, language).plan_set

    def usual_backend(self, step: str) -> str:
        """That of the step in the normal plan, else the workflow's first. Raises RunError if it has none."""
        if not (backends := self.bundle.workflow.backends):
            raise RunError(Code.MODEL_NOT_FOUND, f'workflow "{self.bundle.name}" has no backend')
        return self.bundle.main_plan.steps.get(step, backends[0]).partition("+")[0]

    def past_deadline(self) -> RunError:
        return RunError(
            Code.DEADLINE_EXCEEDED,
            f"the run passed its deadline of {self.bundle.workflow.objective.deadline}",
        )

    def barred_by(self, error: RunError, backend: str) -> set[str]:
        """The backends not worth trying after one gave this error; none if no other would do better."""
        if error.code in OVER_QUOTA:  # which must not send a team's calls to something dearer
            prices = {name: to.cost.of(1, 1) for name, to in self.bundle.backends.items()}
            return {backend, *(name for name, price in prices.items() if price > prices[backend])}
        if error.code is Code.CONTEXT_LENGTH_EXCEEDED:
            endpoints = self.bundle.backends
            own = endpoints[backend].context_tokens or 0
            return {backend, *(name for name, to in endpoints.items() if 0 < (to.context_tokens or 0) <= own)}
        moves = error.blamed or error.lacks or error.code in (Code.STEP_TIMEOUT, Code.BACKEND_WITHDRAWN)
        return {backend} if moves else set()

    def unable_to(self, request: ModelRequest) -> set[str]:
        """The backends that lack a capability which the request needs."""
        needs = request.api.needs(request.body) if self._lacking else set()
        return {name for name, lacks in self._lacking.items() if lacks & needs}
