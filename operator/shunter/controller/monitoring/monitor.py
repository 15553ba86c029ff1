"""Keeps a FleetLoad for each fleet, fed by its metrics and by routers' reports, on the event loop's clock.

Each fleet is polled by a task of its own, so one that hangs delays no other.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping

from shunter.controller.monitoring.readers import Readers, Reading
from shunter.controller.monitoring.refusals import Refusals
from shunter.load.fleet_load import REPORT_SECONDS, FleetLoad
from shunter.load.fleets import Address, FleetKey, Place, group
from shunter.load.meter import Meter, Unknown
from shunter.load.presets import PRESETS
from shunter.spec.formats.load import LoadSnapshot, Summary, Usage
from shunter.spec.kinds.access import split_reference
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.status import Reason

POLL_SECONDS = 1.0
MAX_ROUTERS = 5000  # in one namespace; any more are answered, and not counted

log = logging.getLogger(__name__)


class Fleet:
    def __init__(self, backends: list[ModelBackend]) -> None:
        self.backends = backends
        self.fleet_load = FleetLoad()
        self.reading: Reading | None = None  # None until the first poll has ended
        self.read_for: ModelBackend | None = None  # the owner as it was when that poll began

    @property
    def owner(self) -> ModelBackend:
        return self.backends[0]


Locate = Callable[[Fleet], Awaitable[Place]]


class Monitor:
    def __init__(self, readers: Readers, locate: Locate | None = None) -> None:
        """`locate` may raise Unknown. With none, a fleet is whatever answers at its URL."""
        self.readers = readers
        self.fleets: dict[FleetKey, Fleet] = {}
        self._locate = locate or _at_its_url
        self._by_backend: dict[tuple[str, str], Fleet] = {}
        self.refusals: dict[tuple[str, str], Refusals] = {}  # by namespace and backend
        self._polls: dict[FleetKey, asyncio.Task[None]] = {}
        self._routers: defaultdict[str, dict[str, float]] = defaultdict(dict)  # least lately heard first

    def follow(self, backends: Iterable[ModelBackend]) -> None:
        """These are now all the backends, oldest first."""
        groups = group(backends)
        for key in self.fleets.keys() - groups.keys():
            del self.fleets[key]
            self._polls.pop(key).cancel()
        for key, members in groups.items():
            if key not in self.fleets:
                self.fleets[key] = Fleet(members)
                self._polls[key] = asyncio.create_task(self._poll_forever(self.fleets[key]))
            fleet = self.fleets[key]
            fleet.backends = members
            fleet.fleet_load.concurrency = fleet.owner.spec.concurrency_per_replica
        self._by_backend = {
            (backend.namespace, backend.name): fleet
            for fleet in self.fleets.values()
            for backend in fleet.backends
        }
        self.refusals = {key: self.refusals.get(key) or Refusals() for key in self._by_backend}
        for namespace in self._routers.keys() - {namespace for namespace, _ in self._by_backend}:
            del self._routers[namespace]

    def fleet_of(self, namespace: str, name: str) -> Fleet | None:
        return self._by_backend.get((namespace, name))

    def exchange(self, namespace: str, router: str, usage: Mapping[str, Usage], now: float) -> LoadSnapshot:
        """Takes a router's report, and gives its view. `namespace` must be free to use those backends."""
        places = {name: split_reference(name, namespace) for name in usage}
        fleets = {name: fleet for name, place in places.items() if (fleet := self.fleet_of(*place))}
        counted = bool(fleets) and self._admit(namespace, router, now)
        views = {}
        for name, fleet in fleets.items():
            reporter = f"{namespace}/{name}/{router}"  # a router may know one fleet by two names
            if counted:
                fleet.fleet_load.report(reporter, namespace, usage[name], now)
            if places[name][0] == namespace:  # a team's word is not written into the owner's status
                if refusal := usage[name].refusal:
                    self.refusals[places[name]].report(refusal, now)
                if usage[name].ejected:
                    self.refusals[places[name]].report_ejection(now)
            views[name] = fleet.fleet_load.view(reporter, now)
        summaries = {name: self._summary(fleet, namespace, now) for name, fleet in fleets.items()}
        return LoadSnapshot(taken_at=time.time(), backends=views, summaries=summaries)

    async def close(self) -> None:
        polls = list(self._polls.values())
        self.follow(())
        await asyncio.gather(*polls, return_exceptions=True)

    def _summary(self, fleet: Fleet, namespace: str, now: float) -> Summary:
        fleet_load, problem = fleet.fleet_load, fleet.reading.problem if fleet.reading else None
        own = fleet.owner.namespace == namespace  # another tenant's queries and pods are not to be seen
        return Summary(
            source=self.readers.source_of(fleet.owner.spec),
            running=fleet_load.sample.running if fleet_load.sample else None,
            waiting=fleet_load.sample.waiting if fleet_load.sample else None,
            demand=fleet_load.demand(now),
            ready_replicas=fleet_load.ready_replicas,
            reason=problem.reason if problem else None,
            message=str(problem or "") if own else "a ModelBackend in another namespace reads this fleet",
        )

    def _admit(self, namespace: str, router: str, now: float) -> bool:
        heard = self._routers[namespace]
        heard.pop(router, None)
        while heard and now - heard[oldest := next(iter(heard))] > REPORT_SECONDS:
            del heard[oldest]
        if len(heard) < MAX_ROUTERS:
            heard[router] = now
        return router in heard

    async def _poll_forever(self, fleet: Fleet) -> None:
        clock, meter = asyncio.get_running_loop().time, None
        while True:
            began, owner = clock(), fleet.owner
            preset = PRESETS.get(owner.spec.engine)
            if meter is None or meter.preset is not preset:
                meter = Meter(preset) if preset else None
            try:
                reading = await self.readers.read(owner, await self._locate(fleet), meter, began)
            except Unknown as problem:
                reading = Reading(problem=problem)
            except Exception:
                log.exception("cannot read the load of %s/%s", owner.namespace, owner.name)
                reading = Reading(problem=Unknown("reading failed; Shunter's log has the cause"))
            _log_change(owner, fleet.reading, reading)
            fleet.reading, fleet.read_for, fleet.fleet_load.sample = reading, owner, reading.sample
            await asyncio.sleep(max(POLL_SECONDS / 10, began + POLL_SECONDS - clock()))


async def _at_its_url(fleet: Fleet) -> Place:
    return Place((Address.of(fleet.owner).authority,))


def _log_change(owner: ModelBackend, old: Reading | None, new: Reading) -> None:
    before = old.problem.reason if old and old.problem else None
    quiet = (before, Reason.METRICS_OFF, Reason.SCALED_TO_ZERO)
    if new.problem and new.problem.reason not in quiet:
        log.info("the load of %s/%s is unknown: %s", owner.namespace, owner.name, new.problem)
