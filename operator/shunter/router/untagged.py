"""Records calls that name no workflow. Each is a step of its run, and so is each tool's result."""

import time
from collections import OrderedDict

from shunter.engine.record import RunRecord, Status, StepRecord
from shunter.engine.snapshot import RunSnapshot
from shunter.engine.state import RunState
from shunter.models.call import CallRecord
from shunter.models.caller import Observer
from shunter.models.protocols.conversation import Json, maps_in, text_of
from shunter.router.app_call import AppCall
from shunter.router.recording.archive import Archive
from shunter.router.recording.content import exchange_of, keys_in, scrubber
from shunter.router.sessions import Sessions
from shunter.spec.formats.recording import Recording
from shunter.spec.formats.trajectory import NO_REVISION, UNTAGGED

MAX_STEPS = 256  # of one run; later calls count towards the last
MAX_NAMES = 20_000


class UntaggedRuns:
    """What the recorded calls of one router share."""

    def __init__(self, recording: Recording, sessions: Sessions, archive: Archive) -> None:
        self.recording, self.sessions, self.archive = recording, sessions, archive
        self._scrub = scrubber(recording.capture, (), {})
        # A failed call's step, by its body. A tool, by the id of a call to it that only a server has kept.
        self._names: OrderedDict[int, str] = OrderedDict()

    def remember(self, state: RunState, key: object, name: str) -> None:
        self._names[hash((state.part, key))] = name
        if len(self._names) > MAX_NAMES:
            self._names.popitem(last=False)

    def recall(self, state: RunState, key: object) -> str | None:
        return self._names.pop(hash((state.part, key)), None)

    def storable(self, tool: object) -> str:
        return self._scrub(str(tool or "")[:1024].replace("\0", ""))[:64] or "tool"


class UntaggedCall(Observer):
    """Observes one call that passes through, and hands its record on to `counted_by`."""

    __slots__ = ("_call", "_counted_by", "_runs", "_session", "_snapshot", "_step")

    def __init__(self, call: AppCall, runs: UntaggedRuns, counted_by: Observer) -> None:
        self._call, self._runs, self._counted_by = call, runs, counted_by

    def call_begins(self, call: CallRecord) -> None:
        run, runs, now = self._call.run, self._runs, time.time()
        self._session = runs.sessions.get(UNTAGGED, run) or runs.sessions.add(
            RunState(RunRecord(run, UNTAGGED, NO_REVISION, None, {}), now, mode="bypass"),
            kept=self._call.goes_on,
        )
        state = self._session.enter()
        self._snapshot = RunSnapshot(state, None, runs.recording.capture)
        steps, began = state.record.steps, max(0.0, now - state.started_at)
        # SDKs try a failed call again by themselves, and a run that then goes on has not failed.
        name = runs.recall(state, call.request.raw) if state.record.status is Status.FAILED else None
        if name is None:
            if len(steps) < MAX_STEPS:
                self._add_results(state, began)
            name = f"call_{min(len(steps) + 1, MAX_STEPS)}"
            steps.setdefault(name, StepRecord(name))  # its place, since calls may overlap
        self._step = StepRecord(
            name, backend=call.backend, verifier="none", attempts=1, iterations=1, began=began
        )

    def call_ended(self, call: CallRecord) -> None:
        self._counted_by.call_ended(call)
        runs, step, reply, snapshot = self._runs, self._step, call.reply, self._snapshot
        step.status, step.error_code = Status(call.status), call.error.code if call.error else None
        step.truncated, step.tool_calls = reply.truncated, len(reply.tool_uses)
        step.seconds = max(0.0, time.time() - snapshot.state.started_at - (step.began or 0))
        step.charge(call.backend, reply.input_tokens, reply.output_tokens, call.cost)
        self._session.leave(step)
        if call.error:
            runs.remember(snapshot.state, call.request.raw, step.name)
        for use in reply.tool_uses[:MAX_STEPS] if reply.reply_id else ():
            runs.remember(snapshot.state, use.id, runs.storable(use.name))
        if snapshot.capture.content:
            content = snapshot.contents[step.name] = exchange_of(call.request, self._call.messages, reply)
            if call.error:
                content["error"] = str(call.error)
            snapshot.keys = keys_in(self._call.headers, call.request.body)
        runs.archive.add(snapshot)

    def _add_results(self, state: RunState, began: float) -> None:
        """The tools ran between the run's last call and this one."""
        if not (results := self._call.results):
            return
        runs, steps, since = self._runs, state.record.steps, min(state.record.seconds, began)
        asked = {
            str(one.get("id")): function
            for message in self._call.messages
            for one in maps_in(message.get("tool_calls"))
            for function in maps_in([one.get("function")])
        }
        for result in results[: MAX_STEPS - 1 - len(steps)]:
            function: Json = asked.get(use := str(result.get("tool_call_id")), {})
            tool = runs.recall(state, use) or runs.storable(function.get("name"))
            name = f"{tool}_{len(steps) + 1}"
            steps[name] = StepRecord(name, Status.SUCCEEDED, began=since, seconds=began - since, tool=tool)
            if self._snapshot.capture.content:
                sent = {"tool": tool, "arguments": function.get("arguments")}
                self._snapshot.contents[name] = {"call": sent, "output": text_of(result.get("content"))}
