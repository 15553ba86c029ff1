"""The policies that Shunter is compared with. Their runs are cancelled at the deadline, as Shunter's are."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.bursts.scenarios import SERVERS
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.plan_set import PlanSet
from shunter.load.backend_state import FlowQueue
from shunter.load.fleet_load import FleetLoad
from shunter.load.scaling import TOLERANCE, Replicas
from shunter.load.traffic import Traffic
from shunter.planner.problem import Pick
from shunter.simulation.setting import Policies, Sizer
from shunter.spec.formats.plans import NORMAL
from shunter.spec.kinds.backend import Scaling

StaticPlan = Mapping[str, str]  # a backend for every step of every tenant


@dataclass
class _Steering:
    """A step takes the first backend whose expected wait is within its limit, else its own in `plan`."""

    plan_set: PlanSet
    plan: StaticPlan | None
    limits: Mapping[str, float]
    flows: Mapping[str, FlowQueue]
    tier: str = NORMAL

    def choose(self, step: str, now: float) -> Pick:
        backend = self.plan[step] if self.plan else list(SERVERS)[-1]
        for name, limit in self.limits.items():
            if self.flows[name].state.wait(self.flows[name], now) <= limit:
                backend = name
                break
        return pick_on(self.plan_set, step, backend)

    def settled(self, step: str, now: float) -> None:
        """No rival looks at a run's progress."""


def pick_on(plan_set: PlanSet, step: str, backend: str) -> Pick:
    return next(pick for pick in plan_set.tasks[step].picks if pick.key == backend)


def static(plan: StaticPlan, autoscaler: "QueueAutoscaler | None" = None) -> Policies:
    def steering(loaded: LoadedWorkflow, plan_set: PlanSet, traffic: Traffic, now: float) -> _Steering:
        return _Steering(plan_set, plan, {}, {})

    return Policies(steering, autoscaler.sizer if autoscaler else None, routers_poll=False, plans_fleet=False)


def fallback(limits: Mapping[str, float]) -> Policies:
    """Falls down the ladder while the queue is long. It has Shunter's estimate of the wait, and flows."""

    def steering(loaded: LoadedWorkflow, plan_set: PlanSet, traffic: Traffic, now: float) -> _Steering:
        return _Steering(
            plan_set, None, limits, {n: traffic.flow(spec) for n, spec in loaded.flow_specs.items()}
        )

    return Policies(steering, plans_fleet=False)


@dataclass(frozen=True)
class QueueAutoscaler:
    """A HorizontalPodAutoscaler on the scraped queue, with a target average value."""

    target: float  # requests for each replica of 16 slots, and in proportion for others
    counts_running: bool  # as well as those that wait
    down_window: float

    def sizer(self, scaling: Scaling) -> Sizer:
        wishes: deque[tuple[float, int]] = deque()  # in falling order of replicas
        target = self.target * SERVERS[scaling.target_ref.name].slots / 16

        def size(fleet_load: FleetLoad, replicas: Replicas, now: float) -> int:
            sample, wish = fleet_load.sample, replicas.desired
            if sample and now > 0:
                need = (sample.waiting + sample.running * self.counts_running) / target
                wish = wish if abs(need / wish - 1) <= TOLERANCE else math.ceil(need)
            while wishes and wishes[-1][1] <= wish:
                wishes.pop()
            wishes.append((now, wish))
            while wishes[0][0] < now - self.down_window:
                wishes.popleft()
            return min(max(wishes[0][1], scaling.min_replicas), scaling.max_replicas)

        return size

    def __str__(self) -> str:
        counted = "outstanding" if self.counts_running else "waiting"
        return f"{self.target:g} {counted}, {self.down_window:g} s window"
