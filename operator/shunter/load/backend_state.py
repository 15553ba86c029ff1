"""One router's calls to one backend.

A backend serves its own queue in order of arrival, so a workflow that filled it would starve the rest. Each
workflow therefore has a flow, with a window of calls that may be awaiting their first token; further ones are
held in the flow. A backend with room answers at once, so the window holds back nothing that it could serve.
"""

import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from shunter.load.breaker import Breaker
from shunter.load.leases import Leases
from shunter.load.levels import LevelTracker, Rate
from shunter.spec.formats.load import BackendLoad, Usage
from shunter.spec.formats.plans import Level, Pace

MAX_HELD = 1000
WIDEST_WINDOW = 1000
NARROWEST_GUESSED_WINDOW = 16  # where the backend's concurrency is not declared
SNAPSHOT_SECONDS = 10.0
ACTIVE_SECONDS = 3.0
OVERDUE_SECONDS = 0.25  # past twice its usual time, a first token is late
LACK_SECONDS = 300.0  # then an API that it did not serve is tried again, since it may have been upgraded
SUSPECT_SECONDS = 5.0  # a call given up after this long in total silence counts as a failure

_NO_NEWS = BackendLoad()


class Ending(Enum):
    ANSWERED = auto()
    FAILED = auto()  # through the backend's fault
    OTHER = auto()  # refused for its own content, or given up by its caller


class Outage(Enum):
    EJECTED = "is ejected after failing"
    NO_REPLICA = "has no ready replica"
    WITHDRAWN = "is deleted, or no longer granted to this namespace"
    FULL = "has a full queue"


@dataclass(slots=True)
class Pressure:
    level: Level
    wait: float
    outage: Outage | None = None


@dataclass(frozen=True)
class FlowSpec:
    """What a workflow's bundle says about its use of one backend."""

    workflow: str
    backend: str
    address: str  # a backend that is pointed elsewhere starts afresh
    priority: float
    concurrency: int | None
    pace: Pace
    team: str = ""  # in a gateway, the namespace whose calls these are
    planned: bool = False  # they are a workflow's steps
    flexible: bool = False  # and it has a `maxQualityLoss`, so the fleet's planner finds their replicas


@dataclass(eq=False, slots=True)
class Call:
    flow: "FlowQueue"
    wake: Callable[[bool], None]  # for a held call: true to send it, false if the backend has been ejected
    sent_at: float | None = None
    started_at: float | None = None
    ended: bool = False
    timed: bool = True  # if not, it is never held, and its first token says nothing about the queue


@dataclass(eq=False)
class FlowQueue:
    state: "BackendState"
    spec: FlowSpec
    levels: LevelTracker
    held: deque[Call] = field(default_factory=deque)
    in_flight: int = 0
    awaiting: int = 0
    used_at: float = float("-inf")

    def active(self, now: float) -> bool:
        return bool(self.in_flight or self.held) or now - self.used_at < ACTIVE_SECONDS


