"""One run in virtual time: the real demanded set and steering, with a call's length in place of the call."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from shunter.engine.loaded import LoadedWorkflow
from shunter.load.backend_state import Call, Ending
from shunter.planner.problem import Pick
from shunter.simulation.clock import Clock
from shunter.simulation.servers import Job, Servers, State
from shunter.simulation.setting import Steering
from shunter.spec.errors import RunError
from shunter.spec.graph.demand import Demand, Phase
from shunter.spec.graph.graph import Node
from shunter.spec.graph.narrow import as_expected


class Fate(StrEnum):
    ANSWERED = "answered"
    LATE = "late"
    REFUSED = "refused"


@dataclass(frozen=True, slots=True)
class RunResult:
    workflow: str
    at: float
    seconds: float
    fate: Fate
    tier: str | None  # None if it was refused at once
    quality: float  # the chance that its answer is right; zero if it has none
    best_quality: float  # the same, had its steps followed the normal plan
    hosted_cost: float = 0.0


class Script:
    """What all runs of one workflow share. Each asks for every output, in no particular language."""

    def __init__(self, loaded: LoadedWorkflow, name: str | None = None) -> None:
        self.loaded = loaded
        self.name = name or loaded.bundle.name
        self.hosted: set[str] = set()  # its backends that count by price
        self.outputs = list(loaded.graph.outputs)
        request_graph = loaded.request_graphs.get(self.outputs, None)
        self.graph, self.plan_set = as_expected(request_graph.graph), request_graph.plan_set
        self.latencies = {task.name: task.fixed_latency for task in self.plan_set.problem.tasks}
        self.latencies |= {n: node.waiting for n, node in self.graph.nodes.items() if node.step.llm}
        self.conditions = {
            name: (node.when.source, 1.0 if node.step.probability is None else node.step.probability)
            for name, node in self.graph.nodes.items()
            if node.when
        }

    def draw(self, rng: random.Random, variation: float) -> "Luck":
        """Drawn on arrival and whatever then happens, so that every policy meets the same runs."""
        sigma = math.sqrt(math.log1p(variation**2))
        dice = {source: rng.random() for source, _ in self.conditions.values()}
        return Luck(
            {step: rng.lognormvariate(-(sigma**2) / 2, sigma) for step in self.plan_set.tasks},
            {step: dice[source] < chance for step, (source, chance) in self.conditions.items()},
            rng.random(),
        )


@dataclass(frozen=True, slots=True)
class Luck:
    lengths: Mapping[str, float]  # of each model step, as a multiple of its mean
    holds: Mapping[str, bool]  # each `when`
    rounds: float  # the last round of an option or a loop happens if its chance is above this


def chance_right(pick: Pick, times: float = 1.0) -> float:
    """Given that the step runs. A Pick's loss counts the chance that it does not, and its chance its loop."""
    return 1 + math.expm1(-pick.loss) * times / pick.chance if pick.chance else 1.0


def _waves(node: Node, luck: float) -> list[int]:
    """How many of a loop's items are under way together, in each of its turns."""
    count, most = math.ceil(node.times - luck), node.width
    return [min(most, count - done) for done in range(0, count, most)]


