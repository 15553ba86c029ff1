"""The options of a step with a promise: its reference, and those measured to stay within the bound."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from shunter.planner.evidence import Evidence
from shunter.planner.options import ASSUMED_SPEED, Candidate, Field, tidy
from shunter.planner.verified import Figures, verified_option
from shunter.spec.formats.bundle import digest
from shunter.spec.formats.plans import Option, Use
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.profile import Arm, OptionFigures
from shunter.spec.kinds.step import Llm, Promise
from shunter.spec.kinds.workflow import Objective

_NOT_SHOWN = "no Profile shows that it keeps the promise"


def labelled(rows: Iterable[OptionFigures]) -> Iterator[tuple[str, OptionFigures]]:
    """Each of a step's rows with its option's key. Several of one sort are told apart by a number."""
    seen = Counter[tuple[str, str]]()
    for row in rows:
        first = row.arms[0]
        sort = "mix" if row.arms[1:] else first.verifier
        seen[first.backend, sort] += 1
        numbered = sort in ("mix", "cascade") or (sort != "none" and seen[first.backend, sort] > 1)
        verifier = f"{sort}-{seen[first.backend, sort]}" if numbered else sort
        yield first.backend if sort == "none" else f"{first.backend}+{verifier}", row


def promised_field(
    field: Field,
    llm: Llm,
    rows: Sequence[OptionFigures],
    backends: Mapping[str, ModelBackendSpec],
    evidence: Evidence,
    objective: Objective,
) -> Field:
    """`field` is what the step would have with no promise."""
    promise = llm.promise
    assert promise is not None
    plain = {name: field.candidates[name] for name in (promise.reference, *backends)}
    ruled_out = {name: one.unfit or _NOT_SHOWN for name, one in plain.items()}
    if not plain[promise.reference].unfit:
        del ruled_out[promise.reference]
    candidates, known = dict(plain), plain[promise.reference].option.accuracy
    for key, row in labelled(row for row in rows if row.reference == promise.reference):
        if any(one.backend not in plain for one in row.usage):
            continue
        if reason := _barred(row, llm, plain) or _falls_short(row, promise):
            ruled_out[key] = reason
        else:
            ruled_out.pop(key, None)
            candidates[key] = Candidate(_option(key, row, backends, evidence, known), row.samples, None)

    allowed = [one.option for key, one in candidates.items() if key not in ruled_out]
    accuracies = [option.accuracy for option in allowed]
    # Within its bound an option is as good as any other. Were quality to decide, none would ever be taken.
    level = objective.optimize == "Quality" or None in accuracies
    lowest = None if None in accuracies else min(filter(None, accuracies), default=0.0)
    for key, one in candidates.items():
        # Not even an outage may move the step to a backend that would break the bound.
        changes = {"standby": False} | ({"accuracy": lowest} if level and key not in ruled_out else {})
        candidates[key] = replace(one, option=one.option.model_copy(update=changes))
    return Field(candidates, ruled_out)


def _barred(row: OptionFigures, llm: Llm, plain: Mapping[str, Candidate]) -> str | None:
    for arm in row.arms:
        for name in (arm.backend, *arm.partners):
            if name not in {one.backend for one in row.usage}:
                return f"its usage does not list {name}"
            if unfit := plain[name].unfit or (llm.backend not in (None, name) and "the step is pinned"):
                return f"of {name}, {unfit}"
        if arm.verifier != "none" and llm.tools:
            return "a step with tools has no verifier"
        if arm.verifier == "cascade" and not 0 < len(arm.gates) == len(arm.partners):
            return "a cascade needs a gate for each partner"
        if arm.verifier in ("check", "agree", "judge", "language") and not arm.partners:
            return f"{arm.verifier} needs a partner"
        if arm.verifier == "language" and "language" not in llm.verifiers:
            return "the step does not list the language verifier"
        if llm.verifiers and arm.verifier not in llm.verifiers:
            return f"the step must use {' or '.join(llm.verifiers)}"
    return None if abs(sum(arm.share for arm in row.arms) - 1) < 1e-6 else "its shares do not add up to 1"


def _falls_short(row: OptionFigures, promise: Promise) -> str | None:
    found = row.disagreement
    if found.upper > promise.max_disagreement:
        return f"it may differ on {found.upper:.1%} of calls, and {promise.max_disagreement:.1%} is promised"
    if found.upper and found.confidence < promise.confidence:
        return f"its bound has confidence {found.confidence:g}, and the promise needs {promise.confidence:g}"
    return None


def _option(
    key: str,
    row: OptionFigures,
    backends: Mapping[str, ModelBackendSpec],
    evidence: Evidence,
    known: float | None,
) -> Option:
    """With no labels of its own, every disagreement is taken to cost a right answer of the `known`."""
    verifier = key.partition("+")[2] or "none"
    figures = {
        one.backend: Figures(
            one.input_tokens / (one.calls or 1),
            one.output_tokens / (one.calls or 1),
            evidence.speed(one.backend) or ASSUMED_SPEED,
            backends[one.backend].cost,
        )
        for one in row.usage
    }
    chains = [{arm.backend, *arm.partners} for arm in row.arms]
    used = [one for one in row.usage if any(one.backend in chain for chain in chains)]
    accuracy = row.accuracy
    if accuracy is None and known is not None:
        accuracy = tidy(max(0.0, known - row.disagreement.estimate))
    return Option(
        backend=row.arms[0].backend,
        verifier=verifier,
        partners=row.arms[0].partners,
        arms=row.arms if "-" in verifier else [],
        measurement=digest(row.to_json()),
        accuracy=accuracy,
        cost=tidy(
            sum(figures[one.backend].prices.of(one.input_tokens, one.output_tokens) for one in used), 12
        ),
        seconds=tidy(max(_longest(arm, figures) for arm in row.arms), 12),
        uses=[
            Use(
                backend=one.backend,
                seconds=tidy(figures[one.backend].seconds(one.output_tokens, one.calls), 4),
            )
            for one in used
        ],
        seconds_are_assumed=any(evidence.speed(one.backend) is None for one in used),
    )


def _longest(arm: Arm, figures: Mapping[str, Figures]) -> float:
    if arm.verifier in ("none", "cascade"):
        chain = (figures[name] for name in (arm.backend, *arm.partners))
        return sum(one.seconds(one.output_tokens) for one in chain)
    alone = Option(backend=arm.backend, cost=0, seconds=0, uses=[])
    return verified_option(alone, arm.verifier, arm.partners, None, figures).seconds
