"""What a reader should know before trusting the figures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median

from shunter.planner.evidence import MIN_SAMPLES
from shunter.quality.evaluation.labels import Labels, compared
from shunter.quality.profiling.calls import Reply
from shunter.quality.profiling.figures import models_of
from shunter.quality.profiling.profiler import Measurements, pooled
from shunter.quality.profiling.skills import Case, Skill, trials_of
from shunter.quality.profiling.trace import Trace
from shunter.quality.profiling.trials import Choice
from shunter.spec.graph.templates import TemplateError

_PROSE = 80  # characters


def notes(parts: Sequence[Measurements], replies: Mapping[str, Mapping[str, Reply]]) -> Iterator[str]:
    if stopped_by := parts[0].stopped_by:
        yield f"It stopped at {stopped_by}, so the figures are partial. Run it again to go on."
    for skill in pooled(parts):
        yield from _about_skill(skill, models_of(parts), partial=bool(stopped_by))
    for found in parts:
        where = f"{found.sources.workflow.name}: " if parts[1:] else ""
        yield from (where + note for note in (*_about_steps(found), *_about_labels(found)))
    for backend, own in replies.items():
        if any(reply.estimated for reply in own.values()):
            yield f"{backend} reports no token counts, so they are estimated from the text."


def _about_labels(found: Measurements) -> Iterator[str]:
    labelled = {name for example in found.examples for name in example.expected}
    for name in sorted(labelled - found.labels.owners.keys()):
        yield f"expected.{name} is not used, since no one model step decides it. Label the steps instead."
    for name, node in found.graph.nodes.items():
        if node.has_items and (unused := sum(_cannot_grade(name, t, found.labels) for t in found.traces)):
            yield (
                f'The labels of step "{name}" are not used in {unused} examples. '
                f"Give expected.{name} as a list, with an answer for each item."
            )


def _cannot_grade(step: str, trace: Trace, labels: Labels) -> bool:
    items = trace.items.get(step)
    return bool(items and labels.grades(step, trace.example) and not items[0].example.expected)


def _about_skill(skill: Skill, models: Mapping[str, str], *, partial: bool) -> Iterator[str]:
    name, count = skill.name, len(skill.cases)
    if skill.reference and count:
        model = models[skill.reference]
        own = trials_of(skill.cases, Choice(skill.reference))
        itself = f", which agrees with itself on {fmean(t.right for t in own):.0%}" if own else ""
        yield (
            f"{name} has no labels, so its figures are agreement with {model}{itself}. "
            "They do not say how often an answer is right."
        )
    if skill.unlabelled and count:
        yield (
            f"{name} has {len(skill.unlabelled)} samples with no label. Their accuracy is estimated "
            f"from what a disagreement costs in the {count} that have one."
        )
    if count < MIN_SAMPLES and not partial:
        kind = "samples" if skill.reference else "labelled samples"
        yield f"{name} has {count} {kind}, and the planner needs {MIN_SAMPLES}. Add examples."
    languages = Counter(tag.partition("-")[0] for c in skill.cases if (tag := c.language))
    if count >= MIN_SAMPLES and (few := sorted(t for t, n in languages.items() if n < MIN_SAMPLES)):
        yield f"{name} has under {MIN_SAMPLES} samples in {', '.join(few)}, which get no plan of their own."
    if skill.repeats:
        yield f"{skill.repeats} questions of {name} repeat others, and are counted once."
    if count and median(map(_length, skill.cases)) > _PROSE:
        yield (
            f"Answers for {name} are prose, which seldom matches word for word, so accuracy is understated. "
            "Set llm.compare to the part that matters."
        )
    if stopped := sum(bool(trial.unsent) for case in skill.cases for trial in case.trials.values()):
        graded = (
            "compared by that call, and their tokens are understated"
            if skill.reference
            else "counted as wrong"
        )
        yield f"{stopped} answers for {name} ended at a tool that may have a side effect. They are {graded}."
    for backend in models:
        tried = [(c.trace.example, trial) for c in skill.cases if (trial := c.trials.get(Choice(backend)))]
        if failed := [(example, trial.error) for example, trial in tried if trial.error]:
            first, error = min(failed, key=lambda pair: (pair[0].file, pair[0].line))
            yield (
                f"{backend} gave no usable answer to {len(failed)} of {len(tried)} for {name}, "
                f"first at {first.file}:{first.line}: {error}"
            )


def _length(case: Case) -> int:
    trial = case.trials.get(case.default)
    if case.example.checks or not (trial and trial.answer):  # it is not matched word for word
        return 0
    value = trial.answer.value if case.node.has_items else case.trace.value(case.node.step.name)
    try:
        part = compared(case.node, case.scope, value)
    except TemplateError:
        return 0
    texts = part.values() if isinstance(part, dict) else [part]
    return max((len(text) for text in texts if isinstance(text, str)), default=0)


def _about_steps(found: Measurements) -> Iterator[str]:
    traces, skills = found.traces, {skill.name for skill in found.skills}
    for name, node in found.graph.nodes.items():
        if withheld := sum(name in trace.withheld for trace in traces):
            yield (
                f'Step "{name}" may have a side effect, so it was not called, and what reads it was passed '
                f"over in {withheld} examples. Supply its output as given.{name}."
            )
        if failed := [trace for trace in traces if name in trace.failed]:
            first = min(failed, key=lambda trace: trace.example.line)
            where = f"{len(failed)} examples, first on line {first.example.line}"
            yield f'Step "{name}" failed in {where}: {first.failed[name]}'
        if node.step.llm and node.step.grow:
            yield f'Step "{name}" adds steps, so it was run but not measured.'
        elif node.step.llm and node.step.llm.skill not in skills:
            yield f'Step "{name}" is pinned and has no labels, so there is nothing to measure it against.'
