"""From a study, and the option that the planner took, to a step's part of the report."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from shunter.quality.optimizing.bounds import samples_needed
from shunter.quality.optimizing.promising import CHOOSING_SHARE, Tested, Tester, least_samples
from shunter.quality.optimizing.report import Disagreement, Example, OptionReport, StepReport
from shunter.quality.optimizing.studying import Study
from shunter.quality.optimizing.trials import mean_cost
from shunter.spec.graph.templates import as_text
from shunter.spec.kinds.profile import Arm

EXAMPLES = 3
QUOTED = 600  # characters
CHECK_WOULD_SAVE = 0.1  # more of the reference's cost, before it is worth saying


def describe(arms: Sequence[Arm]) -> str:
    def one(arm: Arm) -> str:
        if arm.verifier == "cascade":
            return f"a cascade of {', then '.join((arm.backend, *arm.partners))}"
        with_whom = f" with {' and '.join(arm.partners)}" if arm.partners else ""
        return arm.backend + ("" if arm.verifier == "none" else f" under {arm.verifier}{with_whom}")

    return " and ".join(f"{one(arm)} for {arm.share:.0%}" for arm in arms) if arms[1:] else one(arms[0])


def step_report(
    study: Study,
    workflow: str,
    before: str,
    to: str,
    chosen: Tested | None,
    audit_share: float,
    notes: Sequence[str],
    recorded: int,
) -> StepReport:
    """With none `chosen`, the step stays as it is. `recorded` counts its samples, measured or not."""
    found, reference, trials = study.found, study.promise.reference, study.trials
    whole = mean_cost(study.testing, reference) if trials else 0.0
    cost_then, audit = found.cost, 0.0
    if chosen:
        moved_already = any(sample.answered_by not in (None, reference) for sample in found.samples)
        on_reference = found.calls * whole if moved_already or before != reference else found.cost
        cost_then = on_reference * chosen.cost / whole
        elsewhere = sum(
            share * fmean(r.answered_by != reference for r in own) for share, own in chosen.weighted
        )
        audit = on_reference * audit_share * elsewhere
    twice = [trial.differs_from_itself for trial in trials if trial.differs_from_itself is not None]
    itself = fmean(twice) if twice else None
    alone = _alone(study)
    tested = [*(study.verdict.passed if study.verdict else ()), *alone]
    tested += [study.verdict.failed] if study.verdict and study.verdict.failed else []
    shown = {describe(one.arms): one for one in tested if not one.arms[1:] or one is chosen}
    more = _more_samples(study, alone, chosen) if study.others else None
    unmeasured, unknown = recorded - len(trials) - study.unanswered, 0.0 if to == reference else None
    return StepReport(
        workflow=workflow,
        name=found.name,
        calls=found.calls,
        samples=len(trials),
        tested_on=len(study.testing) if study.verdict else 0,
        skipped=dict(found.skipped)
        | ({"the reference gave no answer": study.unanswered} if study.unanswered else {}),
        reference=reference,
        before=before,
        to=to,
        description=describe(chosen.arms) if chosen else to,
        disagreement=Disagreement(
            estimate=chosen.estimate if chosen else unknown,
            upper=chosen.upper if chosen else unknown,
            itself=itself,
        ),
        max_disagreement=study.promise.max_disagreement,
        cost_now=found.cost,
        cost_then=cost_then,
        audit_cost=audit,
        saving=1 - cost_then / found.cost if found.cost else 0.0,
        more_runs=more - unmeasured if more and more > unmeasured else None,
        judge=study.judge_test,
        options=[
            OptionReport(
                description=text,
                cost=one.cost / whole,
                estimate=one.estimate,
                upper=one.upper,
                chosen=text == describe(chosen.arms) if chosen else text == reference,
            )
            for text, one in shown.items()
            if whole
        ],
        examples=list(_examples(study, chosen or min(alone, key=lambda one: one.estimate, default=None))),
        notes=[*_shortage(study, more, unmeasured), *_notes(study, alone, chosen, itself), *notes],
    )


def _alone(study: Study) -> list[Tested]:
    """Each other backend. These figures are for the reader; only those of the verdict are promised."""
    tester = Tester(study.found.name, study.testing, study.promise)
    names = [name for trial in study.trials[:1] for name in trial.features if name != study.promise.reference]
    return [tester.test([Arm(backend=name)]) for name in names]


def _more_samples(study: Study, alone: Sequence[Tested], chosen: Tested | None) -> int | None:
    promise = study.promise
    if study.verdict is None:
        return least_samples(promise) - len(study.trials)
    ceiling = (chosen or study.verdict.passed[0]).cost
    needed = [
        samples_needed(one.estimate, promise.max_disagreement, promise.confidence)
        for one in alone
        if one.cost < ceiling and one.upper > promise.max_disagreement
    ]
    least = min(filter(None, needed), default=None)
    return None if least is None else max(1, round(least / (1 - CHOOSING_SHARE)) - len(study.trials))


def _shortage(study: Study, more: int | None, unmeasured: int) -> Iterator[str]:
    promise = study.promise
    if study.stopped:
        yield f"--max-cost stopped it after {len(study.trials)} of {len(study.found.samples)} samples."
    if not more:
        return
    flag = "--max-cost" if study.stopped else "--samples"
    spare = f" {unmeasured} more are recorded; raise {flag}." if unmeasured else ""
    if study.verdict is None:
        yield (
            f"Too few samples: it has {len(study.trials)}, each from another run, and needs at least {more} "
            f"more for a bound of {promise.max_disagreement:.3g} at confidence {promise.confidence:g}.{spare}"
        )
    else:
        yield f"About {more} more samples like these would let a cheaper backend take all its calls.{spare}"


def _notes(
    study: Study, alone: Sequence[Tested], chosen: Tested | None, itself: float | None
) -> Iterator[str]:
    promise, test = study.promise, study.judge_test
    reference, limit = promise.reference, promise.max_disagreement
    for backend, said in study.refusals.items():
        if said:
            causes = ", ".join(sorted(set(said)))
            effect = "were left out" if backend == reference else "count as differing"
            yield f"{backend} refused {len(said)} of the samples ({causes}), and those {effect}."
    if test and not test.passed:
        yield (
            f"{test.backend} failed as a judge: of {test.pairs} pairs of each sort it missed {test.missed} "
            f"differences and imagined {test.imagined}. Prose that is not equal was counted as differing; "
            "name a better judge with --judge."
        )
    if itself and itself > limit:
        yield (
            f"{reference} differs from itself on {itself:.0%} of calls, so no other can take them all "
            "within the bound. Lower the temperature, or raise --max-disagreement."
        )
    if study.verdict and alone and study.verifiable:
        whole = study.verdict.passed[0].cost
        best = min(alone, key=lambda one: one.cost + one.estimate * whole)
        checked, now = best.cost / whole + best.estimate, (chosen.cost / whole if chosen else 1.0)
        if checked < now - CHECK_WOULD_SAVE:
            yield (
                f"A `check` that caught the answers on which {best.arms[0].backend} differs would save more: "
                f"the step would cost {checked:.0%} of what it costs on {reference}, not {now:.0%}."
            )


def _examples(study: Study, tested: Tested | None) -> Iterator[Example]:
    differing = [
        (trial, result)
        for _, results in (tested.weighted if tested else ())
        for trial, result in zip(study.testing, results, strict=True)
        if result.differs
    ]
    for trial, result in differing[:EXAMPLES]:
        yield Example(
            run=trial.run,
            question=trial.question[-QUOTED:],
            reference=_quoted(trial.results[study.promise.reference].answer),
            backend=result.answered_by,
            answer=_quoted(result.answer),
        )


def _quoted(answer: Any) -> str:
    """A worked answer differs in its end, so both ends are kept."""
    text = "(no usable answer)" if answer is None else as_text(answer)
    return text if len(text) <= QUOTED else f"{text[: QUOTED // 2]} … {text[-QUOTED // 2 :]}"
