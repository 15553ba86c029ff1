"""Studies each step that was found, the dearest first, and makes the proposal."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from shunter.engine.workspace import Workspace
from shunter.planner.compile import compile_workflow
from shunter.planner.promised import labelled
from shunter.planner.sources import Sources
from shunter.quality.optimizing.courtesy import Purse
from shunter.quality.optimizing.figures import rows, worth_keeping
from shunter.quality.optimizing.found import Findings, FoundStep, FoundWorkflow
from shunter.quality.optimizing.proposal import is_below, proposal
from shunter.quality.optimizing.reach import candidates
from shunter.quality.optimizing.report import StepReport
from shunter.quality.optimizing.settings import Settings
from shunter.quality.optimizing.studying import Study, study
from shunter.quality.optimizing.summary import step_report
from shunter.quality.profiling.calls import Calls
from shunter.quality.profiling.profiler import Progress
from shunter.runtime.errors import FatalError
from shunter.spec.graph.build import build_graph
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.profile import OptionFigures
from shunter.spec.kinds.step import Llm
from shunter.spec.kinds.workflow import AgentWorkflow, AgentWorkflowSpec
from shunter.spec.manifests.reader import read_manifests


@dataclass
class Proposed:
    steps: list[StepReport] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # by their paths within --out
    notes: list[str] = field(default_factory=list)
    complete: bool = True


@dataclass(frozen=True)
class _Studied:
    study: Study
    before: str
    notes: Sequence[str]
    recorded: int  # samples, before --samples


class Optimizer:
    def __init__(
        self,
        workspace: Workspace,
        backends: Sequence[ModelBackend],
        settings: Settings,
        broken: Collection[tuple[str, str]] = (),
    ) -> None:
        """`backends` are those of one namespace. `broken` has the workflow and step of each rollback."""
        self._broken = broken
        self._workspace, self._settings = workspace, settings
        self._fleet = {backend.name: backend.spec for backend in backends}
        self._proposed = Proposed()

    async def propose(self, findings: Findings, calls: Calls, purse: Purse, progress: Progress) -> Proposed:
        """What is left of --max-cost is shared among the steps still to come, by what each costs now."""
        plans = {found.workflow.name: self._present_plan(found) for found in findings.workflows}
        pending = [(found, step) for found in findings.workflows for step in found.steps]
        pending.sort(key=lambda pair: pair[1].cost)
        studied: dict[tuple[str, str], _Studied] = {}
        while pending:
            weight = sum(step.cost for _, step in pending)
            found, step = pending.pop()
            if (cap := self._settings.max_cost) is not None:
                purse.limit = calls.cost + (cap - calls.cost) * (step.cost / weight if weight else 1)
            purse.longest_answer = max((sample.output_tokens for sample in step.samples), default=0)
            before = self._present_option(found, step, plans[found.workflow.name])
            studied[found.workflow.name, step.name] = await self._study(found, step, before, calls, progress)
        for found in findings.workflows:
            name = found.workflow.name
            self._add(found, [studied[name, step.name] for step in found.steps], plans[name])
        return self._proposed

    def _present_plan(self, found: FoundWorkflow) -> dict[str, str]:
        if found.is_draft:
            return {}
        own = next(one for one in self._workspace.manifests.workflows if _same(one, found.workflow))
        return self._workspace.compile([own])[0].release.bundle.main_plan.steps

    def _present_option(self, found: FoundWorkflow, step: FoundStep, plan: Mapping[str, str]) -> str:
        """The plan's, for a step with a promise or a verifier. Others are known by who answered them."""
        declared = next(one for one in found.workflow.spec.steps if one.name == step.name)
        key = plan.get(step.name, step.reference)
        if (found.workflow.name, step.name) in self._broken or (declared.is_applications and _is_idle(found)):
            return step.reference
        return key if "+" in key or (declared.llm and declared.llm.promise) else step.reference

    async def _study(
        self, found: FoundWorkflow, step: FoundStep, before: str, calls: Calls, progress: Progress
    ) -> _Studied:
        settings, spec = self._settings, found.workflow.spec
        node = build_graph(spec).nodes[step.name]
        llm = node.step.llm
        assert llm is not None
        recorded, step = len(step.samples), replace(step, samples=step.samples[: settings.samples])
        listed = None if step.name in found.added else spec.backends
        others, left_out = candidates(step, llm, listed, self._fleet, settings.backends)
        if _needs_verifier(llm) or ("+" in before and not llm.promise):
            cause = "the step has a verifier, which a promise would take away"
            others, left_out = [], dict.fromkeys(others, cause) | left_out
        promise = settings.promise(step.reference, llm.promise)
        done = await study(step, node, promise, others, settings.verifiers, calls, progress)
        self._proposed.complete &= not done.stopped
        notes = [f"{name} was not tried: {why}." for name, why in left_out.items()]
        if (found.workflow.name, step.name) in self._broken:
            notes.append(f"Its promise was broken, so the router has put it back on {step.reference}.")
        if (
            (old := llm.promise)
            and done.verdict
            and (promise.max_disagreement > old.max_disagreement or promise.confidence < old.confidence)
        ):
            terms = f"{old.max_disagreement:g} at confidence {old.confidence:g}"
            notes.append(f"This loosens its promise, which was {terms}.")
        return _Studied(done, before, notes, recorded)

    def _add(self, found: FoundWorkflow, studied: Sequence[_Studied], present: Mapping[str, str]) -> None:
        """A promise under which the workflow's limits cannot be met is given up, the least useful first."""
        promised = {step.name for step in found.workflow.spec.steps if step.llm and step.llm.promise}
        studies = [one.study for one in sorted(studied, key=lambda one: -one.study.found.cost)]
        taken = [
            one
            for one in studies
            if worth_keeping(one.verdict)[1:] or (one.verdict and one.found.name in promised)
        ]
        found = _opened(found, studies)
        while True:
            held = [one for one in studies if _is_held(found, one, is_written=bool(taken or found.added))]
            files = self._files(found, taken, held)
            try:
                plan = self._plan_from(found, files)
                break
            except SpecError as error:
                if not taken:
                    raise FatalError(
                        f'the workflow "{found.workflow.name}" cannot be planned: {error}'
                    ) from None
                self._proposed.notes.append(
                    f"{found.workflow.name}/{taken.pop().found.name} was not moved: {error}"
                )
        if taken or found.added:
            self._proposed.files = files
            bound = {*promised, *(one.found.name for one in (*held, *taken))}
            self._proposed.notes += self._side_effects(found, taken, bound, present, plan)
        for one in studied:
            name, chosen = one.study.found.name, None
            to = plan[name] if any(one.study is other for other in taken) else one.before
            if any(one.study is other for other in taken):
                options = labelled(self._rows(found, one.study))
                chosen = next(
                    tested
                    for (key, _), tested in zip(options, worth_keeping(one.study.verdict), strict=True)
                    if key == to
                )
            audited = found.workflow.spec.audit.percent / 100
            report = step_report(
                one.study, found.workflow.name, one.before, to, chosen, audited, one.notes, one.recorded
            )
            self._proposed.steps.append(report)

    def _side_effects(
        self,
        found: FoundWorkflow,
        taken: Sequence[Study],
        bound: Collection[str],
        present: Mapping[str, str],
        plan: Mapping[str, str],
    ) -> Iterator[str]:
        """What --percent does not hold back, and what moves with no promise. `bound` steps have one."""
        workflow, percent = found.workflow, self._settings.percent
        rollout, moved = workflow.spec.rollout, {one.found.name for one in taken}
        raised = found.is_draft or is_below(rollout, percent)
        for step in (step for step in workflow.spec.steps if step.llm and step.name in plan):
            title, key = f"{workflow.name}/{step.name}", plan[step.name]
            changes = key != present.get(step.name)
            if step.name in moved and changes and not step.is_applications and percent < 100:
                yield f"{title} is run by the router, so all of its calls move at once, whatever --percent."
            elif step.name in moved and changes and not raised and rollout.percent > percent:
                yield f"{title} moves in {rollout.percent:g}% of runs, since a rollout is never lowered."
            elif step.name not in bound and (changes or (raised and step.is_applications)):
                yield f"{title} has no promise, and the proposal puts more of its calls on {key}."

    def _rows(self, found: FoundWorkflow, done: Study) -> list[OptionFigures]:
        models = {name: spec.edition for name, spec in self._fleet.items()}
        return rows(done, found.workflow.name, models, datetime.now(UTC).date().isoformat())

    def _files(self, found: FoundWorkflow, taken: Sequence[Study], held: Sequence[Study]) -> dict[str, str]:
        options = [row for done in taken for row in self._rows(found, done)]
        return proposal(
            found,
            {done.found.name: done.promise for done in (*held, *taken)},
            options,
            [one.backend for row in options for one in row.usage],
            self._settings.percent,
            self._workspace.manifests,
            out=self._settings.out,
            earlier=self._proposed.files,
        )

    def _plan_from(self, found: FoundWorkflow, files: Mapping[str, str]) -> dict[str, str]:
        """What the planner makes of the files as they will be written, beside the user's other objects."""
        with TemporaryDirectory() as folder:
            for at, (name, text) in enumerate(files.items()):
                Path(folder, f"{at}{Path(name).suffix}").write_text(text, encoding="utf-8")
            written = read_manifests([folder])
        workspace, namespace = self._workspace, self._workspace.served_namespace()
        workflows = {
            one.name: one
            for one in workspace.among((*workspace.manifests.workflows, *written.workflows), namespace)
        }
        view = workspace.view(namespace)
        profiles = {one.name: one for one in (*view.profiles, *workspace.among(written.profiles, namespace))}
        view = replace(view, profiles=list(profiles.values()))
        sources = Sources.within(view, workflows[found.workflow.name], workflows.values(), time.time())
        return compile_workflow(sources, 0).release.bundle.main_plan.steps


