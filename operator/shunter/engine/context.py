"""A run's state, joined to what this process needs to go on with it."""

import asyncio
import os
import time
from typing import Any

from shunter.engine.checkpoints import Checkpoints
from shunter.engine.language import RequestLanguage
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.plan_selector import PlanSelector
from shunter.engine.ports import Ports
from shunter.engine.record import RunRecord, StepRecord
from shunter.engine.request_graph import RequestGraph
from shunter.engine.state import RunState
from shunter.models.call import Output


def new_state(
    loaded: LoadedWorkflow,
    request_graph: RequestGraph,
    steps: dict[str, StepRecord],
    language: RequestLanguage,
    run: str | None = None,
) -> RunState:
    record = RunRecord(
        run or os.urandom(16).hex(),
        loaded.bundle.name,
        loaded.release.revision,
        request_graph.plan_set.language,
        steps,
        request_language=language,
    )
    now = time.time()
    deadline = None if loaded.deadline is None else now + loaded.deadline
    return RunState(record, now, deadline, spend_limit=loaded.bundle.workflow.objective.spend_limit)


class RunContext:
    """What the steps of one run share. `began` and `deadline` are on the event loop's clock."""

    def __init__(
        self, loaded: LoadedWorkflow, request_graph: RequestGraph, ports: Ports, state: RunState
    ) -> None:
        self.loaded, self.request_graph, self.ports, self.state = loaded, request_graph, ports, state
        self.clock = asyncio.get_running_loop().time
        self.began = self.clock() - (time.time() - state.started_at)
        self.deadline = None if state.deadline is None else self.began + state.deadline - state.started_at
        self.stopped = False  # the run has ended, so nothing more may be sent
        self.rejections: dict[str, tuple[Any, str]] = {}  # a step's output, and the complaint
        self.added: dict[str, PlanSelector] = {}  # of steps that were added
        self.listeners: dict[str, Output] = {}  # for the tokens of steps that someone reads
        self._selector: PlanSelector | None = None
        self.checkpoints = Checkpoints(self, ports.journal) if ports.journal else None

    @property
    def selector(self) -> PlanSelector:
        """Its first use admits the run, and raises RunError if that is refused for overload."""
        if self._selector is None:
            state, plan_set = self.state, self.request_graph.plan_set
            began = self.began + state.waited
            selector = PlanSelector(self.loaded, plan_set, self.ports.traffic, began, state.plan)
            if state.plan:
                selector.tier, selector.reason = state.record.tier, state.record.tier_reason
            self._selector = selector
        return self._selector

    def selector_of(self, step: str) -> PlanSelector:
        return self.added.get(step) or self.selector

    def elapsed(self) -> float:
        return max(0.0, self.clock() - self.began)

    def may_escalate(self) -> bool:
        limit = self.loaded.bundle.workflow.objective.max_cost
        return (not limit or self.state.spent < limit) and not self.state.has_spent_its_limit

    def stop_if_over(self) -> None:
        """A step that was left to finish a call goes no further."""
        if self.stopped:
            raise asyncio.CancelledError

    def before_sending(self) -> None:
        """The last thing before any call. A router that may have lost a durable run sends nothing for it."""
        self.stop_if_over()
        if self.ports.journal:
            self.ports.journal.check()

    def checkpoint(self) -> RunState:
        """The state, with all that is needed to take it up again."""
        if self._selector:
            self.state.plan = self._selector.progress(self.began)
        return self.state
