"""Load and scaling as gauges. One whose value is unknown is left out, so that nothing takes it for zero."""

import asyncio
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shunter.controller.autoscaler import Target
from shunter.controller.backends import Backends, load_known
from shunter.controller.monitoring.monitor import Fleet
from shunter.controller.planning import Planning

BACKEND_LABELS = ["namespace", "backend"]
BACKEND_GAUGES = {
    "load_known": "1 while every replica's metrics are read or there is no replica, as in `LoadKnown`.",
    "demand_slots": "Requests that it would be serving if none waited or were sent elsewhere.",
    "diverted_slots": "The part of demand that routers sent elsewhere or refused.",
    "running_requests": "Requests being served, summed over replicas.",
    "waiting_requests": "Requests in the servers' queues, summed over replicas.",
    "kv_cache_ratio": "The share of the KV cache in use, averaged over replicas.",
    "first_token_seconds": "Mean time to the first token, in the last minute in which requests ended.",
    "service_seconds": "Mean time of a request without queueing, in the last minute in which any ended.",
    "replicas": "The replica count that the workload has been set.",
    "ready_replicas": "Replicas that are ready.",
    "recommended_replicas": "The count that demand calls for, within the bounds and the GPU budget.",
    "gpus": "GPUs that count against the GPU budget, terminating pods' included.",
}


class LoadCollector(Collector):
    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    def collect(self) -> Iterator[Metric]:
        now = asyncio.get_running_loop().time()
        gauges = {
            name: GaugeMetricFamily(f"shunter_backend_{name}", text, labels=BACKEND_LABELS)
            for name, text in BACKEND_GAUGES.items()
        }
        for fleet, site in self._backends.sites.items():
            load = _load(fleet, now)
            if fleet.reading:
                load["load_known"] = load_known(fleet, site, fleet.owner).holds
            for backend in fleet.backends:
                scaling = _scaling(site.target) if site.target and backend is fleet.owner else {}
                for name, value in (load | scaling).items():
                    if value is not None:
                        gauges[name].add_metric([backend.namespace, backend.name], value)
        yield from gauges.values()
        yield from _planned(self._backends.planning)
        if (budget := self._backends.autoscaler.budget) is not None:
            yield GaugeMetricFamily(
                "shunter_gpu_budget", "GPUs that scaled backends may hold together.", budget
            )


def _planned(planning: Planning) -> Iterator[Metric]:
    losses = GaugeMetricFamily(
        "shunter_predicted_quality_loss",
        "How far the latest fleet plan puts a workflow's mean quality below that of its best plan.",
        labels=["namespace", "workflow"],
    )
    sizing = planning.planner.sizing
    for name, loss in sizing.losses.items() if sizing else ():
        if (workflow := planning.workflows.get(name)) and workflow.is_flexible:
            losses.add_metric(name.split("/"), max(0.0, loss))
    yield losses
    yield CounterMetricFamily(
        "shunter_fleet_solves_cut_short",
        "Solves of the fleet plan that failed or ran out of time.",
        planning.planner.cut_short,
    )


def _load(fleet: Fleet, now: float) -> dict[str, float | None]:
    fleet_load = fleet.fleet_load
    values: dict[str, float | None] = {
        "demand_slots": fleet_load.demand(now),
        "diverted_slots": fleet_load.diverted(now),
    }
    if sample := fleet_load.sample:
        values |= {
            "running_requests": sample.running,
            "waiting_requests": sample.waiting,
            "kv_cache_ratio": sample.kv_cache,
            "first_token_seconds": sample.first_token_seconds,
            "service_seconds": sample.service_seconds,
        }
    return values


def _scaling(target: Target) -> dict[str, float | None]:
    claim, grant = target.claim, target.grant
    if claim is None or grant is None:
        return {}
    return {
        "replicas": claim.replicas.desired,
        "ready_replicas": claim.replicas.ready,
        "recommended_replicas": grant.replicas,
        "gpus": None if claim.gpus is None else claim.held,
    }
