"""Why each step got its backend, and what one model everywhere would give instead."""

from collections.abc import Mapping
from dataclasses import dataclass

from shunter.planner.case import LIMIT_FIELDS, Case
from shunter.planner.options import lack_of_evidence
from shunter.planner.problem import MEASURES, Axis, quality_of
from shunter.planner.swaps import Swaps
from shunter.spec.formats.base import Record
from shunter.spec.formats.plans import Plan

_MAX_ALTERNATIVES = 3


class StepReason(Record):
    """The chosen backend's figures for each time that the step runs, and the case against the others."""

    accuracy: float | None
    samples: int | None
    reference: str | None  # the model that `accuracy` is agreement with
    impact: float
    chance: float
    latency_seconds: float
    cost: float
    why: str


@dataclass(frozen=True)
class Baseline:
    """Every step on one backend. `plan` is None if that backend cannot run one of them."""

    backend: str
    plan: Plan | None
    verdict: str


def explain_steps(case: Case, plan: Plan) -> dict[str, StepReason]:
    chosen, places = case.assignment(plan.steps), {place.name: place for place in case.places}
    swaps = Swaps(case.problem, chosen)
    return {
        name: StepReason(
            accuracy=option.accuracy,
            samples=case.fields[name].candidates[option.key].samples,
            reference=case.fields[name].candidates[option.key].reference,
            impact=places[name].impact,
            chance=places[name].chance,
            latency_seconds=option.seconds,
            cost=option.cost,
            why=_why(case, swaps, name),
        )
        for name, option in case.options(plan.steps).items()
    }


def baselines(case: Case) -> list[Baseline]:
    found = []
    for backend in case.graph.spec.backends if case.fields else ():
        unfit = next((name for name, field in case.fields.items() if field.candidates[backend].unfit), None)
        if unfit:
            found.append(Baseline(backend, None, f"cannot run {unfit}"))
            continue
        everywhere = dict.fromkeys(case.fields, backend)
        broken = case.problem.broken(case.assignment(everywhere))
        found.append(Baseline(backend, case.plan(everywhere), _breaks(broken) or "within the limits"))
    return found


def notes(case: Case, plan: Plan) -> list[str]:
    """What a reader should know before trusting the plan's figures."""
    found = []
    if case.unprofiled:
        unchecked = (
            ", so minQuality binds only the profiled steps" if case.graph.spec.objective.min_quality else ""
        )
        steps = (case.graph.nodes[name].step for name, field in case.fields.items() if field.unprofiled)
        skills = ", ".join(sorted({step.llm.skill for step in steps if step.llm}))
        found.append(f"Steps of unprofiled skills ({skills}) have no predicted quality{unchecked}.")
    if case.references:
        floor = " minQuality is held against that agreement." if case.graph.spec.objective.min_quality else ""
        found.append(
            f"Some figures are agreement with {' or '.join(case.references)}, so the plan does not say "
            f"how often a run is right.{floor} Label some examples to measure quality."
        )
    found += _within_noise(case)
    found += _unmeasured(case)
    if any(
        option.cost_is_assumed or option.seconds_are_assumed for option in case.options(plan.steps).values()
    ):
        found.append("Latency and cost are rough: where no Profile gives tokens or speed, they are assumed.")
        if broken := case.problem.broken(case.assignment(plan.steps)):
            found.append(f"If those assumptions hold, the plan {_breaks(broken)}.")
    if plan.cut_short:
        found.append(
            "Planning ran out of time. Plans meet the limits, but may not be the best or cover every load."
        )
    return found


def _within_noise(case: Case) -> list[str]:
    level: dict[tuple[str, str], dict[str, None]] = {}
    for name, field in case.fields.items():
        llm = case.graph.nodes[name].step.llm
        for one in field.allowed:
            if llm and one.level_with:
                level.setdefault((llm.skill, one.level_with), {})[one.option.key] = None
    where = f" in {case.language}" if case.language else ""
    return [
        f"For {skill}{where}, the lead of {', '.join(keys)} over {backend} is within noise, "
        "and is not counted until more samples show it."
        for (skill, backend), keys in level.items()
    ]


def _unmeasured(case: Case) -> list[str]:
    """Where general figures stand in for a language."""
    lacking: dict[str, dict[str, None]] = {}
    for name, field in case.fields.items():
        llm = case.graph.nodes[name].step.llm
        if llm and (language := llm.language_for(case.language)):
            for backend in (key for key, candidate in field.candidates.items() if candidate.general):
                lacking.setdefault(language, {})[f"{llm.skill} on {backend}"] = None
    return [
        f"In {language}, general figures stand in for {', '.join(work)}."
        for language, work in lacking.items()
    ]


def _why(case: Case, swaps: Swaps, name: str) -> str:
    field, llm = case.fields[name], case.graph.nodes[name].step.llm
    assert llm is not None
    if llm.backend:
        return "pinned"
    if field.unprofiled and not llm.promise:
        passed = [f"{key}: {other.unfit}" for key, other in field.candidates.items() if other.unfit]
        return "; ".join([f"unprofiled: {lack_of_evidence(field.allowed[0], llm.skill)}", *passed])
    rivals = sorted(swaps.rivals(name), key=lambda option: (option.loss, option.cost if llm.promise else 0))
    clauses = [
        f"{rival.key} {_against(case, swaps.predicted, swaps.predict(name, rival))}"
        for rival in rivals[:_MAX_ALTERNATIVES]
    ]
    clauses += [f"not {backend}: {reason}" for backend, reason in field.ruled_out.items()]
    return "; ".join(clauses[:_MAX_ALTERNATIVES]) or "the only backend"


def _against(case: Case, ours: Mapping[Axis, float], theirs: Mapping[Axis, float]) -> str:
    """What is worse about the plan that differs in one step."""
    problem, closer = case.problem, "agrees more" if case.references else "is more accurate"
    for axis in (*problem.priorities, *MEASURES):
        if theirs[axis] > ours[axis]:
            return {
                Axis.LOSS: f"would lower {case.measure} to {quality_of(theirs[axis]):.3f}",
                Axis.COST: f"would raise cost to {theirs[axis]:.3g}",
                Axis.LATENCY: f"would raise latency to {theirs[axis]:.3g}s",
            }[axis]
        if theirs[axis] < ours[axis] and (broken := problem.exceeded(theirs)):
            better = {Axis.LOSS: closer, Axis.COST: "is cheaper", Axis.LATENCY: "is faster"}[axis]
            return f"{better} but {_breaks(broken)}"
    return "is no better"


def _breaks(axes: list[Axis]) -> str:
    return "breaks " + " and ".join(LIMIT_FIELDS[axis] for axis in axes) if axes else ""
