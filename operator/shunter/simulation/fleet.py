"""One fleet as the controller has it: servers, their lagging metrics, a FleetLoad and a replica count."""

from dataclasses import dataclass, replace

from shunter.load.fleet_load import FleetLoad
from shunter.load.sample import Sample
from shunter.load.scaling import DEFAULT_CONCURRENCY, Policy
from shunter.simulation.clock import Clock
from shunter.simulation.servers import Servers
from shunter.simulation.setting import Assumptions, Policies
from shunter.spec.kinds.backend import ModelBackend

HOSTED_SLOTS = 10**7


@dataclass(frozen=True, slots=True)
class Moment:
    """A fleet's true state in one second."""

    running: int
    waiting: int
    slots: int
    ready: int
    replicas: int  # those that hold GPUs: loading, ready or draining


class Fleet:
    def __init__(self, owner: ModelBackend, clock: Clock, assumed: Assumptions, policies: Policies) -> None:
        spec, scaling = owner.spec, owner.spec.scaling
        self.name, self.namespace = owner.name, owner.namespace
        self.gpus = 1 if scaling is None or scaling.gpus_per_replica is None else scaling.gpus_per_replica
        self.is_hosted = owner.name in assumed.hosted
        self.gpus *= not self.is_hosted
        self.servers = Servers(
            clock,
            HOSTED_SLOTS if self.is_hosted else spec.concurrency_per_replica or DEFAULT_CONCURRENCY,
            assumed.replicas.get(owner.name, scaling.min_replicas if scaling else 1),
            assumed.replica_start_seconds,
            assumed.batch_slowdown,
            is_full=assumed.full_batches and not self.is_hosted,
        )
        self.fleet_load = FleetLoad(spec.concurrency_per_replica)
        self.moments: list[Moment] = []
        self._clock = clock
        self._sizer = policies.sizing(scaling) if scaling and policies.sizing else None
        self.policy = Policy.of(scaling) if scaling and not policies.sizing else None  # if Shunter scales it
        self._has_metrics = spec.metrics.source != "None" and not self.is_hosted
        self._is_read = policies.routers_poll or scaling is not None
        self._scraped: Sample | None = None

    def scrape(self) -> None:
        self._scraped = self.servers.scrape() if self._has_metrics else None

    def tick(self) -> None:
        """The controller's round. It reads Prometheus each second, and gets what was last scraped."""
        servers, fleet_load, now = self.servers, self.fleet_load, self._clock.now
        if self._is_read:
            fleet_load.ready_replicas = servers.ready
            sample = self._scraped
            fleet_load.sample = sample and replace(
                sample, at=now, partial=(sample.replicas or 0) < servers.ready
            )
        if self._sizer:
            servers.scale(self._sizer(fleet_load, servers.replicas, now))
        replicas, slots = servers.replicas, servers.ready * servers.concurrency
        slots *= not self.is_hosted
        self.moments.append(
            Moment(
                servers.running, servers.waiting, slots, servers.ready, replicas.desired + replicas.leaving
            )
        )
