"""What a simulation is given: arrivals, assumptions, and the policies that it tries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.plan_selector import PlanSelector
from shunter.engine.plan_set import PlanSet
from shunter.load.backend_state import FlowQueue
from shunter.load.fleet_load import FleetLoad
from shunter.load.scaling import Replicas
from shunter.load.traffic import Traffic
from shunter.planner.fleet.problem import Limits
from shunter.planner.problem import Pick
from shunter.spec.kinds.backend import Scaling


class Arrival(NamedTuple):
    at: float  # seconds from the start
    workflow: str


@dataclass(frozen=True)
class Assumptions:
    routers: int = 3
    replica_start_seconds: float = 180.0
    replicas: Mapping[str, int] = field(default_factory=dict)  # at the start; else minReplicas, else one
    scrape_seconds: float = 15.0
    variation: float = 0.5  # of a call's length, which is log-normal: its deviation over its mean
    seed: int = 0
    limits: Limits = field(default_factory=Limits)
    hosted: frozenset[str] = frozenset()  # backends that have no limit and no GPUs, and count by price
    batch_slowdown: float = 0.25  # how much longer a call takes in a full batch than alone
    full_batches: bool = False  # calls are that slow however few they are


@dataclass(frozen=True)
class Place:
    """Where a workflow is, and the names that tell it and its backends from other namespaces'."""

    name: str
    namespace: str
    backends: Mapping[str, str]  # by the workflow's own name for each

    @classmethod
    def alone(cls, loaded: LoadedWorkflow) -> "Place":
        return cls(loaded.bundle.name, "", {name: name for name in loaded.bundle.backends})


class Steering(Protocol):
    """The part of a PlanSelector that a run uses. A call to a backend with no flow goes straight to it."""

    @property
    def flows(self) -> Mapping[str, FlowQueue]: ...

    @property
    def tier(self) -> str: ...

    def choose(self, step: str, now: float) -> Pick: ...

    def settled(self, step: str, now: float) -> None: ...


Sizer = Callable[[FleetLoad, Replicas, float], int]  # asked each second for one fleet's replica count


@dataclass(frozen=True)
class Policies:
    """Shunter's own, unless a benchmark puts a rival's in their place."""

    steering: Callable[[LoadedWorkflow, PlanSet, Traffic, float], Steering] = PlanSelector
    sizing: Callable[[Scaling], Sizer] | None = None
    routers_poll: bool = True
    plans_fleet: bool = True
