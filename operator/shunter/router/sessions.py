"""Runs whose steps the application calls itself.

Calls that share a run id share a RunState. While none of them is under way it is kept as bytes, which take
far less memory.
"""

import hashlib
import os
from collections import OrderedDict
from dataclasses import dataclass, replace
from itertools import count

from shunter.engine.context import RunContext, new_state
from shunter.engine.language import RequestLanguage
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.record import Status, StepRecord
from shunter.engine.request_graph import RequestGraph
from shunter.engine.state import RunState

MAX_SESSIONS = 5000
IDLE_SECONDS = 900.0
MAX_UNKNOWN_STEPS = 64

Key = tuple[str, str]  # a workflow, and what a run is known by


@dataclass(slots=True)
class Session:
    """It keeps the bundle, and so the rollout, that it began with. Only Bypass overrules that."""

    loaded: LoadedWorkflow
    request_graph: RequestGraph
    run: RunContext | bytes
    used_at: float
    calls: int = 0  # under way
    kept: bool = False  # a later call may join it

    def enter(self, ports: Ports) -> RunContext:
        """Each is followed by a `leave`."""
        if isinstance(self.run, bytes):
            self.run = RunContext(self.loaded, self.request_graph, ports, RunState.loads(self.run))
        self.calls += 1
        return self.run

    def leave(self, call: StepRecord) -> None:
        """Counts a call that has ended towards its step."""
        context = self.run
        assert isinstance(context, RunContext)
        record, steps = context.state.record, context.state.record.steps
        if call.name in steps or len(steps) < len(self.loaded.graph.nodes) + MAX_UNKNOWN_STEPS:
            steps[call.name] = _joined(steps.get(call.name), call)
        failed = any(step.status is Status.FAILED for step in steps.values())
        record.status, record.seconds = Status.FAILED if failed else Status.SUCCEEDED, context.elapsed()
        context.state.sequence += 1
        self.calls -= 1
        if self.kept and not self.calls:
            self.run = bytes(memoryview(context.checkpoint().dumps()))  # orjson's own keeps 4 KiB spare


class Sessions:
    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._parts = map(f"{os.urandom(6).hex()}{{:x}}".format, count())
        self._open: OrderedDict[Key, Session] = OrderedDict()

    def get(self, key: Key, now: float) -> Session | None:
        session = self._open.get(key)
        if session is None or now - session.used_at > IDLE_SECONDS:
            return None
        session.used_at = now
        self._open.move_to_end(key)
        return session

    def begin(
        self, loaded: LoadedWorkflow, run: str | None, key: Key | None, language: RequestLanguage, now: float
    ) -> Session:
        """With no `key`, nothing will join it."""
        request_graph = loaded.request_graphs.get(list(loaded.graph.outputs), language.tag)
        steps = {name: StepRecord(name) for name in request_graph.plan_set.tasks}
        state = new_state(loaded, request_graph, steps, language, run)
        state.mode, state.part = _mode(loaded, state.record.id), next(self._parts)
        session = Session(loaded, request_graph, RunContext(loaded, request_graph, self._ports, state), now)
        if key:
            session.kept = True
            self._open.pop(key, None)
            self._open[key] = session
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
        began=min(earlier.began, call.began or 0),
    )
    for backend, spent in call.spending.items():
        joined.charge(backend, spent.input_tokens, spent.output_tokens, spent.cost, spent.calls)
    return joined


def _mode(loaded: LoadedWorkflow, run: str) -> str:
    """By a hash of the run's id, so that all routers agree and raising the share moves no run out."""
    rollout = loaded.bundle.workflow.rollout
    if rollout.mode != "Planned":
        return rollout.mode.lower()
    if rollout.percent == 100:
        return "planned"
    draw = int.from_bytes(hashlib.sha256(f"{loaded.bundle.name}/{run}".encode()).digest()[:4]) / 2**32
    return "planned" if draw * 100 < rollout.percent else "shadow"
