"""What a durable run puts in its journal, and how it finds it again.

A run resumes by being executed again from its start. Conditions and values are worked out afresh, and each
call is looked up by its place: the step, the item or iteration, and the turn or call of a tool loop. No call
begins before all that led to it is stored, so what the journal lacks has had no effect on what it holds.
"""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, TypeVar

from shunter.engine.journal import Event, Journal, Waiting
from shunter.engine.plan_selector import CALM
from shunter.engine.record import StepRecord
from shunter.engine.state import PlanProgress, RunState, restore_step, step_fields
from shunter.models.completion import Completion, ToolUse
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.plans import NORMAL
from shunter.spec.graph.templates import TemplateError
from shunter.spec.kinds.tools import Effect

if TYPE_CHECKING:
    from shunter.engine.context import RunContext

T = TypeVar("T")

LONGEST_SLEEP = 30.0  # seconds; for a longer delay, the run is put aside

PATIENCE_SECONDS = 600.0

_MAY_PASS = (Code.BACKEND_UNAVAILABLE, Code.OVERLOADED, Code.QUOTA_EXCEEDED)
_RUN = "(run)"
_INTENT, _UNSENT = {"intent": True}, dict[str, Any]()

place: ContextVar[str] = ContextVar("place", default="")


@contextmanager
def within(part: str | int | None) -> Iterator[str]:
    """Names a part of the present place, as in `reply`, `reply:3` or `reply:3:turn-0`."""
    outer = place.get()
    token = place.set(outer if part is None else f"{outer}:{part}" if outer else str(part))
    try:
        yield place.get()
    finally:
        place.reset(token)


def resume(state: RunState, journal: Journal, draw: float) -> None:
    """Brings a new run's state up to its last checkpoint. The time since then counts as waiting."""
    waited = state.started_at - journal.started_at
    state.record.id, state.started_at = journal.run, journal.started_at
    state.record.tier_reason = CALM
    state.plan = PlanProgress(draw, 0, None, {}, {}, {})  # it was admitted before it was stored
    if saved := journal.known.get(_RUN):
        state.spent, state.audited = saved["spent"], list(saved["audited"])
        state.record.tier, state.record.tier_reason = saved["tier"], saved["reason"]
        state.plan.severity = saved["severity"]
        waited -= saved["worked"]
        state.deadline = state.deadline and state.deadline - saved["worked"]
    state.waited = waited


