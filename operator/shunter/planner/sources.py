"""Everything that a workflow's plans depend on, and nothing else."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from shunter import __version__
from shunter.planner.evidence import is_thin
from shunter.planner.staleness import Staleness, current, first_measured, staleness
from shunter.planner.view import Refusal, View, is_lent, not_found
from shunter.spec.formats.bundle import Endpoint, digest
from shunter.spec.graph.inline import inlined
from shunter.spec.kinds.backend import ModelBackend, ModelBackendSpec
from shunter.spec.kinds.language import normalise
from shunter.spec.kinds.library import with_callees
from shunter.spec.kinds.problems import Problem, SpecError, suggestion
from shunter.spec.kinds.profile import OptionFigures, Profile, SkillFigures, StepFigures
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.workflow import AgentWorkflow, AgentWorkflowSpec

_UNPLANNED = {
    name: ModelBackendSpec.model_fields[name].default
    for name in ("metrics", "scaling", "suspend", "exclusive")
}


@dataclass(frozen=True)
class Sources:
    workflow: AgentWorkflow
    backends: Mapping[str, ModelBackendSpec]  # those of the workflow's that exist, in its order
    profiles: tuple[Profile, ...]
    other_backends: tuple[str, ...] = ()  # names only, for suggestions
    library: Mapping[str, AgentWorkflowSpec] = field(default_factory=dict)  # the workflows that it calls
    stale: tuple[Staleness, ...] = ()  # what was taken out of `profiles`, for explanations
    refusals: Mapping[str, Refusal] = field(default_factory=dict)  # why some of its backends cannot be used
    is_inlined: bool = False

    @classmethod
    def gather(
        cls,
        workflow: AgentWorkflow,
        backends: Iterable[ModelBackend],
        profiles: Iterable[Profile],
        workflows: Iterable[AgentWorkflow] = (),
    ) -> "Sources":
        """The others are those of the workflow's namespace."""
        view = View(workflow.namespace, {backend.name: backend for backend in backends}, list(profiles))
        return cls.within(view, workflow, workflows)

    @classmethod
    def within(
        cls,
        view: View,
        workflow: AgentWorkflow,
        workflows: Iterable[AgentWorkflow] = (),
        now: float | None = None,
    ) -> "Sources":
        """`now` is what Profiles' ages are counted from."""
        others = {other.name: _resumed(other).spec for other in workflows} if workflow.spec.called else {}
        library = {
            name: others[name] for name in with_callees(workflow.spec.called, others.get) if name in others
        }
        wanted = dict.fromkeys(name for spec in (workflow.spec, *library.values()) for name in spec.backends)
        view = view.naming(wanted)
        specs = {name: backend.spec for name, backend in view.backends.items()}
        served = view.served(now)
        used = [p for p in sorted(view.profiles, key=lambda p: p.name) if p.spec.backend in wanted]
        return cls(
            _resumed(workflow),
            {name: specs[name] for name in wanted if name in specs},
            _own_first([current(profile, served) for profile in used]),
            tuple(sorted(specs.keys() - set(wanted))),
            library,
            tuple(stale for profile in used if (stale := staleness(profile, served))),
            {name: why for name in wanted if (why := view.refusals.get(view.canonical(name)))},
        )

    def inlined(self) -> "Sources":
        """With the steps of the workflows that it calls. Raises SpecError for any static fault."""
        spec = self.workflow.spec
        if not self.is_inlined:
            spec = inlined(spec, self.library, (self.workflow.name,))
        workflow = _with_measurements(self.workflow.model_copy(update={"spec": spec}), self.profiles)
        return replace(self, workflow=workflow, is_inlined=True)

    @property
    def options(self) -> list[OptionFigures]:
        """What was measured of its own steps against their references."""
        return [row for p in self.profiles for row in p.spec.options if row.workflow == self.workflow.name]

    def endpoint(self, backend: str) -> Endpoint:
        """Where age can matter, it has the date of its figures, since a plan may outlive its Profiles."""
        spec, workflow = self.backends[backend], self.workflow.spec
        if not (spec.max_profile_age and workflow.objective.min_quality):
            return Endpoint.of(spec)
        date = first_measured(workflow, (one for one in self.profiles if one.spec.backend == backend))
        date = date if date and math.isfinite(date) else None
        return Endpoint.of(spec).model_copy(update={"measured_at": date})

    def require_backends(self) -> None:
        missing = {
            at: self.refusals.get(name)
            or (
                Reason.BACKEND_NOT_FOUND,
                not_found(name, self.workflow.namespace) + suggestion(name, self.other_backends),
            )
            for at, name in enumerate(self.workflow.spec.backends)
            if name not in self.backends
        }
        if missing:
            problems = [Problem(("spec", "backends", at), message) for at, (_, message) in missing.items()]
            raise SpecError(missing[min(missing)][0], problems)

    def digest(self) -> str:
        """Changes whenever the plans might."""
        return digest(
            [
                __version__,
                self.workflow.spec.to_json(),
                {name: spec.model_copy(update=_UNPLANNED).to_json() for name, spec in self.backends.items()},
                [profile.spec.to_json() for profile in self.profiles],
                {name: spec.to_json() for name, spec in self.library.items()},
                *self.refusals.values(),
            ]
        )


