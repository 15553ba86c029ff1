"""Repairs a run after a tool has rejected its arguments: takes back what led there, and plans it again."""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from shunter.engine.context import RunContext
from shunter.engine.growth import Grower
from shunter.engine.plan_selector import PlanSelector
from shunter.engine.progress import Progress
from shunter.engine.recovery import complaint_about, plan_repair, tainted, writers
from shunter.planner.problem import Assignment
from shunter.spec.errors import RunError
from shunter.spec.graph.bodies import planned_name


class Repairer:
    def __init__(self, context: RunContext, progress: Progress, grower: Grower) -> None:
        self._context, self._progress, self._grower = context, progress, grower
        self._record = context.state.record
        self._rejected: dict[str, list[str]] = {}  # by step, the options whose answers a tool turned down
        self._imposed: dict[str, str] = {}  # the option that a repair has given each step
        if context.checkpoints and (saved := context.checkpoints.repairs()):
            self._resume(saved)

    def writers_of(self, step: str) -> list[str]:
        progress = self._progress
        return writers(progress.demand.nodes, progress.originals, step, progress.scope)

    def repair(self, name: str, error: RunError, redo: list[str], running: Collection[str]) -> set[str]:
        """Arranges to run again the writers in `redo`, and all that used what they wrote, and returns those.

        None are returned if the step that was rejected cannot be repaired.
        """
        context, progress, records = self._context, self._progress, self._record.steps
        tries = sum(repair["rejectedBy"] == name for repair in self._record.repairs)
        # A step that grows again may give the one that is rejected another name each time.
        tries = max([tries, *(len(self._rejected.get(step, ())) for step in redo if step in self._grower)])
        left = progress.demand.nodes[name].step.retry.repairs - tries
        stale, undone = tainted(progress.demand.nodes, progress.originals, redo)
        stale &= records.keys()
        if not redo or left < 1 or any(records[step].acted for step in stale):
            return set()
        failures = {step: [*self._rejected.get(step, ()), self._option_of(step)] for step in redo}
        done = {*map(planned_name, {*progress.scope.steps, *running})} - {*map(planned_name, stale)}
        if (plans := self._plans(failures, done, left)) is None:
            return set()

        for selector, picks in plans.items():
            selector.impose(picks)
            self._imposed |= {step: pick.key for step, pick in picks.items()}
        self._rejected |= failures
        complaint = complaint_about(str(error))
        context.rejections |= {step: (self._said_by(step), complaint) for step in redo}
        redone = {step: self._imposed[planned_name(step)] for step in redo}
        self._record.repairs.append({"rejectedBy": name, "redone": redone})
        for added in [step for owner in sorted(undone) for step in self._grower.take_back(owner)]:
            for known in (self._rejected, self._imposed, context.rejections):
                known.pop(added, None)
        progress.forget(stale, undone)
        if context.checkpoints:
            saved = {
                "made": list(self._record.repairs),
                "rejected": dict(self._rejected),
                "rejections": dict(context.rejections),
                "picks": dict(self._imposed),
            }
            context.checkpoints.note_repair({step: records[step] for step in stale}, saved)
        return stale

    def reimpose(self, steps: Iterable[str]) -> None:
        """A run that is resumed adds its steps again, and they keep the options that repairs gave them."""
        for step in self._imposed.keys() & steps:
            selector = self._context.selector_of(step)
            if self._imposed[step] in selector.plan_set.picks.get(step, ()):
                selector.fix(step, self._imposed[step])

    def _resume(self, saved: Mapping[str, Any]) -> None:
        self._record.repairs, self._rejected = list(saved["made"]), dict(saved["rejected"])
        self._context.rejections |= {step: (said, why) for step, (said, why) in saved["rejections"].items()}
        self._imposed = dict(saved["picks"])
        self.reimpose(self._context.selector.plan_set.picks)

    def _said_by(self, step: str) -> Any:
        return self._grower.said[step] if step in self._grower else self._progress.scope.steps[step]["output"]

    def _option_of(self, step: str) -> str:
        selector, planned = self._context.selector_of(step), planned_name(step)
        # A replay recalls without choosing.
        return (selector.chosen.get(planned) or selector.plan_set.normal[planned]).key

    def _plans(
        self, failures: Mapping[str, list[str]], done: Collection[str], tries: int
    ) -> dict[PlanSelector, Assignment] | None:
        """Steps that were added have a plan of their own, within what was left when they were."""
        context, progress, records = self._context, self._progress, self._record.steps
        grouped = defaultdict[PlanSelector, dict[str, list[str]]](dict)
        for step, failed in failures.items():
            grouped[context.selector_of(step)][planned_name(step)] = failed
        nodes, plans = ChainMap(progress.originals, dict(progress.demand.nodes)), {}
        for selector, own in grouped.items():
            is_main = selector is context.selector
            spent = context.state.spent if is_main else sum(records[s].cost for s in selector.plan_set.tasks)
            if (
                picks := plan_repair(selector, nodes, own, done, spent, context.clock(), tries=tries)
            ) is None:
                return None
            plans[selector] = picks
        return plans
