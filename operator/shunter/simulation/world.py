"""Routers, a controller and fleets on one virtual clock. Equal arguments give equal results."""

import random
from collections.abc import Iterable, Sequence
from functools import partial

from shunter.engine.loaded import LoadedWorkflow
from shunter.load.fleets import group
from shunter.load.traffic import Traffic
from shunter.simulation.clock import Clock
from shunter.simulation.fleet import Fleet
from shunter.simulation.runs import Fate, RunResult, Script, SimulatedRun
from shunter.simulation.setting import Arrival, Assumptions, Policies
from shunter.spec.formats.load import LoadSnapshot
from shunter.spec.kinds.backend import ModelBackend

POLL_SECONDS = 1.0
PATIENCE_SECONDS = 3600.0  # after the last arrival, runs with no deadline get this long to end


class World:
    """`arrivals` are in order of time. Each goes to a router drawn at random."""

    def __init__(
        self,
        workflows: Sequence[LoadedWorkflow],
        backends: Iterable[ModelBackend],
        arrivals: Sequence[Arrival],
        assumed: Assumptions,
        policies: Policies | None = None,
    ) -> None:
        self.clock = clock = Clock()
        self.arrivals = arrivals
        self.outcomes: list[RunResult] = []
        self.fleets: dict[str, Fleet] = {}  # by backend; those that name the same servers share one
        self._policies = policies = policies or Policies()
        self._variation = assumed.variation
        self._scripts = {script.name: script for script in map(Script, workflows)}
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
        self._servers = {name: fleet.servers for name, fleet in self.fleets.items()}
        self._routers = [Traffic(random.Random(f"{at} {assumed.seed}")) for at in range(assumed.routers)]
        for at, traffic in enumerate(self._routers if policies.routers_poll else ()):
            traffic.keep_only(spec for loaded in workflows for spec in loaded.flow_specs.values())
            clock.after(0.0, partial(self._poll, at))  # routers were there before the trace began
            clock.every(POLL_SECONDS, partial(self._poll, at), phases.uniform(0, POLL_SECONDS))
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

    def _arrive(self) -> None:
        number, clock = self._next, self.clock
        self._next += 1
        if self._next < len(self.arrivals):
            clock.after(max(0.0, self.arrivals[self._next].at - clock.now), self._arrive)
        script = self._scripts[self.arrivals[number].workflow]
        traffic = self._routers[int(self._luck.random() * len(self._routers))]
        luck = script.draw(self._luck, self._variation)
        run = self._running[number] = SimulatedRun(
            script, luck, clock, self._servers, partial(self._ended, number)
        )
        run.begin(partial(self._policies.steering, script.loaded, script.plan_set, traffic, clock.now))

    def _ended(self, number: int, outcome: RunResult) -> None:
        del self._running[number]
        self.outcomes.append(outcome)

    def _poll(self, router: int) -> None:
        traffic, now, views = self._routers[router], self.clock.now, {}
        for backend, usage in traffic.usage(now).items():
            fleet_load, name = self.fleets[backend].fleet_load, f"{router}/{backend}"
            fleet_load.report(name, "", usage, now)
            views[backend] = fleet_load.view(name, now)
        traffic.absorb(LoadSnapshot(taken_at=now, backends=views), now)
