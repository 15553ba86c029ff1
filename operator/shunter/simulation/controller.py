"""The controller's rounds, with the real fleet planner, scalers and budget. Solves take no virtual time."""

from collections.abc import Mapping

from shunter.engine.loaded import LoadedWorkflow
from shunter.load.budget import GpuRequest, share, within
from shunter.load.scaling import Recommendation, Scaler
from shunter.planner.fleet import control
from shunter.planner.fleet.choices import choices_of
from shunter.planner.fleet.problem import Limits
from shunter.simulation.fleet import Fleet
from shunter.simulation.setting import Place
from shunter.spec.formats.load import Allotment


class Controller:
    def __init__(
        self, workflows: Mapping[LoadedWorkflow, Place], fleets: Mapping[str, Fleet], limits: Limits
    ) -> None:
        """`fleets` are by backend."""
        self.planner = control.FleetPlanner()
        self._limits = limits
        self._fleets = {fleet.name: fleet for fleet in fleets.values()}
        self._scalers = {name: Scaler() for name in self._fleets}
        self._last: dict[str, Recommendation] = {}
        self._workflows = {
            place.name: control.Workflow(
                choices_of(one.bundle),
                {n: fleets[place.backends[n]].name for n in one.flow_specs if place.backends[n] in fleets},
            )
            for one, place in workflows.items()
        }

    def exchange(
        self, router: str, names: Mapping[str, str], work: Mapping[str, float], now: float
    ) -> dict[str, Allotment]:
        """`names` are those of the router's workflows, by its own name for each."""
        for name, slots in work.items():
            self.planner.report(router, names[name], slots, now)
        return {own: found for own, name in names.items() if (found := self.planner.allotment(name))}

    def round(self, now: float) -> None:
        if self._workflows and self.planner.is_due(now):
            fleets = {
                name: control.Fleet(
                    one.fleet_load,
                    None if one.is_hosted else one.servers.replicas,
                    one.policy,
                    one.gpus,
                    one.namespace,
                    self._last.get(name),
                )
                for name, one in self._fleets.items()
            }
            if question := self.planner.observe(self._workflows, fleets, self._limits, now):
                self.planner.accept(question, control.answer(question), now)
        claims = {}
        for name, fleet in self._fleets.items():
            if policy := fleet.policy:
                replicas, planned = fleet.servers.replicas, self.planner.planned(name, now)
                self._last[name] = self._scalers[name].recommend(
                    policy, fleet.fleet_load, replicas, now, planned
                )
                claims[name] = GpuRequest(self._last[name], replicas, policy.min_replicas, fleet.gpus)
        for namespace, limit in self._limits.gpus_by_namespace.items():
            own = [name for name in claims if self._fleets[name].namespace == namespace]
            claims.update(zip(own, within(limit, [claims[name] for name in own]), strict=True))
        for name, grant in zip(claims, share(self._limits.gpus, list(claims.values())), strict=True):
            self._fleets[name].servers.scale(grant.replicas)
