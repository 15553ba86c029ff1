"""Runs whose steps the application calls itself.

Calls that share a run id share a RunState. While none of them is under way it is kept as bytes, which take
far less memory.
"""

import hashlib
import os
import time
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


@dataclass(slots=True)
class Session:
    """It keeps the bundle, and so the rollout, that it began with. Only Bypass overrules that."""

    state: RunState | bytes
    used_at: float
    kept: bool  # a later call may join it
    loaded: LoadedWorkflow | None = None  # None for calls that name no workflow
    request_graph: RequestGraph | None = None
    calls: int = 0  # under way
    spent_elsewhere: float = 0.0  # the part of its spend that other replicas have told of
    _context: RunContext | None = None

    def enter(self) -> RunState:
        """Each is followed by a `leave`."""
        if isinstance(self.state, bytes):
            self.state = RunState.loads(self.state)
        self.calls += 1
        return self.state

    def context(self, ports: Ports) -> RunContext:
        if self._context is None:
            assert self.loaded and self.request_graph and isinstance(self.state, RunState)  # noqa: PT018
            self._context = RunContext(self.loaded, self.request_graph, ports, self.state)
        return self._context

    def leave(self, call: StepRecord) -> None:
        """Counts a call that has ended towards its step."""
        state = self.state
        assert isinstance(state, RunState)
        record, steps, declared = (
            state.record,
            state.record.steps,
            self.loaded.graph.nodes if self.loaded else {},
        )
        if (
            call.name in steps
            or call.name in declared
            or len(steps.keys() - declared.keys()) < MAX_UNKNOWN_STEPS
        ):
            steps[call.name] = _joined(steps.get(call.name), call)
        failed = any(step.status is Status.FAILED for step in steps.values())
        record.status = Status.FAILED if failed else Status.SUCCEEDED
        record.seconds = max(record.seconds, (call.began or 0) + call.seconds)
        state.sequence += 1
        self.calls -= 1
        if self.kept and not self.calls:
            stored = (self._context.checkpoint() if self._context else state).dumps()
            self.state, self._context = bytes(memoryview(stored)), None  # orjson's own keeps 4 KiB spare


class Sessions:
    def __init__(self) -> None:
        self._parts = map(f"{os.urandom(6).hex()}{{:x}}".format, count())
        self._open: OrderedDict[tuple[str, str], Session] = OrderedDict()

    def get(self, workflow: str, run: str) -> Session | None:
        session, now = self._open.get((workflow, run)), time.monotonic()
        if session is None or now - session.used_at > IDLE_SECONDS:
            return None
        session.used_at = now
        self._open.move_to_end((workflow, run))
        return session

    def begin(self, loaded: LoadedWorkflow, run: str, language: RequestLanguage, *, kept: bool) -> Session:
        request_graph = loaded.request_graphs.get(list(loaded.graph.outputs), language.tag)
        state = new_state(loaded, request_graph, {}, language, run)
        state.mode = _mode(loaded, run)
        session = self.add(state, kept=kept)
        session.loaded, session.request_graph = loaded, request_graph
        return session

    def add(self, state: RunState, *, kept: bool) -> Session:
        state.part, now, key = next(self._parts), time.monotonic(), (state.record.workflow, state.record.id)
        session = Session(state, now, kept)
        if kept:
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
