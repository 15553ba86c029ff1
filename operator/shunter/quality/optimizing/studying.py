"""One step from its samples to its verdict: measure, choose on some of them, and test on the rest."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from shunter.engine.verifiers import can_be_verified
from shunter.models.answers import schema_asked_by
from shunter.quality.optimizing.found import FoundStep
from shunter.quality.optimizing.frontier import frontier
from shunter.quality.optimizing.losses import Losses
from shunter.quality.optimizing.measuring import Measurer
from shunter.quality.optimizing.promising import Verdict, least_samples, split, verdict
from shunter.quality.optimizing.report import JudgeTest
from shunter.quality.optimizing.trials import Trial, mean_cost
from shunter.quality.profiling.calls import Calls
from shunter.spec.graph.graph import Node
from shunter.spec.kinds.profile import Arm
from shunter.spec.kinds.step import Promise

VERIFIED_BACKENDS = 2  # the most promising are tried under verifiers
VERIFIED_SAMPLES = 100  # to choose among verifiers
WORTHWHILE = 0.8  # of the reference's cost: a verifier that cannot cost less is not tried
# The others rewrite an answer, which seldom brings it nearer another model's, so a step must list them.
USUAL_VERIFIERS = ("check", "agree", "vote", "judge")
_VERDICT_TOKENS = 8


@dataclass(frozen=True)
class Study:
    found: FoundStep
    promise: Promise
    others: Sequence[str]  # the backends that were tried
    trials: Sequence[Trial]
    testing: Sequence[Trial]  # all of them, if there are too few to promise anything
    losses: Losses
    verdict: Verdict | None  # None if there are too few
    verifiable: bool = False
    judge_test: JudgeTest | None = None
    unanswered: int = 0
    stopped: bool = False
    refusals: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by backend


async def study(
    found: FoundStep,
    node: Node,
    promise: Promise,
    others: Sequence[str],
    verifiers: Collection[str],
    calls: Calls,
    progress: Callable[[str, int, int], None],
) -> Study:
    """`promise` names the judge to try. That of the result names it only if it was needed, and passed."""
    llm, reference = node.step.llm, promise.reference
    assert llm is not None
    measurer = Measurer(node, found.samples, reference, others, promise.judge or reference, calls)
    trials = await measurer.trials(partial(progress, found.name)) if others else []
    verifiable = all(can_be_verified(sample.request.body) for sample in found.samples)
    testing: Sequence[Trial] = trials
    losses, decided = Losses.measured(trials, reference), None
    if len(trials) >= least_samples(promise):
        choosing, testing = split(trials, promise)
        arms = [Arm(backend=name) for name in others]
        allowed = {name for name in llm.verifiers or USUAL_VERIFIERS if name in verifiers and verifiable}
        has_check = llm.check.expression if llm.check else schema_asked_by(found.samples[0].request)
        allowed -= {"check"} if not has_check or (llm.check and llm.check.http) else set()
        for arm in _verified_arms(choosing, promise, others, allowed, calls):
            if await measurer.add(arm, choosing[:VERIFIED_SAMPLES], partial(progress, _phase(found, arm))):
                arms.append(arm)
        cascading = verifiable and "cascade" in verifiers and not llm.verifiers
        while True:
            hull = hull_of(choosing, promise, arms, losses, cascading=cascading)
            unpaid = [
                arm
                for arm in hull
                if arm.verifier not in ("none", "cascade")
                and not await measurer.add(arm, testing, partial(progress, f"{_phase(found, arm)}, test"))
            ]
            if not unpaid:
                break
            arms = [arm for arm in arms if arm not in unpaid]
        decided = verdict(found.name, hull, testing, promise)
    test = measurer.judge_test
    promise = promise.model_copy(update={"judge": test.backend if test and test.passed else None})
    return Study(
        found,
        promise,
        others,
        trials,
        testing,
        losses,
        decided,
        verifiable,
        test,
        measurer.unanswered,
        measurer.stopped,
        measurer.refusals,
    )


def hull_of(
    choosing: Sequence[Trial], promise: Promise, arms: Sequence[Arm], losses: Losses, *, cascading: bool
) -> list[Arm]:
    """Under a bound, the aim is to differ least for the money. With none, to lose fewest right answers."""
    aim = losses if promise.max_disagreement >= 1 else Losses()
    return frontier(choosing, promise.reference, arms, aim, cascading=cascading)


def _verified_arms(
    trials: Sequence[Trial], promise: Promise, others: Sequence[str], allowed: Collection[str], calls: Calls
) -> Iterator[Arm]:
    reference = promise.reference
    if not (whole := mean_cost(trials, reference)):
        return
    cost = {name: mean_cost(trials, name) / whole for name in others}
    rate = {name: fmean(trial.results[name].differs for trial in trials) for name in others}
    good_alone = [cost[name] for name in others if rate[name] <= min(promise.max_disagreement, 0.05) / 2]
    ceiling = min([WORTHWHILE, *good_alone])
    tokens = fmean(
        one.input_tokens + one.output_tokens for t in trials for one in t.results[reference].spending.values()
    )
    verdict_cost = calls.endpoints[reference].cost.of(tokens, _VERDICT_TOKENS) / whole
    best = sorted(others, key=lambda name: cost[name] + rate[name])[:VERIFIED_BACKENDS]
    for name in best:
        least = [
            ("check", [reference], cost[name]),
            ("vote", [], 3 * cost[name]),
            ("judge", [reference], cost[name] + verdict_cost + rate[name]),
            ("refine", [], 3 * cost[name]),
            ("debate", [], 4 * cost[name]),
            *(
                ("agree", [other, reference], cost[name] + cost[other])
                for other in best
                if cost[other] <= cost[name]
            ),
        ]
        for verifier, partners, floor in least:
            if verifier in allowed and floor < ceiling:
                yield Arm.model_validate({"backend": name, "verifier": verifier, "partners": partners})


def _phase(found: FoundStep, arm: Arm) -> str:
    return f"{found.name} on {arm.backend}+{arm.verifier} {' '.join(arm.partners[:-1])}".strip()
