"""Load tiers: which are compiled, where each level begins, and how pressure changes a Problem.

Pressure does two things. It lengthens each call by the wait at which its level begins, and it puts a price on
the backend's time, so that the steps that gain least from each second of it are the first to leave.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, permutations, product
from statistics import fmean

from shunter.planner.options import tidy
from shunter.planner.problem import Assignment, Axis, Pick, Problem, Task
from shunter.spec.formats.plans import QUEUEING, Level, Pace, Plan, Tier
from shunter.spec.kinds.profile import Speed
from shunter.spec.kinds.workflow import DEFAULT_PRIORITY

MAX_TIERS = 216  # every tier of three backends
_LEVELS = tuple(Level)
REFERENCE_TOKENS = 256  # prices are for a reply of this length, so they are the same for every workflow


@dataclass(frozen=True)
class TierPolicy:
    # Where each of the QUEUEING levels begins, as a share of the wait that the workflow can afford.
    # Steps that gain little leave as soon as there is a queue, so that the others can afford to stay in it.
    thresholds: tuple[float, ...] = (0.03, 0.25, 0.65, 1.0)
    # What a reference reply costs at each level, in negative log quality.
    prices: tuple[float, ...] = (0.08, 0.15, 0.3, 2.0)
    # Bounds on the wait that it can afford, in calls' lengths, and that wait when there is no deadline.
    least_patience: float = 0.25
    most_patience: float = 4.0
    default_patience: float = 2.0


def tiers_for(backends: Sequence[str], most: int = MAX_TIERS) -> list[Tier]:
    """The normal tier, then the others in order of worth, so that any prefix is a useful set."""
    pressed = (Level.DOWN, Level.OVERLOADED, Level.HEAVY, Level.BUSY, Level.SEVERE)
    likely = (*QUEUEING, Level.DOWN)
    found: list[Tier] = [{}]
    found += [{backend: level} for level in pressed for backend in backends]
    found += [dict.fromkeys(backends, level) for level in pressed[1:]]
    # Work that leaves one backend presses on another, and mild pressure is the most common.
    found += [
        {first: worse, second: level}
        for at, worse in enumerate(likely)
        for level in likely[: at + 1]
        for first, second in permutations(backends[:8], 2)
    ]
    found += [
        {backend: level for backend, level in zip(backends, levels, strict=True) if level}
        for levels in islice(product(Level, repeat=len(backends)), most)
    ]
    distinct = {frozenset(tier.items()): tier for tier in found}
    return list(distinct.values())[:most]


@dataclass(frozen=True)
class Loading:
    """Puts one workflow's problems under pressure."""

    policy: TierPolicy
    priorities: Mapping[str, int]  # the workflow's, on each backend
    paces: Mapping[str, Pace]
    speeds: Mapping[str, Speed]
    # Most tiers leave a pick as some other did. An entry holds the pick too, so that its id stays its own.
    _pressed: dict[Hashable, tuple[Pick, Pick]] = field(default_factory=dict, compare=False)

    def apply(self, problem: Problem, tier: Tier, normal: Plan) -> Problem | None:
        """None if some step is left with nowhere to run."""
        down = {backend for backend, level in tier.items() if level is Level.DOWN}
        queueing = {backend: QUEUEING.index(level) for backend, level in tier.items() if level in QUEUEING}
        waits = {backend: self.paces[backend].waits[at] for backend, at in queueing.items()}
        prices = {backend: self._price_of_a_second(backend, at) for backend, at in queueing.items()}

        def pressed(pick: Pick) -> Pick:
            key = id(pick), problem.optimize, normal.cost, *[tier.get(use.backend) for use in pick.uses]
            if key not in self._pressed:
                self._pressed[key] = pick, press(pick)
            return self._pressed[key][1]

        def press(pick: Pick) -> Pick:
            toll = pick.chance * sum(use.seconds * prices.get(use.backend, 0) for use in pick.uses)
            score = (
                pick.loss + toll
                if problem.optimize is Axis.LOSS
                else pick.cost + toll * (normal.cost or 1e-9)
            )
            return replace(pick, latency=pick.latency + pick.wait(waits), score=score)

        tasks = []
        barred = [down | {name for name, level in tier.items() if level > felt} for felt in _LEVELS]
        for task in problem.tasks:
            # The budget that one step frees must not buy another its way onto the backend under pressure.
            own = next((pick.uses for pick in task.picks if pick.key == normal.steps[task.name]), ())
            picks = task.avoiding(barred[max([tier.get(use.backend, 0) for use in own], default=0)])
            if task.picks and not picks:
                return None
            tasks.append(Task(task.name, task.follows, tuple(map(pressed, picks)), task.fixed_latency))
        # For a workflow that wants speed, the waits are the price.
        optimize = Axis.SCORE if prices and problem.optimize is not Axis.LATENCY else problem.optimize
        return Problem(tuple(tasks), optimize, problem.limits)

    def _price_of_a_second(self, backend: str, at: int) -> float:
        speed = self.speeds[backend]
        reference = speed.first_token_seconds + REFERENCE_TOKENS / speed.tokens_per_second
        return self.policy.prices[at] / reference * DEFAULT_PRIORITY / self.priorities[backend]


def pace_for(backend: str, speed: Speed, problem: Problem, normal: Assignment, policy: TierPolicy) -> Pace:
    """`problem` and `normal` are those of all outputs together."""
    assignment = normal
    if not any(pick.seconds_on(backend) for pick in normal.values()):  # judge it by the work that may come
        moved = {task.name: pick for task in problem.tasks for pick in task.picks if pick.key == backend}
        assignment = {**normal, **moved}
    lengths = [seconds for pick in assignment.values() if (seconds := pick.seconds_on(backend))]
    service = max(fmean(lengths) if lengths else 1.0, 1e-3)
    patience = policy.default_patience * service
    if (deadline := dict(problem.limits).get(Axis.LATENCY)) is not None and lengths:
        # A long wait shows how many of the backend's calls stand in a row.
        unqueued = problem.predict(assignment)[Axis.LATENCY]
        queued = {
            name: replace(p, latency=p.latency + p.wait({backend: 1e6})) for name, p in assignment.items()
        }
        in_a_row = max(1.0, problem.predict(queued)[Axis.LATENCY] / 1e6)
        affordable = (deadline - unqueued) / in_a_row
        patience = min(max(affordable, policy.least_patience * service), policy.most_patience * service)
    return Pace(
        service_seconds=tidy(service, 4),
        first_token_seconds=speed.first_token_seconds,
        waits=[tidy(share * patience, 4) for share in policy.thresholds],
    )
