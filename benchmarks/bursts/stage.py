"""Puts a scenario's half and a policy into the product's own simulation."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

from benchmarks.bursts.rivals import StaticPlan, pick_on
from benchmarks.bursts.scenarios import (
    ASSUMED,
    MAX_REPLICAS,
    OUTSIDE_CALL_SECONDS,
    OUTSIDE_PATIENCE_SECONDS,
    SERVERS,
    Half,
    Scenario,
)
from shunter.engine.loaded import LoadedWorkflow
from shunter.planner.compile import compile_workflow
from shunter.planner.sources import Sources
from shunter.planner.tiers import TierPolicy
from shunter.simulation.runs import Script, chance_right
from shunter.simulation.servers import Job
from shunter.simulation.setting import Assumptions, Policies
from shunter.simulation.world import World
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import Resource
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow

R = TypeVar("R", bound=Resource)


class Stage:
    def __init__(
        self,
        documents: Sequence[dict[str, Any]],
        policy: TierPolicy | None = None,
        assumed: Assumptions = ASSUMED,
    ) -> None:
        self.assumed = assumed
        self.backends, profiles = _among(documents, ModelBackend), _among(documents, Profile)
        self.workflows = [
            LoadedWorkflow(
                compile_workflow(Sources.gather(workflow, self.backends, profiles), 0, policy).release
            )
            for workflow in _among(documents, AgentWorkflow)
        ]
        self.routes = {script.name: script.plan_set for script in map(Script, self.workflows)}
        self.preferred: StaticPlan = {
            step: pick.backend for plan_set in self.routes.values() for step, pick in plan_set.normal.items()
        }

    def qualities(self, plan: StaticPlan) -> dict[str, float]:
        """By tenant."""
        return {
            tenant: math.prod(chance_right(pick_on(route, step, plan[step])) for step in route.tasks)
            for tenant, route in self.routes.items()
        }

    def busy(self, half: Half, plan: StaticPlan) -> dict[str, float]:
        """The replicas that the plan would fill on average at a lone call's speed, by model that it uses."""
        runs, filled = Counter(arrival.workflow for arrival in half.arrivals), defaultdict[str, float](float)
        for tenant, route in self.routes.items():
            for step in route.tasks:
                seconds = runs[tenant] * pick_on(route, step, plan[step]).latency
                filled[plan[step]] += seconds / SERVERS[plan[step]].slots / half.seconds
        return dict(filled)

    def plans(self) -> list[StaticPlan]:
        steps = list(self.preferred)
        return [dict(zip(steps, backends, strict=True)) for backends in product(SERVERS, repeat=len(steps))]

    def world(
        self,
        scenario: Scenario,
        half: Half,
        policies: Policies | None = None,
        *,
        plan: StaticPlan | None = None,
        scaling: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> World:
        """`scaling` changes fields, by model.

        An elastic fleet starts sized for the mean load of `plan`, and has only that plan's models. With no
        plan it has them all, and is sized for the preferred one.
        """
        replicas, scaling = dict.fromkeys((plan.values() if plan else SERVERS), 1), scaling or {}
        if scenario.elastic:
            for name, busy in self.busy(half, plan or self.preferred).items():
                needed = min(MAX_REPLICAS, math.ceil(busy * (1 + self.assumed.batch_slowdown)))
                replicas[name] = max(needed, scaling.get(name, {}).get("min_replicas", 1))
        backends = [
            _scaled(backend, scaling.get(backend.name, {}) if scenario.elastic else None)
            for backend in self.backends
            if backend.name in replicas
        ]
        assumed = replace(self.assumed, replicas=replicas)
        world = World(self.workflows, backends, half.arrivals, assumed, policies)
        for at, backend in half.outsiders:
            servers, job = world.fleets[backend].servers, Job(OUTSIDE_CALL_SECONDS)
            world.clock.after(at, partial(servers.submit, job))
            world.clock.after(at + OUTSIDE_PATIENCE_SECONDS, partial(servers.cancel, job))
        return world


def _scaled(backend: ModelBackend, changes: Mapping[str, Any] | None) -> ModelBackend:
    """None turns its scaling off."""
    scaling = backend.spec.scaling and changes is not None and backend.spec.scaling.model_copy(update=changes)
    return backend.model_copy(update={"spec": backend.spec.model_copy(update={"scaling": scaling or None})})


def _among(documents: Iterable[dict[str, Any]], kind: type[R]) -> list[R]:
    return [parse_resource(kind, document) for document in documents if document["kind"] == kind.kind]
