"""Routers, a controller and fleets on one virtual clock. Equal arguments give equal results."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from shunter.engine.loaded import LoadedWorkflow
from shunter.load.fleets import group
from shunter.load.traffic import Traffic
from shunter.simulation.clock import Clock
from shunter.simulation.controller import Controller
from shunter.simulation.fleet import Fleet
from shunter.simulation.runs import Fate, RunResult, Script, SimulatedRun
from shunter.simulation.servers import Servers
from shunter.simulation.setting import Arrival, Assumptions, Place, Policies
from shunter.spec.formats.load import LoadSnapshot
from shunter.spec.kinds.backend import ModelBackend

POLL_SECONDS = 1.0
PATIENCE_SECONDS = 3600.0  # after the last arrival, runs with no deadline get this long to end


@dataclass
class _Namespace:
    name: str
    routers: list[Traffic]
    workflows: dict[str, str] = field(default_factory=dict)  # the world's names, by its own
    fleets: dict[str, Fleet] = field(default_factory=dict)  # by its own names for backends
    max_priorities: dict[str, int] = field(default_factory=dict)  # of granted backends


class World:
    """`arrivals` are in order of time. Each goes to a router of its namespace, drawn at random."""

    def __init__(
        self,
        workflows: Sequence[LoadedWorkflow],
        backends: Iterable[ModelBackend],
        arrivals: Sequence[Arrival],
        assumed: Assumptions,
        policies: Policies | None = None,
        places: Sequence[Place] = (),  # of each workflow, if there are many namespaces
    ) -> None:
        self.clock = clock = Clock()
        self.arrivals = arrivals
        self.outcomes: list[RunResult] = []
        self.fleets: dict[str, Fleet] = {}  # by backend; those that name the same servers share one
        self._policies = policies = policies or Policies()
        self._variation = assumed.variation
        placed = dict(zip(workflows, places or map(Place.alone, workflows), strict=True))
        self._scripts = {place.name: Script(loaded, place.name) for loaded, place in placed.items()}
        self._luck = random.Random(f"runs {assumed.seed}")
        self._next = 0
        self._running: dict[int, SimulatedRun] = {}

        phases = random.Random(f"phases {assumed.seed}")
        for members in group(backends).values():
            fleet = Fleet(members[0], clock, assumed, policies)
            self.fleets |= {member.name: fleet for member in members}
            fleet.scrape()
            clock.every(assumed.scrape_seconds, fleet.scrape, phases.uniform(0, assumed.scrape_seconds))
            clock.every(POLL_SECONDS, fleet.tick)
        self.controller = Controller(placed if policies.plans_fleet else {}, self.fleets, assumed.limits)
        clock.every(POLL_SECONDS, lambda: self.controller.round(clock.now))
        self._homes: dict[str, _Namespace] = {}  # these two by workflow
        self._servers: dict[str, dict[str, Servers]] = {}
        for number, name in enumerate(dict.fromkeys(place.namespace for place in placed.values())):
            seeds = range(number * assumed.routers, (number + 1) * assumed.routers)
            home = _Namespace(name, [Traffic(random.Random(f"{at} {assumed.seed}")) for at in seeds])
            own = [loaded for loaded, place in placed.items() if place.namespace == name]
            for loaded in own:
                self._settle(loaded, placed[loaded], home)
            for at, traffic in enumerate(home.routers if policies.routers_poll else ()):
                traffic.keep_only(spec for loaded in own for spec in loaded.flow_specs.values())
                clock.after(0.0, partial(self._poll, home, at))  # routers were there before the trace began
                clock.every(POLL_SECONDS, partial(self._poll, home, at), phases.uniform(0, POLL_SECONDS))
        if arrivals:
            clock.after(arrivals[0].at, self._arrive)

    @property
    def seconds(self) -> float:
        """The length of the trace."""
        return self.arrivals[-1].at if self.arrivals else 0.0

    def play(self) -> "World":
        """Runs until every arrival has an outcome."""
        self.clock.advance(self.seconds)
        while len(self.outcomes) < len(self.arrivals) and self.clock.now < self.seconds + PATIENCE_SECONDS:
            self.clock.advance(self.clock.now + 1)
        for run in list(self._running.values()):
            run.end(Fate.LATE)
        return self

    def _settle(self, loaded: LoadedWorkflow, place: Place, home: _Namespace) -> None:
        fleets = {own: self.fleets[name] for own, name in place.backends.items() if name in self.fleets}
        self._homes[place.name], home.workflows[loaded.bundle.name] = home, place.name
        self._servers[place.name] = {own: fleet.servers for own, fleet in fleets.items()}
        self._scripts[place.name].hosted = {own for own, fleet in fleets.items() if fleet.is_hosted}
        home.fleets |= fleets
        for own, to in loaded.bundle.backends.items():
            if to.granted and (most := to.granted.limits.max_priority):
                home.max_priorities[own] = most

    def _arrive(self) -> None:
        number, clock = self._next, self.clock
        self._next += 1
        if self._next < len(self.arrivals):
            clock.after(max(0.0, self.arrivals[self._next].at - clock.now), self._arrive)
        script = self._scripts[self.arrivals[number].workflow]
        routers = self._homes[script.name].routers
        traffic = routers[int(self._luck.random() * len(routers))]
        luck = script.draw(self._luck, self._variation)
        run = self._running[number] = SimulatedRun(
            script, luck, clock, self._servers[script.name], partial(self._ended, number)
        )
        run.begin(partial(self._policies.steering, script.loaded, script.plan_set, traffic, clock.now))

    def _ended(self, number: int, outcome: RunResult) -> None:
        del self._running[number]
        self.outcomes.append(outcome)

    def _poll(self, home: _Namespace, router: int) -> None:
        traffic, now, views = home.routers[router], self.clock.now, {}
        for backend, usage in traffic.usage(now).items():
            fleet_load, name = home.fleets[backend].fleet_load, f"{home.name}/{router}/{backend}"
            if most := home.max_priorities.get(backend):
                usage = usage.model_copy(update={"max_priority": most})
            fleet_load.report(name, home.name, usage, now)
            views[backend] = fleet_load.view(name, now)
        allotments = self.controller.exchange(f"{home.name}/{router}", home.workflows, traffic.work(now), now)
        traffic.absorb(LoadSnapshot(taken_at=now, backends=views, allotments=allotments), now)
