"""Counts one run's work, by which the controller scales backends and prices them. It chooses no plan."""

from collections.abc import Collection, Mapping

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.plan_set import PlanSet
from shunter.load.backend_state import FlowQueue
from shunter.load.traffic import Traffic
from shunter.planner.problem import Pick


class WorkCounter:
    def __init__(
        self,
        loaded: LoadedWorkflow,
        plan_set: PlanSet,
        traffic: Traffic,
        flows: Mapping[str, FlowQueue],
        closed: Collection[str],
    ) -> None:
        """`closed` are the backends that have no replica, or are about to lose their last."""
        self.is_flexible = loaded.bundle.workflow.objective.max_quality_loss is not None
        self._plan_set, self._flows = plan_set, flows
        self._arriving = traffic.arriving[loaded.bundle.name]
        self._arriving.memory = loaded.arrival_window
        self._required = self._not_to_be_spared(loaded, closed) if self.is_flexible else ()

    def count(self, step: str, actual: Pick | None, now: float, times: float, chance: float = 1.0) -> None:
        """Counts the work that arrived, where it went, and what a backend was spared and is to be scaled for.

        A loop's first item counts for all `times` of them, and each item counts what it spares.
        """
        preferred = self._plan_set.normal[step]
        for use in preferred.uses:
            self._arriving.add(times * use.seconds, now)
        for use in actual.uses if actual else ():
            self._flows[use.backend].state.expected.add(times * use.seconds, now)
        for use in (actual or preferred).uses if self._required else ():
            if use.backend in self._required:
                self._flows[use.backend].state.require(chance * use.seconds, now)
        for use in preferred.uses if preferred is not actual and not self.is_flexible else ():
            spared = use.seconds - (actual.seconds_on(use.backend) if actual else 0.0)
            if spared > 0:
                self._flows[use.backend].state.diverted.add(chance * spared, now)

    def cannot_use(self, step: str, unable: Collection[str], now: float) -> None:
        """The request is beyond those backends, so the step's cheapest other one must not be left asleep."""
        if self.is_flexible:
            picks = self._plan_set.tasks[step].avoiding(unable)
            pick = min(picks, key=lambda one: (self._lacks_replica(one, now), one.cost), default=None)
            for use in pick.uses if pick else ():
                self._flows[use.backend].state.require(use.seconds, now)

    def _lacks_replica(self, pick: Pick, now: float) -> bool:
        return any(self._flows[name].state.has_no_replica(now) for name in pick.backends)

    def _not_to_be_spared(self, loaded: LoadedWorkflow, closed: Collection[str]) -> Collection[str]:
        """Backends that this run's language or added steps need, which the fleet's planner cannot know."""
        own, known = self._plan_set, loaded.plan_set(loaded.bundle.goals[0].outputs, None)
        return [
            name
            for name in (self._flows if own is not known else ())
            if any(known.can_spare(gone) and not own.can_spare(gone) for gone in ([name], [name, *closed]))
        ]
