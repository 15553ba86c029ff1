"""All that is known about the load on one fleet: its metrics, its replicas, and what routers report.

Metrics lag by a scrape interval and reports by a poll, so reports stand for Shunter's own calls, and metrics
for everyone else's and for the fleet's capacity.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from shunter.load.sample import Sample
from shunter.spec.formats.load import BackendLoad, Usage

REPORT_SECONDS = 5.0  # a router that has been silent for longer is taken to be gone
SAMPLE_SECONDS = 15.0  # a sample that has not been renewed for longer is unknown
METRICS_LAG_SECONDS = 45.0  # how long Shunter's own calls may linger in the metrics
DRAIN_SECONDS = 60.0  # a queue counts as the capacity that would clear it in this time
RECOUNT_SECONDS = 0.2
UNSEEN_MARGIN = 1.1
TRICKLE_SLOTS = 0.01  # stands for requests that came and went between two scrapes


@dataclass(frozen=True)
class _Report:
    at: float
    namespace: str
    usage: Usage


@dataclass(frozen=True)
class Use:
    """Who fills a fleet's slots."""

    planned: float  # workflows' steps
    inflexible: float  # those of them with no `maxQualityLoss`, and what such workflows sent elsewhere
    unplanned: float  # passed calls, and callers that bypass Shunter
    expected: float  # what `planned` would be, by the Profiles
    in_flight: float
    ejected: bool  # some router avoids it, since its calls fail


@dataclass
class _Totals:
    at: float = float("-inf")
    in_flight: float = 0
    awaiting: float = 0
    held: float = 0
    served: float = 0
    diverted: float = 0
    planned: float = 0
    flexible: float = 0
    expected: float = 0
    ejected: bool = False
    priority: float = 0
    most_in_flight: float = 0  # of late, since that may be what the metrics still show
    most_awaiting: float = 0
    routers: Counter[tuple[str, str]] = field(default_factory=Counter)  # by namespace and workflow
    counted: dict[str, _Report] = field(default_factory=dict)
    limited: defaultdict[str, float] = field(
        default_factory=lambda: defaultdict(float)
    )  # claims, by namespace

    def claim(self, report: _Report) -> float:
        """A workflow's priority is split among its routers."""
        priorities = report.usage.priorities.items()
        return sum(priority / self.routers[report.namespace, name] for name, priority in priorities)

    def scale(self, report: _Report) -> float:
        """A team's claims shrink together until they fit its limit, so more workflows gain it nothing."""
        limit, claims = report.usage.max_priority, self.limited.get(report.namespace, 0.0)
        return limit / claims if limit and claims > limit else 1.0


