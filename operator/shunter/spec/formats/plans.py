"""The planning part of a bundle: what each step may do, and what it is to do under each load."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property

from pydantic import Field

from shunter.spec.formats.base import Record
from shunter.spec.kinds.profile import Arm

NORMAL = "normal"


class Level(IntEnum):
    """The pressure on one backend, as one workflow feels it."""

    NORMAL = 0
    BUSY = 1
    HEAVY = 2
    SEVERE = 3
    OVERLOADED = 4
    DOWN = 5


QUEUEING = (Level.BUSY, Level.HEAVY, Level.SEVERE, Level.OVERLOADED)

Tier = Mapping[str, Level]  # a backend that is left out is under no pressure


def tier_name(tier: Tier) -> str:
    named = [f"{backend}={level.name.lower()}" for backend, level in sorted(tier.items()) if level]
    return ",".join(named) or NORMAL


class Pace(Record):
    """How one workflow reads the load on one backend."""

    service_seconds: float = Field(gt=0)  # of a call, until a router has seen better
    first_token_seconds: float = Field(ge=0)
    waits: list[float] = Field(min_length=len(QUEUEING), max_length=len(QUEUEING))  # where each level begins


class Use(Record):
    """What one option asks of one backend, on average."""

    backend: str
    seconds: float  # summed over its calls
    rounds: float = 1  # calls that follow one another, each of which may have to queue


class Option(Record):
    """One way to run a step, with its figures for each time that the step runs."""

    backend: str
    verifier: str = "none"
    partners: list[str] = Field(
        []
    )  # the backend that the verifier consults, and the one that it escalates to
    arms: list[Arm] = Field([])  # of a cascade or a mix, whose `verifier` has a number, as in `mix-2`
    measurement: str | None = None  # under a promise: a hash of the Profile row that shows it to be kept
    accuracy: float | None = None  # None: unprofiled
    after_failure: dict[str, float] = Field({})  # its accuracy, by the backend whose answer was rejected
    cost: float
    seconds: float
    uses: list[Use]
    cost_is_assumed: bool = False
    seconds_are_assumed: bool = False
    standby: bool = False  # there is no evidence for it, so it is only for when all else is down

    @cached_property
    def key(self) -> str:
        return self.backend if self.verifier == "none" else f"{self.backend}+{self.verifier}"


class Plan(Record):
    """An option's key for each model step that a goal may demand, and what is predicted with no queueing."""

    steps: dict[str, str]
    quality: float | None = None
    latency_seconds: float
    cost: float
    gap: float = 0.0  # the most by which it may fall short of the best plan, as a share of the objective
    cut_short: bool = False  # by the solver's time limit, so that solving again may give another plan

    def choice(self, step: str) -> dict[str, str]:
        backend, _, verifier = self.steps[step].partition("+")
        return {"backend": backend, "verifier": verifier or "none"}


class Goal(Record):
    """A set of outputs in one language."""

    outputs: list[str]
    language: str | None = None
    alternatives: dict[str, str] = Field({}, alias="ways")  # the step that each `oneOf` takes
    plans: list[int | None]  # for each of the bundle's tiers, the index of its plan; None means refuse
