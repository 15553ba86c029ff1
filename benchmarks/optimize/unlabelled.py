"""With no labels: how often a promise made on one half breaks on the other, and when an audit notices."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean, median

from benchmarks.optimize.recorded import Traffic
from benchmarks.optimize.shipped import calls_to, findings_of
from shunter.load.sequential import SequentialTest
from shunter.quality.optimizing.figures import worth_keeping
from shunter.quality.optimizing.frontier import sequence
from shunter.quality.optimizing.losses import Losses
from shunter.quality.optimizing.measuring import Measurer
from shunter.quality.optimizing.promising import Tester, least_samples, split, verdict
from shunter.quality.optimizing.settings import Settings
from shunter.quality.optimizing.studying import hull_of
from shunter.quality.optimizing.trials import Trial
from shunter.spec.graph.build import build_graph
from shunter.spec.kinds.audit import Audit
from shunter.spec.kinds.profile import Arm
from shunter.spec.kinds.step import Promise

ROLLOUTS = 200
GOOD_RATE, WORSE_BY = 0.03, 0.10


@dataclass(frozen=True)
class Kept:
    broken: float  # the share of steps' promises
    broken_overall: float  # judged on both halves, which are less noisy than one, but not all unseen
    broken_unbounded: float  # had the estimate been trusted, with no bound
    cost: float  # as a share of the largest model's


async def measured(traffic: Traffic) -> dict[str, list[Trial]]:
    """Every question, once, by step. Answers are recorded, so a split's trials are some of these."""
    found, calls, trials = (
        findings_of(traffic, dict(enumerate(traffic.questions))).workflows[0],
        calls_to(traffic),
        {},
    )
    nodes, (*others, largest) = build_graph(found.workflow.spec).nodes, traffic.sizes
    for step in found.steps:
        measurer = Measurer(nodes[step.name], step.samples, largest, others, largest, calls)
        trials[step.name] = await measurer.trials(lambda *_: None)
    return trials


def kept(traffic: Traffic, steps: dict[str, list[Trial]], limit: float, splits: int) -> Kept:
    promise = Promise.model_validate({"reference": traffic.largest, "maxDisagreement": limit})
    broken, unbounded, costs = list[bool](), list[bool](), list[float]()
    overall, wholes = list[bool](), {step: Tester(step, trials, promise) for step, trials in steps.items()}
    for seed in range(splits):
        spent = whole = 0.0
        for step, trials in steps.items():
            shuffled = random.Random(f"{seed} {step}").sample(trials, len(trials))
            seen, unseen = shuffled[: len(trials) // 2], shuffled[len(trials) // 2 :]
            later = Tester(step, unseen, promise)
            bounded, trusting = map(later.test, _choices(step, seen[: Settings.samples], promise))
            broken.append(bounded.estimate > limit)
            overall.append(wholes[step].test(bounded.arms).estimate > limit)
            unbounded.append(trusting.estimate > limit)
            spent += bounded.cost * len(unseen)
            whole += later.test([Arm(backend=traffic.largest)]).cost * len(unseen)
        costs.append(spent / whole)
    return Kept(fmean(broken), fmean(overall), fmean(unbounded), fmean(costs))


def _choices(step: str, trials: Sequence[Trial], promise: Promise) -> list[Sequence[Arm]]:
    """The shipped choice, and the cheapest option whose estimate on the same samples is within the limit."""
    reference = [Arm(backend=promise.reference)]
    if len(trials) < least_samples(promise):
        return [reference, reference]
    choosing, testing = split(trials, promise)
    arms = [Arm(backend=name) for name in trials[0].features if name != promise.reference]
    hull = hull_of(choosing, promise, arms, Losses(), cascading=True)
    tested = map(Tester(step, testing, promise).test, sequence(hull))
    trusted = takewhile(lambda one: one.estimate <= promise.max_disagreement, tested)
    promised = worth_keeping(verdict(step, hull, testing, promise))
    return [min(promised, key=lambda one: one.cost).arms, [reference, *(one.arms for one in trusted)][-1]]


def noticing(limit: float = 0.05, confidence: float = 0.95) -> dict[str, float]:
    """Simulated: a backend takes all of a step's calls, and goes from differing on 3% of them to 13%."""
    rng, share = random.Random(0), Audit().percent / 100

    def audits(before: int, rate: float, most: int) -> int:
        test = SequentialTest(limit, confidence)
        for _ in range(before // 20):
            test.add(20, sum(rng.random() < GOOD_RATE for _ in range(20)))
        return next((at for at in range(1, most) if test.add(1, rng.random() < rate)), most)

    early, late = (
        median(audits(n, GOOD_RATE + WORSE_BY, 10_000) for _ in range(ROLLOUTS)) for n in (0, 5000)
    )
    return {
        "audits_to_notice": early,
        "calls_to_notice": early / share,
        "calls_to_notice_late": late / share,
        "false_alarm_share": fmean(audits(0, limit, 2000) < 2000 for _ in range(ROLLOUTS)),
    }