def _resumed(workflow: AgentWorkflow) -> AgentWorkflow:
    """Being suspended or pinned is no part of a plan."""
    if not (workflow.spec.suspend or workflow.spec.pinned_revision):
        return workflow
    spec = workflow.spec.model_copy(update={"suspend": False, "pinned_revision": None})
    return workflow.model_copy(update={"spec": spec})


def _own_first(profiles: list[Profile]) -> tuple[Profile, ...]:
    """Takes out of owners' Profiles what the namespace has measured itself, on enough samples.

    Its plain row displaces the owner's verified rows too, since a verifier's gain is the difference between
    two figures, which must be from the same questions.
    """
    if not any(map(is_lent, profiles)):
        return tuple(profiles)

    def subject(backend: str, row: SkillFigures, verifier: str) -> object:
        return backend, row.skill, row.language and normalise(row.language), verifier

    own = [profile.spec for profile in profiles if not is_lent(profile)]
    timed = {spec.backend for spec in own if spec.speed}
    measured = {subject(s.backend, row, row.verifier) for s in own for row in s.skills if not is_thin(row)}

    def rest_of(profile: Profile) -> Profile:
        backend = profile.spec.backend
        rows = [
            row
            for row in profile.spec.skills
            if measured.isdisjoint((subject(backend, row, "none"), subject(backend, row, row.verifier)))
        ]
        changes = {"skills": rows, "speed": None if backend in timed else profile.spec.speed}
        return profile.model_copy(update={"spec": profile.spec.model_copy(update=changes)})

    return tuple(rest_of(profile) if own and is_lent(profile) else profile for profile in profiles)


def _with_measurements(workflow: AgentWorkflow, profiles: Iterable[Profile]) -> AgentWorkflow:
    """Writes measured impacts and probabilities into the steps that declare none."""
    rows: list[StepFigures] = [row for p in profiles for row in p.spec.steps if row.workflow == workflow.name]
    measured: dict[str, dict[str, float]] = {}
    for row in sorted((row for row in rows if not is_thin(row)), key=lambda row: row.samples or 0):
        measured.setdefault(row.step, {}).update(
            row.model_dump(include={"impact", "probability"}, exclude_none=True)
        )
    if not measured:
        return workflow
    steps = []
    for step in workflow.spec.steps:
        open_fields = {
            "impact": step.impact is None,
            "probability": bool(step.when) and step.probability is None,
        }
        steps.append(
            step.model_copy(update={k: v for k, v in measured.get(step.name, {}).items() if open_fields[k]})
        )
    return workflow.model_copy(update={"spec": workflow.spec.model_copy(update={"steps": steps})})