def _is_idle(found: FoundWorkflow) -> bool:
    """Whether none of the application's calls follows the plan yet."""
    return found.workflow.spec.rollout.mode != "Planned" or not found.workflow.spec.rollout.percent


def _needs_verifier(llm: Llm) -> bool:
    return bool(llm.verifiers) and "none" not in llm.verifiers


def _is_held(found: FoundWorkflow, done: Study, *, is_written: bool) -> bool:
    """A step that first comes under the plan gets a promise even if it stays, so that it does stay."""
    step = next(one for one in found.workflow.spec.steps if one.name == done.found.name)
    assert step.llm is not None
    is_free = not (step.llm.promise or step.llm.backend or _needs_verifier(step.llm))
    return step.name in found.added or (is_written and is_free and step.is_applications and _is_idle(found))


def _opened(found: FoundWorkflow, studies: Sequence[Study]) -> FoundWorkflow:
    """New steps list each backend that was tried, so that a later job may try it again."""
    tried = {one.found.name: one.others for one in studies if one.found.name in found.added}
    spec = found.workflow.spec.to_json()
    for step in (step for step in spec["steps"] if step["name"] in tried):
        step["llm"]["backends"] += tried[step["name"]]
        spec["backends"] = [*dict.fromkeys([*spec["backends"], *step["llm"]["backends"]])]
    return replace(
        found, workflow=found.workflow.model_copy(update={"spec": AgentWorkflowSpec.model_validate(spec)})
    )


def _same(one: AgentWorkflow, other: AgentWorkflow) -> bool:
    return (one.name, one.namespace) == (other.name, other.namespace)
