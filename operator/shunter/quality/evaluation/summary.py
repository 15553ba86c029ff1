"""Graded cases to a report: by language, domain and step, and against English."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from shunter.quality.evaluation.intervals import kappa, paired, share, unpaired
from shunter.quality.evaluation.results import (
    ELSEWHERE,
    ENGLISH,
    UNSTATED,
    Agreement,
    CaseResult,
    Consistency,
    Estimate,
    Group,
    Loss,
    Report,
)
from shunter.spec.kinds.language import primary

Cases = Sequence[CaseResult]


def summarise(cases: Cases) -> Report:
    languages = by_language(cases)
    english = next((tag for tag in languages if primary(tag) == ENGLISH), None)
    order = _step_order(cases)
    losses = {
        tag: loss
        for tag, own in languages.items()
        if english and tag not in (english, UNSTATED) and (loss := _loss(languages[english], own, order))
    }
    return Report(
        overall=_group(cases),
        languages={tag: _group(own) for tag, own in languages.items()},
        domains={name: _group(own) for name, own in _by_domain(cases).items()},
        domain_scores={
            tag: {name: score for name, some in _by_domain(own).items() if (score := _score(some))}
            for tag, own in languages.items()
        },
        steps=_steps(cases, order),
        step_scores={tag: _steps(own, order) for tag, own in languages.items()},
        losses=losses,
        notes=list(_notes(cases, losses)),
        cases=list(cases),
    )


def by_language(cases: Cases) -> dict[str, list[CaseResult]]:
    """English comes first."""
    groups = _split(cases, lambda case: case.language)
    return dict(sorted(groups.items(), key=lambda pair: primary(pair[0]) != ENGLISH))


def _by_domain(cases: Cases) -> dict[str, list[CaseResult]]:
    return _split(cases, lambda case: case.domain)


def _split(cases: Cases, key: Callable[[CaseResult], str | None]) -> dict[str, list[CaseResult]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case) or UNSTATED].append(case)
    return dict(sorted(groups.items()))


def _mean(scored: Iterable[tuple[CaseResult, float | None]]) -> Estimate | None:
    known = [(case.item, score) for case, score in scored if score is not None]
    return share([score for _, score in known], len({item for item, _ in known}))


def _score(cases: Cases) -> Estimate | None:
    return _mean((case, case.score) for case in cases)


def _group(cases: Cases) -> Group:
    told = [(case, entry.right) for case in cases for entry in case.consistency]
    counts = Counter(right for _, right in told)
    layers = {name: _mean((c, _layer(c, name)) for c in cases) for name in ("structural", "executable")}
    return Group(
        cases=len(cases),
        passed=sum(case.score == 1 for case in cases),
        score=_score(cases),
        layers={name: score for name, score in layers.items() if score},
        consistency=Consistency(
            right=counts[True], wrong=counts[False], unknown=counts[None], rate=_mean(told)
        ),
        judge=_agreement(cases),
    )


def _layer(case: CaseResult, layer: str) -> float | None:
    checks = [check for check in case.checks if check.counted and check.layer == layer]
    return sum(c.weight * c.score for c in checks) / sum(c.weight for c in checks) if checks else None


def _agreement(cases: Cases) -> Agreement | None:
    if not (judged := [case for case in cases if case.judgements]):
        return None
    said = [(case, {judgement.passed for judgement in case.judgements}) for case in judged]
    decided = [(case, False not in verdicts) for case, verdicts in said if verdicts - {True} != {None}]
    both = [(case, passed) for case, passed in decided if case.score is not None]
    return Agreement(
        passed=_mean(decided),
        undecided=len(judged) - len(decided),
        agreement=_mean((case, passed != case.failed) for case, passed in both),
        kappa=kappa([(passed, not case.failed) for case, passed in both]),
    )


def _step_order(cases: Cases) -> list[str]:
    """Steps of one name count together, across workflows. Each stands at its mean depth."""
    depths = defaultdict(list)
    for case in cases:
        for at, step in enumerate(case.steps):
            depths[step.name].append(at / len(case.steps))
    return sorted(depths, key=lambda name: sum(depths[name]) / len(depths[name]))


def _steps(cases: Cases, order: Sequence[str]) -> dict[str, Estimate]:
    scores = defaultdict(list)
    for case in cases:
        for step in case.steps:
            scores[step.name].append((case, step.score))
    return {name: score for name in order if (score := _mean(scores[name]))}


def _loss(english: Cases, own: Cases, order: Sequence[str]) -> Loss | None:
    """A task's whole loss goes to the first step at which the two runs part in the same direction."""
    theirs = {case.item: case for case in english if case.score is not None}
    pairs = [(theirs[case.item], case) for case in own if case.item in theirs and case.score is not None]
    if not pairs or 2 * len(pairs) < sum(case.score is not None for case in own):
        base, score = _score(english), _score(own)
        return Loss(total=unpaired(base, score), paired=False) if base and score else None
    gaps = [(one.score or 0) - (other.score or 0) for one, other in pairs]
    steps = defaultdict[str, float](float)
    for (one, other), gap in zip(pairs, gaps, strict=True):
        if gap:
            steps[_parting(one, other) if gap > 0 else _parting(other, one)] += gap / len(pairs)
    shares = {name: round(steps[name], 6) for name in (*order, ELSEWHERE) if name in steps}
    return Loss(total=paired(gaps), paired=True, steps=shares)


def _parting(better: CaseResult, worse: CaseResult) -> str:
    scores = {step.name: 1 if step.score is None else step.score for step in better.steps}
    behind = (s.name for s in worse.steps if s.score is not None and s.score < scores.get(s.name, 1))
    return next(behind, ELSEWHERE)


def _notes(cases: Cases, losses: dict[str, Loss]) -> Iterator[str]:
    for code, count in Counter(case.error_code for case in cases if case.error_code).most_common():
        first = next(case for case in cases if case.error_code == code)
        where = f"{first.id} ({first.file}:{first.line})"
        yield f"{count} runs failed with {code} and score 0. The first is {where}: {first.error}"
    if refused := [(case, j.said) for case in cases for j in case.judgements if j.refused]:
        first, said = refused[0]
        yield f"The judge refused {len(refused)} answers, first at {first.file}:{first.line}: {said}"
    doubtful = [f"{n} in {case.id}" for case in cases for check in case.checks for n in check.ambiguous]
    if doubtful:
        yield (
            f"{len(doubtful)} numbers could have a decimal or a thousands mark ({', '.join(doubtful[:3])}). "
            "Each was read as in English and as in the case's output language."
        )
    if ungraded := [case.id for case in cases if case.score is None]:
        yield f"{len(ungraded)} cases have no score, for want of a check: {', '.join(ungraded[:3])}."
    if unseen := sorted({of.partition(".")[0] for case in cases for of in case.unseen}):
        yield (
            f"Some checks of {', '.join(unseen[:10])} were not made: the step did not run, no step reads the "
            "field, or the router does not capture content."
        )
    if apart := [tag for tag, loss in losses.items() if not loss.paired]:
        yield f'Few cases in {", ".join(apart)} share a "task" with English, so no step is blamed.'