class FleetLoad:
    """Its owner sets `sample`, `ready_replicas` and `concurrency` as it learns them; None means unknown."""

    def __init__(self, concurrency: int | None = None) -> None:
        self.concurrency = concurrency  # declared, for each replica
        self.ready_replicas: int | None = None
        self.sample: Sample | None = None
        self.learned_concurrency: float | None = None  # what a replica ran when it last had a real queue
        self._reports: dict[str, _Report] = {}
        self._totals = _Totals()
        self._recent: deque[tuple[float, float, float]] = deque()  # time, in flight, awaiting

    def report(self, router: str, namespace: str, usage: Usage, now: float) -> None:
        """`router` must be unique across namespaces."""
        self._reports[router] = _Report(now, namespace, usage)

    def view(self, router: str, now: float) -> BackendLoad:
        totals, sample = self._count(now), self._fresh(now)
        own = totals.counted.get(router)
        usage = own.usage if own else Usage()
        routers = {name: totals.routers[own.namespace, name] for name in usage.priorities} if own else {}
        waiting, outstanding = totals.awaiting - usage.awaiting, totals.in_flight - usage.in_flight
        if sample:
            waiting += max(0.0, sample.waiting - totals.most_awaiting)
            outstanding += max(0.0, sample.waiting + sample.running - totals.most_in_flight)
        # A router weighs its own priorities as they are written, so its rivals' are given on that scale.
        rivals = totals.priority / totals.scale(own) - totals.claim(own) if own else totals.priority
        return BackendLoad(
            waiting=_bounded(waiting),
            outstanding=_bounded(outstanding),
            slots=self._slots(sample),
            service_seconds=sample.service_seconds if sample else None,
            down=self.ready_replicas == 0,
            rival_priority=_bounded(rivals),
            routers=routers,
        )

    def demand(self, now: float) -> float:
        """Slots that the preferred plans would keep busy: served plus diverted. A floor, if not `known`."""
        totals, sample = self._count(now), self._fresh(now)
        running, waiting = (sample.running, sample.waiting) if sample else (0.0, 0.0)
        queue = self._as_slots(waiting + totals.held, sample)
        trickle = TRICKLE_SLOTS if totals.in_flight or (sample and sample.active) else 0.0
        served = max(running, totals.served, totals.in_flight - totals.awaiting, trickle)
        return served + queue + totals.diverted

    def use(self, now: float) -> Use:
        totals, sample = self._count(now), self._fresh(now)
        outside = 0.0
        if sample and (ours := totals.most_in_flight or totals.served):
            # Metrics and reports are of different moments, so a small difference shows no other caller.
            outside = max(0.0, sample.running + sample.waiting - UNSEEN_MARGIN * ours - 1)
            outside = min(outside, sample.running) + self._as_slots(
                max(0.0, outside - sample.running), sample
            )
        elif sample:
            trickle = TRICKLE_SLOTS if sample.active else 0.0
            outside = max(sample.running, trickle) + self._as_slots(sample.waiting, sample)
        passed = totals.served - totals.planned
        return Use(
            totals.planned,
            totals.planned - totals.flexible + totals.diverted,
            outside + (passed if passed > 1e-6 else 0.0),
            totals.expected,
            totals.in_flight,
            totals.ejected,
        )

    def slots(self, now: float) -> float | None:
        return self._slots(self._fresh(now))

    def diverted(self, now: float) -> float:
        return self._count(now).diverted

    def known(self, now: float) -> bool:
        """Whether `demand` counts every caller, and not only Shunter's routers."""
        sample = self._fresh(now)
        return sample is not None and not sample.partial

    @staticmethod
    def _as_slots(queued: float, sample: Sample | None) -> float:
        service = (sample.service_seconds if sample else None) or DRAIN_SECONDS
        return queued * min(1.0, service / DRAIN_SECONDS)

    def _fresh(self, now: float) -> Sample | None:
        return self.sample if self.sample and now - self.sample.at <= SAMPLE_SECONDS else None

    def _slots(self, sample: Sample | None) -> float | None:
        covered = (sample.replicas if sample else None) or self.ready_replicas or 1
        full = sample is not None and _is_full(sample)
        if sample and full:
            self.learned_concurrency = sample.running / covered
        each = self.learned_concurrency if full else self.concurrency or self.learned_concurrency
        if each is None:
            return None
        return _bounded(
            max(each, sample.running / covered if sample else 0) * (self.ready_replicas or covered)
        )

    def _count(self, now: float) -> _Totals:
        """Adding up at most a few times a second keeps a round of polls linear in the number of routers."""
        if now - self._totals.at < RECOUNT_SECONDS:
            return self._totals
        self._reports = {name: r for name, r in self._reports.items() if now - r.at <= REPORT_SECONDS}
        totals = self._totals = _Totals(now, counted=dict(self._reports))
        for report in self._reports.values():
            usage = report.usage
            if not usage.relayed:
                totals.in_flight += usage.in_flight
                totals.awaiting += usage.awaiting
                totals.served += usage.served
            planned = min(usage.planned, usage.served)
            totals.planned += planned
            totals.flexible += min(usage.flexible, planned)
            totals.expected += usage.expected
            totals.ejected |= usage.ejected
            totals.held += usage.held
            totals.diverted += usage.diverted
            totals.routers.update((report.namespace, name) for name in usage.priorities)
        claims = [(one, totals.claim(one)) for one in self._reports.values() if not one.usage.relayed]
        for report, claim in claims:
            if report.usage.max_priority:
                totals.limited[report.namespace] += claim
        totals.priority = sum(claim * totals.scale(report) for report, claim in claims)
        self._recent.append((now, totals.in_flight, totals.awaiting))
        while now - self._recent[0][0] > METRICS_LAG_SECONDS:
            self._recent.popleft()
        _, sent, awaiting = zip(*self._recent, strict=True)
        totals.most_in_flight, totals.most_awaiting = max(sent), max(awaiting)
        return totals


def _is_full(sample: Sample) -> bool:
    """A request or two is often seen waiting for the next batch on a server that has room."""
    queued = sample.waiting >= min(4, sample.running) or (sample.kv_cache or 0) >= 0.9
    return sample.running > 0 and sample.waiting > 0 and queued


def _bounded(amount: float) -> float:
    return min(max(amount, 0.0), 1e9)
