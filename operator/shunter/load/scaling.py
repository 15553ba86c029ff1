"""How many replicas one fleet should have.

The count follows from demand alone, never from a ratio to the present count, so replicas that are still
loading are not asked for twice. A fleet shrinks only on a whole window of known load.
"""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import median

from shunter.load.fleet_load import FleetLoad
from shunter.spec.kinds.backend import Scaling
from shunter.spec.kinds.duration import seconds

DEFAULT_CONCURRENCY = 32
TOLERANCE = 0.1  # demand must pass the target by this share before a fleet grows
IDLE_SLOTS = 1e-4  # routers report decaying averages, which never quite reach zero
BLIP_SECONDS = 10.0  # load that is unknown for longer starts the scale-down window again
GAP_SECONDS = 60.0  # and so does a pause between two calls
UNPLACEABLE_SECONDS = 900.0  # how long it is remembered that the cluster had no room for a replica
STARTS_KEPT = 5


@dataclass(frozen=True)
class Policy:
    """Windows are in seconds."""

    max_replicas: int
    min_replicas: int = 1
    target_utilization: float = 0.8
    up_window: float = 180.0
    down_window: float = 300.0

    def is_set(self, setting: str) -> bool:
        """The API server writes defaults into every object, so only another value shows a user's wish."""
        return bool(getattr(self, setting) != getattr(Policy, setting))

    @classmethod
    def of(cls, scaling: Scaling) -> "Policy":
        return cls(
            scaling.max_replicas,
            scaling.min_replicas,
            scaling.target_utilization,
            seconds(scaling.scale_up_window),
            seconds(scaling.scale_down_window),
        )


@dataclass(frozen=True)
class Replicas:
    """A workload as it is now."""

    desired: int  # its `spec.replicas`
    ready: int
    unschedulable: int = 0
    leaving: int = 0  # pods beyond `desired` that still hold their GPUs: terminating, or about to
    start_seconds: float | None = None  # from asking for a replica to its being ready, as measured

    @property
    def loading(self) -> int:
        return max(0, self.desired - self.ready - self.unschedulable)

    @property
    def dormant(self) -> bool:
        """No pod can be serving anyone, so the lack of metrics hides nothing."""
        return self.ready == 0 and self.desired <= self.unschedulable


class StartTimes:
    """How long a fleet's latest replicas took to be ready. It is remembered while the fleet has none."""

    def __init__(self) -> None:
        self._latest: deque[float] = deque(maxlen=STARTS_KEPT)
        self._counted: dict[str, None] = {}

    def note(self, starts: Mapping[str, float]) -> None:
        """A replica counts once, so one that turns ready a second time changes nothing."""
        self._latest.extend(seconds for replica, seconds in starts.items() if replica not in self._counted)
        gone = [replica for replica in self._counted if replica not in starts]
        self._counted = dict.fromkeys([*gone[-100:], *starts])

    @property
    def seconds(self) -> float | None:
        return median(self._latest) if self._latest else None


@dataclass(frozen=True)
class Planned:
    """The word of the fleet's planner, which answers for the workflows that have a `maxQualityLoss`."""

    replicas: int
    reason: str
    hold: float  # the scale-down window


@dataclass(frozen=True)
class Recommendation:
    """`need` and `peak` are in replicas, and not rounded."""

    replicas: int
    reason: str
    need: float  # over the scale-up window
    peak: float  # the highest need of the scale-down window
    may_shrink: bool  # load is known, and has been for a whole window
    placeable: int | None = None  # how many replicas the cluster had room for, if it lately refused one
    reserved: int = 0  # replicas for the demand that the fleet's planner does not answer for


