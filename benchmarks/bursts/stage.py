"""Puts a scenario's half and a policy into the product's own simulation."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from benchmarks.bursts.rivals import StaticPlan
from benchmarks.bursts.scenarios import (
    ASSUMED,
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
from shunter.simulation.runs import Script
from shunter.simulation.servers import Job
from shunter.simulation.setting import Policies
from shunter.simulation.world import World
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import Resource
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow

R = TypeVar("R", bound=Resource)


class Stage:
    def __init__(self, documents: Sequence[dict[str, Any]], policy: TierPolicy | None = None) -> None:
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

    def world(
        self,
        scenario: Scenario,
        half: Half,
        policies: Policies | None = None,
        *,
        deployed: Collection[str] = tuple(SERVERS),
        least: int = 1,
        seed: int = 0,
        scaling: Mapping[str, Any] | None = None,
    ) -> World:
        """Models that are not `deployed` take no GPU. The largest that is starts sized for the mean load."""
        replicas = dict.fromkeys(deployed, least if scenario.elastic else 1)
        if scenario.elastic:
            replicas[next(name for name in SERVERS if name in deployed)] = max(
                least, math.ceil(scenario.load)
            )
        backends = [
            _scaled(backend, (scaling or {}) if scenario.elastic else None)
            for backend in self.backends
            if backend.name in deployed
        ]
        assumed = replace(ASSUMED, replicas=replicas, seed=seed)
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
