"""Records calls that name no workflow. Each is a step of its run, and so is each tool's result."""

import time

from shunter.engine.record import RunRecord, Status, StepRecord
from shunter.engine.snapshot import RunSnapshot
from shunter.engine.state import RunState
from shunter.models.call import CallRecord
from shunter.models.caller import Observer
from shunter.models.protocols.conversation import Json, maps_in, text_of
from shunter.router.app_call import AppCall
from shunter.router.recording.archive import Archive
from shunter.router.recording.content import exchange_of
from shunter.router.sessions import Sessions
from shunter.runtime.text import well_formed
from shunter.spec.formats.trajectory import NO_REVISION, UNTAGGED
from shunter.spec.kinds.workflow import Capture

MAX_STEPS = 256  # of one run; later calls count towards the last


class UntaggedCall(Observer):
    """Observes one call that passes through, and hands its record on to `counted_by`."""

    __slots__ = (
        "_archive",
        "_call",
        "_capture",
        "_counted_by",
        "_session",
        "_sessions",
        "_snapshot",
        "_step",
    )

    def __init__(
        self, call: AppCall, sessions: Sessions, archive: Archive, capture: Capture, counted_by: Observer
    ) -> None:
        self._call, self._sessions, self._archive = call, sessions, archive
        self._capture, self._counted_by = capture, counted_by

    def call_begins(self, call: CallRecord) -> None:
        run, now = self._call.run, time.time()
        self._session = self._sessions.get(UNTAGGED, run) or self._sessions.add(
            RunState(RunRecord(run, UNTAGGED, NO_REVISION, None, {}), now, mode="bypass"),
            kept=self._call.goes_on,
        )
        state = self._session.enter()
        self._snapshot = RunSnapshot(state, None, self._capture)
        steps, began = state.record.steps, max(0.0, now - state.started_at)
        if len(steps) < MAX_STEPS:
            self._add_results(state, began)
        name = f"call_{min(len(steps) + 1, MAX_STEPS)}"
        steps.setdefault(name, StepRecord(name))  # its place, since calls may overlap
        self._step = StepRecord(
            name, backend=call.backend, verifier="none", attempts=1, iterations=1, began=began
        )

    def call_ended(self, call: CallRecord) -> None:
        self._counted_by.call_ended(call)
        step, reply, snapshot = self._step, call.reply, self._snapshot
        step.status, step.error_code = Status(call.status), call.error.code if call.error else None
        step.truncated, step.tool_calls = reply.truncated, len(reply.tool_uses)
        step.seconds = max(0.0, time.time() - snapshot.state.started_at - (step.began or 0))
        step.charge(call.backend, reply.input_tokens, reply.output_tokens, call.cost)
        self._session.leave(step)
        if self._capture.content:
            snapshot.contents[step.name] = exchange_of(call.request, self._call.messages, reply)
        self._archive.add(snapshot)

    def _add_results(self, state: RunState, began: float) -> None:
        """The tools ran between the run's last call and this one."""
        steps, since = state.record.steps, min(state.record.seconds, began)
        asked = {
            str(one.get("id")): function
            for message in self._call.messages
            for one in maps_in(message.get("tool_calls"))
            for function in maps_in([one.get("function")])
        }
        for result in self._call.results[: MAX_STEPS - 1 - len(steps)]:
            function: Json = asked.get(str(result.get("tool_call_id")), {})
            tool = well_formed(str(function.get("name") or "tool")[:64]).replace("\0", "")
            name = f"{tool}_{len(steps) + 1}"
            steps[name] = StepRecord(name, Status.SUCCEEDED, began=since, seconds=began - since, tool=tool)
            if self._capture.content:
                sent = {"tool": tool, "arguments": function.get("arguments")}
                self._snapshot.contents[name] = {"call": sent, "output": text_of(result.get("content"))}
