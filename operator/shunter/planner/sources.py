"""Everything that a workflow's plans depend on, and nothing else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from shunter import __version__
from shunter.planner.evidence import is_thin
from shunter.planner.staleness import Staleness, current, staleness
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.inline import inlined
from shunter.spec.kinds.backend import ModelBackend, ModelBackendSpec
from shunter.spec.kinds.library import with_callees
from shunter.spec.kinds.problems import Problem, SpecError, suggestion
from shunter.spec.kinds.profile import OptionFigures, Profile, StepFigures
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.workflow import AgentWorkflow, AgentWorkflowSpec

_UNPLANNED = {name: ModelBackendSpec.model_fields[name].default for name in ("metrics", "scaling", "suspend")}


@dataclass(frozen=True)
class Sources:
    workflow: AgentWorkflow
    backends: Mapping[str, ModelBackendSpec]  # those of the workflow's that exist, in its order
    profiles: tuple[Profile, ...]
    other_backends: tuple[str, ...] = ()  # names only, for suggestions
    library: Mapping[str, AgentWorkflowSpec] = field(default_factory=dict)  # the workflows that it calls
    stale: tuple[Staleness, ...] = ()  # what was taken out of `profiles`, for explanations

    @classmethod
    def gather(
        cls,
        workflow: AgentWorkflow,
        backends: Iterable[ModelBackend],
        profiles: Iterable[Profile],
        workflows: Iterable[AgentWorkflow] = (),
    ) -> "Sources":
        """The others are those of the workflow's namespace."""
        others = {other.name: _resumed(other).spec for other in workflows} if workflow.spec.called else {}
        library = {
            name: others[name] for name in with_callees(workflow.spec.called, others.get) if name in others
        }
        wanted = dict.fromkeys(name for spec in (workflow.spec, *library.values()) for name in spec.backends)
        specs = {backend.name: backend.spec for backend in backends}
        models = {name: spec.model for name, spec in specs.items()}
        used = [p for p in sorted(profiles, key=lambda p: p.name) if p.spec.backend in wanted]
        return cls(
            _resumed(workflow),
            {name: specs[name] for name in wanted if name in specs},
            tuple(current(profile, models) for profile in used),
            tuple(sorted(specs.keys() - set(wanted))),
            library,
            tuple(stale for profile in used if (stale := staleness(profile, models))),
        )

    def inlined(self) -> "Sources":
        """With the steps of the workflows that it calls. Raises SpecError for any static fault."""
        spec = inlined(self.workflow.spec, self.library, (self.workflow.name,))
        workflow = _with_measurements(self.workflow.model_copy(update={"spec": spec}), self.profiles)
        return replace(self, workflow=workflow)

    @property
    def options(self) -> list[OptionFigures]:
        """What was measured of its own steps against their references."""
        return [row for p in self.profiles for row in p.spec.options if row.workflow == self.workflow.name]

    def require_backends(self) -> None:
        problems = [
            Problem(
                ("spec", "backends", at),
                f'there is no ModelBackend "{name}" in namespace {self.workflow.namespace}'
                + suggestion(name, self.other_backends),
            )
            for at, name in enumerate(self.workflow.spec.backends)
            if name not in self.backends
        ]
        if problems:
            raise SpecError(Reason.BACKEND_NOT_FOUND, problems)

    def digest(self) -> str:
        """Changes whenever the plans might."""
        return digest(
            [
                __version__,
                self.workflow.spec.to_json(),
                {name: spec.model_copy(update=_UNPLANNED).to_json() for name, spec in self.backends.items()},
                [profile.spec.to_json() for profile in self.profiles],
                {name: spec.to_json() for name, spec in self.library.items()},
            ]
        )


def _resumed(workflow: AgentWorkflow) -> AgentWorkflow:
    """Being suspended is no part of a plan."""
    if not workflow.spec.suspend:
        return workflow
    return workflow.model_copy(update={"spec": workflow.spec.model_copy(update={"suspend": False})})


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
