"""Runs whose steps the application calls itself. Calls that share a run id share all that is here."""

import asyncio
import hashlib
import os
import time
from collections import OrderedDict
from dataclasses import dataclass, field, replace

from shunter.engine.language import RequestLanguage
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.plan_selector import PlanSelector
from shunter.engine.ports import Ports
from shunter.engine.record import RunRecord, Status, StepRecord
from shunter.engine.request_graph import RequestGraph
from shunter.engine.snapshot import RunSnapshot
from shunter.engine.steps import RunContext
from shunter.planner.problem import Pick
from shunter.spec.formats.plans import tier_name

MAX_SESSIONS = 5000
IDLE_SECONDS = 900.0
MAX_UNKNOWN_STEPS = 64


@dataclass(slots=True)
class Session:
    """It keeps the bundle, and so the rollout, that it began with. Only Bypass overrules that."""

    loaded: LoadedWorkflow
    request_graph: RequestGraph
    ports: Ports
    record: RunRecord
    mode: str  # planned, shadow or bypass
    began: float
    used_at: float
    picks: dict[str, Pick] = field(default_factory=dict)  # a step that is called again keeps its model
    _steps: RunContext | None = None
    _snapshot: RunSnapshot | None = None

    @property
    def steps(self) -> RunContext:
        """Raises RunError if the run is refused for overload."""
        if self._steps is None:
            selector = PlanSelector(self.loaded, self.request_graph.plan_set, self.ports.traffic, self.began)
            self._steps = RunContext(
                self.loaded, self.ports, selector, language=self.record.request_language.tag
            )
        return self._steps

    @property
    def snapshot(self) -> RunSnapshot:
        if self._snapshot is None:
            started_at = time.time() - (asyncio.get_running_loop().time() - self.began)
            self._snapshot = RunSnapshot(
                self.record, self.loaded, self.began, started_at, {}, part=os.urandom(8).hex()
            )
        return self._snapshot

    def add(self, call: StepRecord, now: float) -> None:
        """Counts a call that has ended towards its step."""
        steps = self.record.steps
        if call.name in steps or len(steps) < len(self.loaded.graph.nodes) + MAX_UNKNOWN_STEPS:
            steps[call.name] = _joined(steps.get(call.name), call)
        failed = any(step.status is Status.FAILED for step in steps.values())
        self.record.status = Status.FAILED if failed else Status.SUCCEEDED
        self.record.seconds = now - self.began

    def would_pick(self, step: str, now: float) -> tuple[Pick, str]:
        """The plan's choice and its tier, with no effect on load or demand."""
        plan_set, traffic = self.request_graph.plan_set, self.ports.traffic
        flows = {name: traffic.flow(self.loaded.flow_specs[name]) for name in plan_set.backends}
        tier = {
            name: level for name, flow in flows.items() if (level := flow.state.pressure(flow, now).level)
        }
        return next(plan_set.plans_for(tier))[1][step], tier_name(tier)


class Sessions:
    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._open: OrderedDict[tuple[str, str], Session] = OrderedDict()

    def get(self, workflow: str, key: str, now: float) -> Session | None:
        session = self._open.get((workflow, key))
        if session is None or now - session.used_at > IDLE_SECONDS:
            return None
        session.used_at = now
        self._open.move_to_end((workflow, key))
        return session

    def begin(
        self, loaded: LoadedWorkflow, run: str | None, key: str | None, language: RequestLanguage, now: float
    ) -> Session:
        """With no `key`, nothing will join it."""
        request_graph = loaded.request_graphs.get(list(loaded.graph.outputs), language.tag)
        records = {name: StepRecord(name) for name in request_graph.plan_set.tasks}
        record = RunRecord(
            run or os.urandom(16).hex(),
            loaded.bundle.name,
            loaded.release.revision,
            request_graph.plan_set.language,
            records,
            status=Status.SUCCEEDED,
            request_language=language,
        )
        session = Session(loaded, request_graph, self._ports, record, _mode(loaded, record.id), now, now)
        if key:
            self._open.pop((record.workflow, key), None)
            self._open[record.workflow, key] = session
            while (
                len(self._open) > MAX_SESSIONS or now - next(iter(self._open.values())).used_at > IDLE_SECONDS
            ):
                self._open.popitem(last=False)
        return session


def _joined(earlier: StepRecord | None, call: StepRecord) -> StepRecord:
    """The sums of both, and the later call's outcome. Neither is changed."""
    if earlier is None or earlier.began is None:
        return call
    # A call that was refused before it was sent has no backend to show.
    shown = call if call.backend else replace(earlier, status=call.status, error_code=call.error_code)
    joined = replace(
        shown,
        spending=earlier.spent_by_backend(),
        attempts=earlier.attempts + call.attempts,
        iterations=earlier.iterations + call.iterations,
        seconds=earlier.seconds + call.seconds,
        began=min(earlier.began, call.began or earlier.began),
    )
    for backend, spent in call.spending.items():
        joined.charge(backend, spent.input_tokens, spent.output_tokens, spent.cost, spent.calls)
    return joined


def _mode(loaded: LoadedWorkflow, run: str) -> str:
    """By a hash of the run's id, so that all routers agree and raising the share moves no run out."""
    rollout = loaded.bundle.workflow.rollout
    if rollout.mode != "Planned":
        return rollout.mode.lower()
    draw = int.from_bytes(hashlib.sha256(f"{loaded.bundle.name}/{run}".encode()).digest()[:4]) / 2**32
    return "planned" if draw * 100 < rollout.percent else "shadow"
