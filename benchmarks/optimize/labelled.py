"""With some labels: fit on one half, plan under each floor on quality, and route the other half."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

from benchmarks.optimize.curves import Point, accuracy_at, cost_of, upper_hull
from benchmarks.optimize.recorded import Question, Traffic
from benchmarks.optimize.shipped import Routed, Routing, findings_of, optimized
from shunter.planner.effort import Effort
from shunter.planner.problem import Axis, Problem, loss_of, quality_of

LABELS = 200
FLOORS = 24
POINT = 0.01


@dataclass(frozen=True)
class Scored:
    """Each mapping is by method."""

    cost_within_a_point: Mapping[str, float]
    gain_at_half_cost: Mapping[str, float]  # over the mix, in points
    aimed: Point  # the plan that was predicted to lose one point: its cost, and the points that it lost
    decisions: Sequence[float]  # seconds


def halves(traffic: Traffic, seed: int) -> tuple[dict[int, Question], dict[int, Question]]:
    numbered = random.Random(seed).sample(list(enumerate(traffic.questions)), len(traffic.questions))
    return dict(numbered[: len(numbered) // 2]), dict(numbered[len(numbered) // 2 :])


async def score(traffic: Traffic, seed: int) -> Scored:
    seen, unseen = halves(traffic, seed)
    compiled = await optimized(traffic, findings_of(traffic, seen, list(seen)[:LABELS]))
    routing, largest, questions = Routing(traffic, compiled), traffic.largest, list(unseen.values())
    by_step = defaultdict[str | None, dict[int, Question]](dict)
    for number, question in unseen.items():
        by_step[routing.step_of(question)][number] = question
    whole = sum(traffic.cost(question, largest) for question in questions)
    routed: dict[tuple[str, str], list[Routed]] = {}

    async def point(plan: Mapping[str, str]) -> Point:
        cost = right = 0.0
        for step, own in by_step.items():
            if step is None:  # no step claims them, so they pass through
                answers = [Routed(largest, traffic.cost(question, largest), 0) for question in own.values()]
            elif not (answers := routed.get((step, plan[step]), [])):
                answers = [await routing.answer(str(number), one, plan[step]) for number, one in own.items()]
                routed[step, plan[step]] = answers
            cost += sum(answer.cost for answer in answers)
            right += sum(
                q.answers[answer.backend].correct for q, answer in zip(own.values(), answers, strict=True)
            )
        return cost / whole, right / len(questions)

    problem = compiled.cases[0].problem
    singles = [_policy(traffic, questions, [backend]) for backend in traffic.sizes]
    curves = {
        "shunter": sorted({await point(plan) for plan in _plans(problem)}),
        "mix": upper_hull(singles),
        "agree": sorted(
            _policy(traffic, questions, chain) for chain in _chosen_chains(traffic, list(seen.values()))
        ),
    }
    best = singles[-1][1]
    aimed = await point(_losing(problem, POINT))
    return Scored(
        {name: cost_of(curve, best - POINT) for name, curve in curves.items()},
        {
            name: (accuracy_at(curve, 0.5) - accuracy_at(curves["mix"], 0.5)) / POINT
            for name, curve in curves.items()
        },
        (aimed[0], (best - aimed[1]) / POINT),
        [one.seconds for (_, key), own in routed.items() if "+" in key for one in own],
    )


def _plans(problem: Problem) -> Iterator[dict[str, str]]:
    """The cheapest under each floor, from the best plan's quality down to that of the cheapest plan."""
    least, most = (problem.predict(problem.best_on(axis))[Axis.LOSS] for axis in (Axis.LOSS, Axis.COST))
    for at in range(FLOORS + 1):
        yield _cheapest(problem, least + (most - least) * (at / FLOORS) ** 2)


def _losing(problem: Problem, accuracy: float) -> dict[str, str]:
    best = problem.best_on(Axis.LOSS).values()
    return _cheapest(problem, sum(loss_of(quality_of(pick.loss) - accuracy) for pick in best))


def _cheapest(problem: Problem, loss: float) -> dict[str, str]:
    solution = Effort().solve(replace(problem, limits=((Axis.LOSS, loss + 1e-9),)))
    assert solution is not None
    return {step: pick.key for step, pick in solution.assignment.items()}


def _chosen_chains(traffic: Traffic, seen: Sequence[Question]) -> list[Sequence[str]]:
    """Single models and `agree`, on the hull of the first half. It is given all of that half's labels."""
    chains = [*((name,) for name in traffic.sizes), *combinations(traffic.sizes, 3)]
    points: dict[Point, Sequence[str]] = {_policy(traffic, seen, chain): chain for chain in chains}
    return [*(points[point] for point in upper_hull(points)), (traffic.largest,)]


def _policy(traffic: Traffic, questions: Sequence[Question], chain: Sequence[str]) -> Point:
    """One model; or two, and a third where they differ. The set's own scorer says whether they do."""

    def asked(question: Question) -> Sequence[str]:
        agree = (
            chain[1:]
            and question.gist(chain[0]) is not None
            and question.gist(chain[0]) == question.gist(chain[1])
        )
        return chain[:2] if agree else chain

    cost = sum(traffic.cost(question, name) for question in questions for name in asked(question))
    whole = sum(traffic.cost(question, traffic.largest) for question in questions)
    return cost / whole, fmean(question.answers[asked(question)[-1]].correct for question in questions)