class Scaler:
    """One fleet's memory. Call `recommend` every few seconds; a call takes constant time on average."""

    def __init__(self) -> None:
        self._at: float | None = None
        self._demands: deque[tuple[float, float, float]] = deque()  # until when, for how long, slots
        self._area = 0.0
        self._span = 0.0
        self._known_at = -math.inf
        self._known_for = 0.0  # the clock of the scale-down window, which stands while load is unknown
        self._peaks: deque[tuple[float, float]] = deque()  # on that clock, in falling order of slots
        self._refusal: tuple[float, int] | None = None  # when, and how many replicas had been placed

    def recommend(
        self,
        policy: Policy,
        fleet_load: FleetLoad,
        replicas: Replicas,
        now: float,
        planned: Planned | None = None,
    ) -> Recommendation:
        demand = fleet_load.demand(now)
        if planned:
            use, policy = fleet_load.use(now), replace(policy, down_window=planned.hold)
            demand = use.unplanned + use.inflexible
        demand = demand if demand > IDLE_SLOTS else 0.0
        known = fleet_load.known(now) or replicas.dormant
        mean = self._average(demand, policy.up_window, now)
        concurrency = fleet_load.concurrency or fleet_load.learned_concurrency or DEFAULT_CONCURRENCY
        each = concurrency * policy.target_utilization
        if self._span < policy.up_window:  # the unseen part counts as what the replicas are meant to take
            meant = max(replicas.desired, 1) * each
            mean = min(mean, meant + (mean - meant) * max(self._span, 0.0) / policy.up_window)
        highest = self._highest(mean, known, policy.down_window, now)
        self._at = now

        need, peak, current = mean / each, highest / each, replicas.desired
        may_shrink = known and self._known_for >= policy.down_window
        sizing = f"a replica takes {each:.3g} at {policy.target_utilization:.0%} of {concurrency:.3g}"
        count, reason = current, f"demand is {mean:.1f} slots, and {sizing}"
        if need > current * (1 + TOLERANCE) and (current or demand):
            count = _whole(need)
        elif not known:
            reason = "load is unknown, so no replica is removed"
        elif _whole(peak) < current and not may_shrink:
            reason = f"load has not yet been known for {policy.down_window:g} s, so no replica is removed"
        elif _whole(peak) < current:
            count, reason = _whole(peak), f"there was no demand for {policy.down_window:g} s"
            if highest:
                reason = f"demand peaked at {highest:.1f} slots in {policy.down_window:g} s, and {sizing}"

        reserved = min(_whole(peak), count)
        if planned:
            if planned.replicas >= count or (may_shrink and planned.replicas >= reserved):
                count, reason = planned.replicas, planned.reason
            need, peak = max(need, planned.replicas), max(peak, planned.replicas)
        if count > policy.max_replicas:
            count, reason = policy.max_replicas, f"{reason}; maxReplicas is {policy.max_replicas}"
        elif count < policy.min_replicas:
            count, reason = policy.min_replicas, f"{reason}; minReplicas is {policy.min_replicas}"
        if replicas.unschedulable:
            reason += f"; {replicas.unschedulable} of {current} replicas cannot be scheduled"
        return Recommendation(
            count,
            reason,
            min(need, policy.max_replicas),
            min(peak, policy.max_replicas),
            may_shrink,
            self._placeable(replicas, now),
            reserved,
        )

    def _average(self, demand: float, window: float, now: float) -> float:
        """Weighted by time. Any demand in the window, however brief, leaves it above zero."""
        demands = self._demands
        lasted = 0.0 if self._at is None else min(now - self._at, window)
        demands.append((now, lasted, demand))
        self._area += lasted * demand
        self._span += lasted
        while len(demands) > 1 and demands[0][0] <= now - window:
            _, lasted, slots = demands.popleft()
            self._area -= lasted * slots
            self._span -= lasted
        if self._span < 1e-6:
            return demand
        mean = self._area / self._span
        return mean if mean > IDLE_SLOTS / 100 else min(demand, IDLE_SLOTS)  # running sums leave dust

    def _highest(self, slots: float, known: bool, window: float, now: float) -> float:
        if known:
            unbroken = self._known_at == self._at
            if now - self._known_at > (GAP_SECONDS if unbroken else BLIP_SECONDS):
                self._known_for = 0.0
                self._peaks.clear()
            elif unbroken:
                self._known_for += now - self._known_at
            self._known_at = now
        peaks = self._peaks
        if not peaks or peaks[-1] < (self._known_for, slots):
            while peaks and peaks[-1][1] <= slots:
                peaks.pop()
            peaks.append((self._known_for, slots))
        while peaks[0][0] < self._known_for - window:
            peaks.popleft()
        return peaks[0][1]

    def _placeable(self, replicas: Replicas, now: float) -> int | None:
        if replicas.unschedulable:
            self._refusal = now, max(replicas.desired - replicas.unschedulable, replicas.ready)
        elif self._refusal:
            at, placed = self._refusal
            if replicas.ready > placed or now - at > UNPLACEABLE_SECONDS:
                self._refusal = None
        return self._refusal[1] if self._refusal else None


def _whole(need: float) -> int:
    return max(1, math.ceil(need - 1e-9)) if need > 0 else 0
