"""The choice to be made, as plain numbers, and the prediction for any way of making it."""

import hashlib
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from operator import attrgetter

from shunter.spec.formats.plans import Use
from shunter.spec.kinds.profile import Arm

MIN_FACTOR = 1e-6  # keeps the logarithm of a hopeless step finite
TOLERANCE = 1e-9


class Axis(StrEnum):
    """A quantity to keep low. Quality is kept high by keeping its negative logarithm, the loss, low."""

    LOSS = "Quality"
    COST = "Cost"
    LATENCY = "Latency"
    SCORE = "Score"  # under load: the objective, plus the price of the backends' time


MEASURES = (Axis.LOSS, Axis.COST, Axis.LATENCY)
_FIELDS = {Axis.LOSS: "loss", Axis.COST: "cost", Axis.LATENCY: "latency", Axis.SCORE: "score"}
_READERS: Mapping[Axis, Callable[["Pick"], float]] = {
    axis: attrgetter(name) for axis, name in _FIELDS.items()
}


@dataclass(frozen=True)
class Pick:
    """An option, for one step of one goal. Loss and cost are expectations: they count `chance`."""

    key: str
    loss: float
    cost: float
    latency: float
    uses: tuple[Use, ...] = ()
    chance: float = 1.0
    standby: bool = False
    partners: tuple[str, ...] = ()
    score: float = 0.0
    arms: tuple[Arm, ...] = ()

    @property
    def backend(self) -> str:
        return self.key.partition("+")[0]

    @property
    def verifier(self) -> str:
        return self.key.partition("+")[2] or "none"

    @cached_property
    def backends(self) -> frozenset[str]:
        return frozenset(use.backend for use in self.uses)

    def taken_by(self, run: str, step: str) -> "Pick":
        """Of a mix, the arm that the run takes, which is the same in every router. Else itself."""
        if not self.arms[1:]:
            return self
        arm = self.arms[draw_for(run, step) >= self.arms[0].share]
        key = arm.backend if arm.verifier == "none" else f"{arm.backend}+{arm.verifier}"
        return replace(self, key=key, partners=tuple(arm.partners), arms=(arm,))

    def on(self, axis: Axis) -> float:
        return _READERS[axis](self)

    def wait(self, waits: Mapping[str, float]) -> float:
        return sum(use.rounds * waits.get(use.backend, 0.0) for use in self.uses)

    def seconds_on(self, backend: str) -> float:
        return sum(use.seconds for use in self.uses if use.backend == backend)


@dataclass(frozen=True)
class Task:
    name: str
    follows: tuple[str, ...]
    picks: tuple[Pick, ...] = ()  # in order of preference; none if the step calls no model
    fixed_latency: float = 0.0
    standbys: tuple[Pick, ...] = ()

    def latency_in(self, assignment: "Assignment") -> float:
        return assignment[self.name].latency if self.picks else self.fixed_latency

    def avoiding(self, backends: Collection[str]) -> tuple[Pick, ...]:
        """The picks that use none of `backends`; failing any, the first such standby."""

        clear = [pick for pick in self.picks if pick.backends.isdisjoint(backends)]
        return tuple(clear or [pick for pick in self.standbys if pick.backends.isdisjoint(backends)][:1])


Assignment = Mapping[str, Pick]


@dataclass(frozen=True)
class Problem:
    tasks: tuple[Task, ...]  # each after those that it follows
    optimize: Axis
    limits: tuple[tuple[Axis, float], ...] = ()

    @property
    def priorities(self) -> tuple[Axis, Axis]:
        """The objective, then what breaks its ties."""
        return self.optimize, Axis.LOSS if self.optimize is Axis.COST else Axis.COST

    def predict(self, assignment: Assignment) -> dict[Axis, float]:
        return {
            Axis.LOSS: math.fsum([option.loss for option in assignment.values()]),
            Axis.COST: math.fsum([option.cost for option in assignment.values()]),
            Axis.SCORE: math.fsum([option.score for option in assignment.values()]),
            Axis.LATENCY: max(self.finishes(assignment).values(), default=0.0),
        }

    def finishes(self, assignment: Assignment) -> dict[str, float]:
        finish: dict[str, float] = {}
        for task in self.tasks:
            start = max([finish[name] for name in task.follows]) if task.follows else 0.0
            finish[task.name] = start + task.latency_in(assignment)
        return finish

    def tails(self, assignment: Assignment) -> dict[str, float]:
        """How long the steps that follow each step go on after it."""
        tails = {task.name: 0.0 for task in self.tasks}
        for task in reversed(self.tasks):
            for name in task.follows:
                tails[name] = max(tails[name], task.latency_in(assignment) + tails[task.name])
        return tails

    def broken(self, assignment: Assignment) -> list[Axis]:
        """The limits that `assignment` does not meet."""
        return self.exceeded(self.predict(assignment)) if self.limits else []

    def exceeded(self, predicted: Mapping[Axis, float]) -> list[Axis]:
        return [axis for axis, limit in self.limits if predicted[axis] > limit * (1 + TOLERANCE)]

    def best_on(self, *axes: Axis) -> Assignment:
        """Each step's own best option, with no regard for limits."""
        figures = attrgetter(*(_FIELDS[axis] for axis in axes))
        return {task.name: min(task.picks, key=figures) for task in self.tasks if task.picks}

    def gap(self, assignment: Assignment, bound: float) -> float:
        """How far it may be from the best, as a share, given a bound on the objective."""
        value = self.predict(assignment)[self.optimize]
        excess = max(0.0, value - max(bound, 0.0))
        return 1 - quality_of(excess) if self.optimize is Axis.LOSS else excess / (value or 1.0)


@dataclass(frozen=True)
class Solution:
    assignment: Assignment
    bound: float | None = None  # on the objective; None if the assignment is known to be the best
    cut_short: bool = False  # by the clock


def draw_for(run: str, step: str) -> float:
    """From 0 to 1. A run takes a mix's first arm if this is under that arm's share."""
    return int.from_bytes(hashlib.sha256(f"{step}/mix/{run}".encode()).digest()[:4]) / 2**32


def loss_of(quality: float) -> float:
    return -math.log(max(quality, MIN_FACTOR))


def quality_of(loss: float) -> float:
    return math.exp(-loss)