class SimulatedRun:
    def __init__(
        self,
        script: Script,
        luck: Luck,
        clock: Clock,
        servers: Mapping[str, Servers],
        report: Callable[[RunResult], None],
    ) -> None:
        self._script, self._luck, self._clock, self._servers = script, luck, clock, servers
        self._report = report
        self._began = clock.now
        self._demand = Demand(script.graph, script.outputs)
        self._open: dict[Job, tuple[Servers, Call | None]] = {}
        self._quality = self._best_quality = 1.0
        self._spent = 0.0
        self._tier: str | None = None
        self._over = False

    def begin(self, steer: Callable[[], Steering]) -> None:
        try:
            self._selector = steer()
        except RunError:
            self.end(Fate.REFUSED)
            return
        if (deadline := self._script.loaded.deadline) is not None:
            self._clock.after(deadline, partial(self.end, Fate.LATE))
        self._advance()

    def end(self, fate: Fate) -> None:
        if self._over:
            return
        self._over, now = True, self._clock.now
        # Held calls go first, or the room that the others leave would send them.
        for job, (servers, call) in sorted(
            self._open.items(), key=lambda item: item[0].state is not State.NEW
        ):
            servers.cancel(job)
            if call:
                call.flow.state.leave(call, Ending.OTHER, now)
        quality = self._quality if fate is Fate.ANSWERED else 0.0
        name = self._script.name
        self._report(
            RunResult(
                name,
                self._began,
                now - self._began,
                fate,
                self._tier,
                quality,
                self._best_quality,
                self._spent,
            )
        )

    def _advance(self) -> None:
        demand, script = self._demand, self._script
        while not self._over and (node := demand.pop()):
            step = node.step.name
            if demand.phase[step] is Phase.GATED:
                if self._luck.holds[step]:
                    demand.open(step)
                else:
                    self._settle(step)
            elif step in script.plan_set.tasks:
                self._ask(step)
            else:
                self._clock.after(script.latencies.get(step, 0.0), partial(self._go_on, step, []))
        if demand.met:
            self._tier = self._selector.tier
            self.end(Fate.ANSWERED)

    def _settle(self, step: str) -> None:
        self._demand.settle(step)
        self._selector.settled(step, self._clock.now)

    def _ask(self, step: str) -> None:
        try:
            pick = self._selector.choose(step, self._clock.now)
        except RunError:
            self.end(Fate.REFUSED)
            return
        self._tier = self._selector.tier
        node, luck = self._script.graph.nodes[step], self._luck
        self._quality *= chance_right(pick, node.times)
        self._best_quality *= chance_right(self._script.plan_set.normal[step], node.times)
        if pick.chance and any(use.backend in self._script.hosted for use in pick.uses):
            self._spent += pick.cost * node.times / pick.chance
        # An option that works for longer than it takes has calls side by side.
        work = sum(use.seconds for use in pick.uses) * node.rounds
        width = max(1, round(work / pick.latency)) if pick.latency else 1
        rounds = [
            (use.backend, luck.lengths[step] * use.seconds * node.rounds / use.rounds / width, width * items)
            for items in _waves(node, luck.rounds)
            for use in pick.uses
            for _ in range(math.ceil(use.rounds / node.rounds - luck.rounds))
        ]
        if waiting := self._script.latencies[step]:  # the delays of its `repeat`
            self._clock.after(waiting, partial(self._go_on, step, rounds))
        else:
            self._go_on(step, rounds)

    def _go_on(self, step: str, rounds: list[tuple[str, float, int]]) -> None:
        """Each round is a backend, a call's length and a number of calls."""
        if self._over:
            return
        if not rounds:
            self._settle(step)
            self._advance()
            return
        backend, seconds, left = rounds[0]

        def answered() -> None:
            nonlocal left
            left -= 1
            if not left:
                self._go_on(step, rounds[1:])

        for _ in range(left):
            self._send(backend, seconds, answered)

    def _send(self, backend: str, seconds: float, answered: Callable[[], None]) -> None:
        clock, servers, flow = self._clock, self._servers[backend], self._selector.flows.get(backend)
        job = Job(seconds)

        def wake(go: bool) -> None:
            if go:
                servers.submit(job)
            else:
                clock.after(0.0, partial(self.end, Fate.REFUSED))

        def ended() -> None:
            del self._open[job]
            if call:
                call.flow.state.leave(call, Ending.ANSWERED, clock.now)
            answered()

        call = Call(flow, wake) if flow else None
        self._open[job], job.on_end = (servers, call), ended
        if call:
            job.first_token_seconds = call.flow.spec.pace.first_token_seconds
            job.on_first_token = lambda: call.flow.state.start(call, clock.now)
        if call is None or call.flow.state.enter(call, clock.now):
            servers.submit(job)