class BackendState:
    """A call goes through `enter`, perhaps `start`, and always `leave`."""

    def __init__(
        self, address: str, rng: random.Random, hold_seconds: float, is_withdrawn: Callable[[], bool] = bool
    ) -> None:
        self.address = address
        self.is_withdrawn = is_withdrawn
        self.flows: dict[str, FlowQueue] = {}
        self.breaker = Breaker(rng.uniform(0.8, 1.2))
        self.diverted = Rate()
        self.expected = Rate()
        self._required = Rate()
        self.leases = Leases()  # of the whole router
        self.refusal: str | None = None  # why it turns down our key or model, until a call succeeds
        self._lacks: dict[str, float] = {}  # until when
        self._rng = rng
        self._hold_seconds = hold_seconds
        self._served, self._planned, self._flexible = Rate(), Rate(), Rate()
        self._in_flight = self._awaiting = 0
        self._unstarted: deque[Call] = deque()  # in order of sending, less those that were overtaken
        self._probe: Call | None = None
        self._heard_at = float("-inf")
        self._service: float | None = None
        self._streams = True
        self._news, self._news_at = _NO_NEWS, float("-inf")

    def flow(self, spec: FlowSpec) -> FlowQueue:
        flow = self.flows.get(spec.workflow)
        if flow is None:
            levels = LevelTracker(
                self._hold_seconds * self._rng.uniform(1, 1.5), self._rng.uniform(0.85, 1.15)
            )
            flow = self.flows[spec.workflow] = FlowQueue(self, spec, levels)
        flow.spec = spec
        return flow

    def absorb(self, news: BackendLoad, now: float) -> None:
        self._news, self._news_at = news, now
        self._release(now)

    def usage(self, now: float) -> Usage:
        flows = self.flows.values()
        return Usage(
            in_flight=self._in_flight,
            awaiting=self._awaiting if self._streams else 0,
            held=sum(len(flow.held) for flow in flows),
            served=self._served.read(now),
            diverted=self.diverted.read(now),
            planned=self._planned.read(now),
            flexible=max(0.0, self._flexible.read(now) - self._required.read(now)),
            expected=self.expected.read(now),
            refusal=self.refusal,
            ejected=self.breaker.lately_ejected(now),
            priorities={flow.spec.workflow: flow.spec.priority for flow in flows if flow.active(now)},
        )

    def require(self, seconds: float, now: float) -> None:
        """Work of a flexible workflow that can go nowhere else, so the backend is scaled or woken for it."""
        (self.diverted if self.has_no_replica(now) else self._required).add(seconds, now)

    def found_to_lack(self, api: str, now: float) -> None:
        self._lacks[api] = now + LACK_SECONDS

    def lacks(self, api: str, now: float) -> bool:
        return now < self._lacks.get(api, now)

    def has_no_replica(self, now: float) -> bool:
        return self._fresh(now).down

    def is_calm(self, flow: FlowQueue, now: float) -> bool:
        """A quick test for the usual case. If it holds, `pressure` would find none."""
        news, unstarted = self._fresh(now), self._unstarted
        if flow.held or news.down or flow.levels.is_raised(now) or not self.breaker.admits_all(now):
            return False
        if self.is_withdrawn():
            return False
        if (slots := self._slots(flow)) and news.outstanding + self._in_flight + 1 > slots:
            return False
        return not unstarted or now - (unstarted[0].sent_at or 0) <= OVERDUE_SECONDS

    def pressure(self, flow: FlowQueue, now: float, ticket: float = 0.0) -> Pressure:
        wait = self.wait(flow, now)
        level = flow.levels.level(wait, flow.spec.pace.waits, now)
        if self.is_withdrawn():
            return Pressure(Level.DOWN, wait, Outage.WITHDRAWN)
        if self.has_no_replica(now):
            return Pressure(Level.DOWN, wait, Outage.NO_REPLICA)
        if len(flow.held) >= MAX_HELD:
            return Pressure(Level.DOWN, wait, Outage.FULL)
        if not self.breaker.admits(now, ticket, probing=self._probe is not None):
            return Pressure(Level.DOWN, wait, Outage.EJECTED)
        return Pressure(level, wait)

    def wait(self, flow: FlowQueue, now: float) -> float:
        """How long a new call would queue: by the counts, or by our calls' delay, whichever is worse."""
        slots, wait = self._slots(flow), self._delay(flow, now)
        if slots:
            service = self._fresh(now).service_seconds or self._service or flow.spec.pace.service_seconds
            wait = max(wait, self._ahead(slots, now) / slots * service)
            if flow.held:
                wait += len(flow.held) / (slots * self._share(flow, now)) * service
        return wait

    def enter(self, call: Call, now: float) -> bool:
        """Whether the call may be sent now. If not, it is held until its `wake`."""
        flow = call.flow
        flow.used_at = now
        if (call.timed or flow.spec.team) and (flow.held or not self._has_room(call, now)):
            flow.held.append(call)
            return False
        self._send(call, now)
        return True

    def start(self, call: Call, now: float) -> None:
        """The call's first token has come."""
        assert call.sent_at is not None
        call.started_at = self._heard_at = now
        if not call.timed:
            return
        self._streams = True
        # A call that a later one overtook is slow by its own length, and says nothing about a queue.
        while self._unstarted and (self._unstarted[0].sent_at or 0) <= call.sent_at:
            self._unstarted.popleft()
        self._stop_awaiting(call, now)

    def leave(self, call: Call, ending: Ending, now: float) -> None:
        call.ended = True
        if call.sent_at is None:
            if call in call.flow.held:
                call.flow.held.remove(call)
            return
        self._in_flight -= 1
        call.flow.in_flight -= 1
        self._probe = None if self._probe is call else self._probe
        if ending is Ending.ANSWERED:
            self._answered(call, call.sent_at, now)
        elif (ending is Ending.FAILED or self._was_silent(call, call.sent_at, now)) and self.breaker.failed(
            call.sent_at, now
        ):
            for flow in self.flows.values():
                while flow.held:
                    flow.held.popleft().wake(False)
        if call.timed and call.started_at is None:
            self._stop_awaiting(call, now)
        elif call.flow.spec.team:
            self._release(now)

    def _was_silent(self, call: Call, sent_at: float, now: float) -> bool:
        patience = max(SUSPECT_SECONDS, 5 * call.flow.spec.pace.first_token_seconds)
        return call.timed and self._streams and self._heard_at < sent_at <= now - patience

    def _answered(self, call: Call, sent_at: float, now: float) -> None:
        self.breaker.succeeded(sent_at, now)
        self.refusal = None
        self._heard_at = now
        if call.timed:
            self._streams = call.started_at is not None
        seconds = now - sent_at
        if call.started_at is not None:  # leave out the time in the backend's queue
            seconds = min(seconds, now - call.started_at + call.flow.spec.pace.first_token_seconds)
        self._served.add(seconds, now)
        if call.flow.spec.planned:
            self._planned.add(seconds, now)
        if call.flow.spec.flexible:
            self._flexible.add(seconds, now)
        self._service = seconds if self._service is None else self._service + 0.05 * (seconds - self._service)

    def _send(self, call: Call, now: float) -> None:
        call.sent_at = now
        self._in_flight += 1
        call.flow.in_flight += 1
        if call.timed:
            self._awaiting += 1
            call.flow.awaiting += 1
            self._unstarted.append(call)
        if self.breaker.is_probe(now):
            self._probe = call

    def _stop_awaiting(self, call: Call, now: float) -> None:
        self._awaiting -= 1
        call.flow.awaiting -= 1
        while self._unstarted and self._unstarted[0].ended:
            self._unstarted.popleft()
        self._release(now)

    def _release(self, now: float) -> None:
        for flow in self.flows.values():
            while flow.held and self._has_room(flow.held[0], now):
                call = flow.held.popleft()
                self._send(call, now)
                call.wake(True)

    def _has_room(self, call: Call, now: float) -> bool:
        """A team chooses whether to stream, so on a full backend it is held to its share of the slots.

        One more streamed call may wait there, which finds any slots that were not known of.
        """
        flow = call.flow
        if not flow.spec.team:
            return flow.awaiting < self._window(flow, now)
        slots = self._slots(flow)
        if not slots or self._fresh(now).outstanding + self._in_flight < slots:
            return True
        return flow.in_flight < max(1, slots * self._share(flow, now)) or (call.timed and not flow.awaiting)

    def _window(self, flow: FlowQueue, now: float) -> float:
        slots = self._slots(flow)
        if not slots or not self._streams:
            return WIDEST_WINDOW
        window = slots * self._share(flow, now) if self._ahead(slots, now) > 1 else slots
        return max(window, 1 if flow.spec.concurrency else NARROWEST_GUESSED_WINDOW)

    def _share(self, flow: FlowQueue, now: float) -> float:
        """This flow's part of the backend, among all workflows in all routers that are using it."""
        news = self._fresh(now)
        flow_specs = {
            other: other.spec.priority / max(1, news.routers.get(other.spec.workflow, 1))
            for other in self.flows.values()
            if other is flow or other.active(now)
        }
        return flow_specs.get(flow, 1.0) / (news.rival_priority + sum(flow_specs.values()) or 1.0)

    def _ahead(self, slots: float, now: float) -> float:
        """The calls that must end before a new one starts. No call that has had a token is in the queue."""
        news = self._fresh(now)
        queued = news.waiting + (self._awaiting if self._streams else 0)
        return max(0.0, 1 + min(queued, news.outstanding + self._in_flight - slots))

    def _delay(self, flow: FlowQueue, now: float) -> float:
        """How overdue the second-oldest unstarted call is. One alone may just have a long prompt."""
        overdue = (call for call in self._unstarted if not call.ended)
        next(overdue, None)
        second = next(overdue, None) if self._streams else None
        if second is None or second.sent_at is None:
            return 0.0
        return max(0.0, now - second.sent_at - 2 * flow.spec.pace.first_token_seconds - OVERDUE_SECONDS)

    def _slots(self, flow: FlowQueue) -> float | None:
        return self._news.slots or flow.spec.concurrency  # even an old count is the best that there is

    def _fresh(self, now: float) -> BackendLoad:
        return self._news if now - self._news_at <= SNAPSHOT_SECONDS else _NO_NEWS