class Checkpoints:
    def __init__(self, context: "RunContext", journal: Journal) -> None:
        self._context, self.journal = context, journal
        self._restored: set[str] = set()
        # By step: how often a repair has taken its output back, and its iterations until then.
        self._redone: dict[str, list[int]] = {}
        for record in context.state.record.steps.values():
            self._restore(record)

    def name_of(self, step: str) -> str:
        """What a repair has taken back is never found again, since the step then has another place."""
        return f"{step}~{self._redone[step][0]}" if step in self._redone else step

    def idempotency_key(self) -> str:
        return hashlib.sha256(f"{self.journal.run} {place.get()}".encode()).hexdigest()[:32]

    def begin(self, record: StepRecord) -> None:
        """Before each execution of a step, which counts its loop's iterations again. Raises if it failed."""
        self._restore(record)
        name, known = record.name, self.journal.known
        if failure := self.noted("failed", name):  # its fallback may have acted since
            raise _error_from(failure)
        record.iterations = self._redone.get(name, (0, 0))[1]
        chosen = (known.get(_key("step", name)) or {}).get("chosen")
        if chosen and chosen[0] == self.name_of(name):
            selector = self._context.selector_of(name)
            if pick := selector.plan_set.picks.get(record.planned, {}).get(chosen[1]):
                selector.chosen.setdefault(record.planned, replace(pick, loss=chosen[2], cost=chosen[3]))
        if (key := _key("began", self.name_of(name))) not in known:
            self.save(record, {key: True}, ("step", {"name": name, "status": "running"}))

    def ended(self, record: StepRecord) -> None:
        if (key := _key("ended", self.name_of(record.name))) not in self.journal.known:
            self.save(record, {key: True}, ("step", record.to_json()))

    def failed(self, record: StepRecord, error: RunError) -> None:
        self.save(record, {_key("failed", self.name_of(record.name)): _error_to_json(error)})

    def note(self, kind: str, step: str, value: Any) -> None:
        """A decision about a step that depended on the time or the load, and so must not be made again."""
        self.journal.put({_key(kind, self.name_of(step)): value})

    def noted(self, kind: str, step: str) -> Any:
        return self.journal.known.get(_key(kind, self.name_of(step)))

    def save(self, record: StepRecord, values: Mapping[str, Any], event: Event | None = None) -> None:
        """With the step's record and the run's totals, so that the three always agree."""
        context, name = self._context, record.name
        state, selector = context.state, context.selector
        step: dict[str, Any] = {"record": step_fields(record)}
        if pick := context.selector_of(name).chosen.get(record.planned):
            step["chosen"] = [self.name_of(name), pick.key, pick.loss, pick.cost]
        run = {
            "spent": state.spent,
            "worked": time.time() - state.started_at - state.waited,
            "audited": list(state.audited),
            "tier": selector.tier,
            "reason": selector.reason,
            "severity": 0 if selector.tier == NORMAL else selector.progress(context.began).severity,
        }
        self.journal.put({**values, _key("step", name): step, _RUN: run}, event)

    async def once(
        self,
        record: StepRecord,
        work: Callable[[], Awaitable[T]],
        effect: Effect = Effect.READ,
        *,
        keep_errors: bool = True,
    ) -> T:
        """What the work at this place gave or raised, else does it. Its result must be JSON."""
        key = place.get()
        found = self.journal.known.get(key, _UNSENT)
        if "output" in found:
            return found["output"]  # type: ignore[no-any-return]
        if "error" in found:
            raise _error_from(found["error"])
        if is_unknown := found == _INTENT and effect is Effect.WRITE:
            record.effects = max(record.effects, 1)  # also in a cancelled run, which gets no further
        self.journal.admit()
        begun = False
        try:
            if is_unknown:
                record.attempts += 1
                message = "its write may have been sent, and no reply was stored; it is not sent again"
                raise RunError(Code.OUTCOME_UNKNOWN, message)
            if effect is not Effect.READ:
                self.journal.put({key: _INTENT})
            await self.journal.stored()
            begun = True
            output = await work()
        except RunError as error:
            if keep_errors:
                self.save(record, {key: {"error": _error_to_json(error)}})
            raise
        except BaseException as error:
            # Waiting and a template's fault come before a send, or after a try that is known to have failed.
            if effect is not Effect.READ and (not begun or isinstance(error, Waiting | TemplateError)):
                self.journal.put({key: _UNSENT})
            raise
        self.save(record, {key: {"output": output}})
        return output

    async def patiently(self, work: Callable[[], Awaitable[T]]) -> T:
        """A run that woke to find its backend starting or full waits for it, unless a caller is waiting."""
        try:
            return await work()
        except RunError as error:
            if error.code not in _MAY_PASS or error.retry_after is None or self.journal.attended:
                raise
            if (since := self.journal.known.get(key := f"refused {place.get()}")) is None:
                self.journal.put({key: (since := time.time())})
            if (at := time.time() + max(1.0, error.retry_after)) > since + PATIENCE_SECONDS:
                raise
            self.journal.wake_at(at)
            raise Waiting from None

    async def pause(self, seconds: float) -> None:
        """Until that long after it first came to this place, however often the run is resumed."""
        if (until := self.journal.known.get(place.get())) is None:
            self.journal.put({place.get(): (until := time.time() + seconds)})
        if (left := until - time.time()) > LONGEST_SLEEP:
            self.journal.wake_at(until)
            raise Waiting
        if left > 0:
            self.journal.admit()  # a run that was cancelled before it came here is not interrupted again
            await asyncio.sleep(left)

    def is_done(self) -> bool:
        return "output" in self.journal.known.get(place.get(), _UNSENT)

    def note_repair(self, stale: Mapping[str, StepRecord], repairs: Mapping[str, Any]) -> None:
        for name, record in stale.items():
            self._redone[name] = [self._redone.get(name, (0, 0))[0] + 1, record.iterations]
        self.journal.put({_key("repairs", ""): {**repairs, "redone": dict(self._redone)}})

    def repairs(self) -> Mapping[str, Any] | None:
        """What `note_repair` was last given. A resumed run starts from there, and repeats no decision."""
        if saved := self.journal.known.get(_key("repairs", "")):
            self._redone = dict(saved["redone"])
        return saved

    def restore_taken_back(self) -> None:
        """Steps that were added and then taken back are not added again, and what they spent still counts."""
        records, prefix = self._context.state.record.steps, _key("step", "")
        for name in [key.removeprefix(prefix) for key in self.journal.known if key.startswith(prefix)]:
            self._restore(records.setdefault(name, StepRecord(name)))

    def _restore(self, record: StepRecord) -> None:
        if record.name not in self._restored:
            self._restored.add(record.name)
            if saved := self.journal.known.get(_key("step", record.name)):
                restore_step(record, saved["record"])


def _key(kind: str, step: str) -> str:
    return f"{kind} {step}"


def _error_to_json(error: RunError) -> list[Any]:
    return [error.code, str(error), error.backend]


def _error_from(saved: list[Any]) -> RunError:
    error = RunError(Code(saved[0]), saved[1])
    error.backend = saved[2]
    return error


def turn_to_json(backend: str, reply: Completion) -> dict[str, Any]:
    said = {"text": reply.text, "truncated": reply.truncated, "echo": reply.echo and dict(reply.echo)}
    return {"backend": backend, "reply": said, "uses": [asdict(use) for use in reply.tool_uses]}


def turn_from_json(turn: Mapping[str, Any]) -> Completion:
    return Completion(**turn["reply"], tool_uses=[ToolUse(**use) for use in turn["uses"]])
