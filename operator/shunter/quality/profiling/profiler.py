"""Measures one workflow: plain answers, impact, repairs, then verifiers, so that a cap cuts off the dearest.

Examples are taken in an order that their own content fixes. A file that is sorted by label then misleads
neither an early stop nor a cap, and a resumed job asks the same questions.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from shunter.engine.prompt import Turn, follow_up
from shunter.engine.record import StepRecord
from shunter.engine.recovery import complaint_about
from shunter.planner.cases import cases_for
from shunter.planner.evidence import MIN_SAMPLES, Evidence
from shunter.planner.sources import Sources
from shunter.planner.verified import VERIFIERS
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.labels import Labels
from shunter.quality.profiling.calls import Calls, CapReached
from shunter.quality.profiling.early_stopping import choice_for, ladder_of, why_hopeless
from shunter.quality.profiling.impact import faults_for, spoils
from shunter.quality.profiling.items import listed
from shunter.quality.profiling.skills import Case, Skill, batches
from shunter.quality.profiling.steps import able, backends_for, insists, may_use, repairable
from shunter.quality.profiling.trace import Trace, Tracer, unconstrained
from shunter.quality.profiling.trials import Choice, Trial, try_choice
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.graph import Graph
from shunter.spec.graph.narrow import cut
from shunter.spec.graph.templates import TemplateError, as_text

IMPACT_SAMPLES = 100
_BETWEEN_LOOKS = 10  # cases between decisions to stop, whatever the concurrency
_COMPLAINT = complaint_about("it is not right")  # a tool that acts cannot be asked for its own

T = TypeVar("T")
Progress = Callable[[str, int, int], None]  # the phase, the work done, and all its work


@dataclass
class Measurements:
    sources: Sources
    graph: Graph
    labels: Labels
    examples: Sequence[Example]
    skills: list[Skill]
    traces: list[Trace] = field(default_factory=list)
    impacts: defaultdict[str, list[bool]] = field(default_factory=lambda: defaultdict(list))
    stopped_by: str | None = None  # the cap


class Profiler:
    def __init__(
        self,
        sources: Sources,
        examples: Iterable[Example],
        calls: Calls,
        verifiers: Collection[str] = VERIFIERS,
        progress: Progress = lambda phase, done, total: None,
    ) -> None:
        """Raises SpecError if the workflow could not be served, whatever its Profiles said."""
        sources = sources.inlined()
        self._graph = graph = build_graph(sources.workflow.spec, as_written=False)
        sources.require_backends()
        cases_for(graph, sources.backends, Evidence(()))
        self._calls, self._verifiers, self._progress = calls, verifiers, progress
        self._specs, self._labels = sources.backends, Labels(graph)
        self._backends = {
            name: backends_for(node.step, sources.backends)
            for name, node in graph.nodes.items()
            if node.step.llm and not node.step.grow
        }
        defaults = {step: backends[0] for step, backends in self._backends.items()}
        self._tracer = Tracer(graph, unconstrained(sources), calls, self._labels, defaults)
        ordered = sorted(examples, key=lambda example: digest([example.inputs, example.language]))
        self._found = Measurements(sources, graph, self._labels, ordered, self._skills(ordered))

    async def measure(self) -> Measurements:
        """Raises BackendFailed. A cap is in the result."""
        return (await measure_together([self], self._calls))[0]

    def _skills(self, examples: Sequence[Example]) -> list[Skill]:
        by_skill = defaultdict[str, list[str]](list)
        for step in self._backends:
            if llm := self._graph.nodes[step].step.llm:
                by_skill[llm.skill].append(step)
        skills = []
        for name, steps in by_skill.items():
            # Backends are compared on the same questions, so those that all may answer are preferred.
            steps = [step for step in steps if self._backends[step][1:]] or steps
            if labelled := [s for s in steps if any(self._has_label(s, each) for each in examples)]:
                skills.append(Skill(name, labelled, None))
                continue
            reference = able(self._graph.nodes[steps[0]].step, self._specs)[:1]
            if steps := [step for step in steps if self._backends[step][:1] == reference]:
                skills.append(Skill(name, steps, reference[0]))
        return skills

    def _has_label(self, step: str, example: Example) -> bool:
        if self._graph.nodes[step].has_items:
            return bool(listed(step, example, self._labels))
        return self._labels.grades(step, example)

    async def _plain_answers(self) -> None:
        found = self._found

        async def answer(example: Example) -> None:
            found.traces.append(trace := await self._tracer.baseline(example))
            defaults = self._tracer.defaults
            await _all(
                [
                    self._take(skill, case)
                    for skill in found.skills
                    for case in skill.fresh(self._graph, trace, self._labels, defaults)
                ]
            )

        await self._each("answers", found.examples, answer)
        places = {id(example): at for at, example in enumerate(found.examples)}
        found.traces.sort(key=lambda trace: places[id(trace.example)])
        for skill in found.skills:
            order = {name: at for at, name in enumerate(skill.steps)}
            skill.cases.sort(
                key=lambda c: (
                    places[id(c.trace.example)],
                    order[c.node.step.name],
                    c.scope.local.get("index", 0),
                )
            )

    async def _take(self, skill: Skill, case: Case) -> None:
        """Puts it to each backend, unless there is nothing to hold their answers against."""
        if skill.reference:
            case.standard = await self._trial(case, case.default, draw=1)
            if case.standard.error:
                return
        await self._try(case, case.default)
        if (
            case.labelled and case.trials[case.default].unsent
        ):  # the label is of an answer that is never reached
            return
        skill.add(case)
        await _all(self._try(case, Choice(name)) for name in self._backends[case.node.step.name][1:])

    async def _repairs(self) -> None:
        """Each wrong answer that a tool could reject goes back to every backend, as it does in a repair."""
        steps = repairable(self._graph)

        async def repair(job: tuple[Case, str, str]) -> None:
            case, backend, failed = job
            said = case.trials[Choice(failed)].answer
            assert said is not None
            trial = await self._trial(case, Choice(backend), follow_up(as_text(said.value), _COMPLAINT))
            case.retrials[backend, failed] = case.accepts(trial, self._labels)

        jobs = [
            (case, backend, choice.backend)
            for skill in self._found.skills
            for case in skill.cases
            if case.labelled and case.node.step.name in steps
            for choice, trial in sorted(case.trials.items(), key=_key)
            if trial.answer and not trial.right
            for backend in self._backends[case.node.step.name]
        ]
        if jobs:
            await self._each("repairs", jobs, repair)

    async def _impacts(self) -> None:
        found = self._found
        cases = {(id(c.trace), c.node.step.name): c for skill in found.skills for c in skill.cases}
        single = (step for step in self._backends if not self._graph.nodes[step].has_items)
        ran = {s: [t for t in found.traces if s in t.asked and s not in t.unknown] for s in single}

        async def inject(job: tuple[str, Trace]) -> None:
            step, trace = job
            # The likeliest fault is a mistake that a backend really made; next, another example's answer.
            trials = case.trials.items() if (case := cases.get((id(trace), step))) else ()
            mistakes = [t.answer.value for _, t in sorted(trials, key=_key) if t.answer and not t.right]
            others = [other.value(step) for other in ran[step][:IMPACT_SAMPLES]]
            random.Random(digest(trace.example.inputs)).shuffle(others)
            for fault in faults_for(self._graph.nodes[step], trace, [*mistakes, *others]):
                if (spoilt := await spoils(self._tracer, trace, step, fault)) is not None:
                    found.impacts[step].append(spoilt)
                break

        # A fault in a way that was not taken would change nothing, and pass for harmless.
        alternatives = {
            name: node.step.one_of[0] for name, node in self._graph.nodes.items() if node.step.one_of
        }
        taken = cut(self._graph, alternatives).behind(self._graph.outputs)
        undeclared = (step for step in ran if step in taken and self._graph.nodes[step].step.impact is None)
        await self._each("impact", [(s, t) for s in undeclared for t in ran[s][:IMPACT_SAMPLES]], inject)

    async def _verified_answers(self, *, may_stop: bool) -> None:
        entries = [
            (skill, *entry)
            for verifier in sorted(set(self._verifiers) & set(VERIFIERS), key=_dearness)
            for skill in self._found.skills
            for entry in self._entrants(skill, verifier)
        ]
        done, total = 0, sum(len(cases) for _, _, cases in entries)
        for skill, choice, cases in entries:
            optional = may_stop and not any(insists(case.node.step) for case in cases)
            for at, batch in enumerate(batches(cases, _BETWEEN_LOOKS)):
                self._progress("verifiers", done + at * _BETWEEN_LOOKS, total)
                if optional and (reason := why_hopeless(choice, cases)):
                    skill.dropped[choice] = reason
                    break
                try:
                    await _all(map(partial(self._try, choice=choice), batch))
                except RunError as error:
                    skill.dropped[choice] = f"its check could not be run: {error}"
                    break
            self._progress("verifiers", done := done + len(cases), total)

    def _entrants(self, skill: Skill, verifier: str) -> Iterable[tuple[Choice, list[Case]]]:
        cases = [case for case in skill.cases if may_use(case.node.step, verifier)]
        if not cases:
            return
        steps = [self._graph.nodes[name].step for name in {case.node.step.name for case in cases}]
        usable = [name for name in self._specs if all(name in able(step, self._specs) for step in steps)]
        # Dearer is presumed stronger; at one price, so is what the workflow lists earlier.
        expected = sorted(usable, key=lambda name: (self._specs[name].cost.of(1, 1), -usable.index(name)))
        ladder = ladder_of(expected, skill.cases)
        for backend in ladder:
            own = [case for case in cases if Choice(backend) in case.trials]
            choice = choice_for(backend, verifier, ladder, insisted=any(map(insists, steps)))
            if own and choice:
                yield choice, own

    async def _try(self, case: Case, choice: Choice) -> None:
        trial = await self._trial(case, choice)
        trial.right = case.accepts(trial, self._labels)
        case.trials[choice] = trial

    async def _trial(
        self, case: Case, choice: Choice, history: Sequence[Turn] = (), *, draw: int = 0
    ) -> Trial:
        try:
            return await try_choice(
                self._calls,
                case.node,
                case.scope,
                choice,
                case.language,
                tools=self._graph.tools,
                history=history,
                draw=draw,
            )
        except (RunError, TemplateError) as error:
            if isinstance(error, RunError) and choice.verifier != "none":
                raise
            # The default backend got through, so this one's own answers led to the fault.
            fault = error if isinstance(error, RunError) else RunError(Code.TEMPLATE_FAILED, str(error))
            return Trial(StepRecord(case.node.step.name), error=fault)

    async def _each(self, phase: str, jobs: Sequence[T], work: Callable[[T], Awaitable[None]]) -> None:
        waiting, done = iter(jobs), 0

        async def worker() -> None:
            nonlocal done
            for job in waiting:
                await work(job)
                self._progress(phase, done := done + 1, len(jobs))
                await asyncio.sleep(0)  # replies that are all to hand must not shut out a signal

        self._progress(phase, 0, len(jobs))
        await _all(worker() for _ in range(self._calls.limits.concurrency))


async def measure_together(profilers: Sequence[Profiler], calls: Calls) -> list[Measurements]:
    """Workflows whose figures are to be pooled. Raises BackendFailed. A cap is in the results."""
    alone = len(profilers) == 1
    try:
        await _all(profiler._plain_answers() for profiler in profilers)
        calls.require_answers()
        # Impact is not pooled, and too few samples of it would never be used.
        await _all(p._impacts() for p in profilers if alone or len(p._found.examples) >= MIN_SAMPLES)
        await _all(profiler._repairs() for profiler in profilers)
        # To stop a verifier just in the workflows where it does badly would flatter it.
        await _all(profiler._verified_answers(may_stop=alone) for profiler in profilers)
    except CapReached as cap:
        await calls.close(wait=True)
        calls.require_answers()
        for profiler in profilers:
            profiler._found.stopped_by = str(cap)
    except BaseException as error:
        await calls.close(wait=isinstance(error, Exception))
        raise
    await calls.close(wait=True)
    return [profiler._found for profiler in profilers]


def pooled(parts: Sequence[Measurements]) -> list[Skill]:
    """Each skill over all the workflows. Where only some have labels for it, only those count."""
    by_name = defaultdict[str, list[Skill]](list)
    for skill in (skill for part in parts for skill in part.skills):
        by_name[skill.name].append(skill)
    merged = []
    for name, skills in by_name.items():
        reference = min(skills, key=lambda skill: skill.reference is not None).reference
        alike = [skill for skill in skills if skill.reference == reference]
        steps, cases = [s for own in alike for s in own.steps], [c for own in alike for c in own.cases]
        dropped = {choice: why for skill in alike for choice, why in skill.dropped.items()}
        repeats, unlabelled = sum(own.repeats for own in alike), [c for own in alike for c in own.unlabelled]
        merged.append(Skill(name, steps, reference, cases, dropped, repeats, unlabelled))
    return merged


async def _all(jobs: Iterable[Awaitable[None]]) -> None:
    """Lets every job end before it raises, so that no answer that was paid for goes uncounted."""
    errors = [error for error in await asyncio.gather(*jobs, return_exceptions=True) if error]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, CapReached))


def _key(entry: tuple[Choice, Any]) -> str:
    return entry[0].key


def _dearness(verifier: str) -> tuple[bool, int]:
    """These three mostly use answers that are already to hand."""
    return verifier not in ("agree", "check", "language"), VERIFIERS.index(verifier)
