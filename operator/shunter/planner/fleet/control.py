"""Remembers the fleet's demand, poses its problems, and holds their answers steady. Time is an argument.

Each second, call `observe`. When it gives a Question, have `answer` solve it, in any process, and give the
result to `accept`. Until then, and if a solve is cut short, the last answers stand.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from statistics import fmean

from shunter.load.fleet_load import REPORT_SECONDS, FleetLoad
from shunter.load.scaling import DEFAULT_CONCURRENCY, Planned, Policy, Recommendation, Replicas
from shunter.planner.fleet.choices import Choices
from shunter.planner.fleet.problem import (
    SAMPLE_SECONDS,
    Allotments,
    Demand,
    FleetProblem,
    Limits,
    Sizing,
    Supply,
)
from shunter.planner.fleet.words import explained
from shunter.spec.formats.load import Allotment

SIZING_SECONDS = 15.0
IDLE_RATE = 1e-3  # a workflow with no traffic must still know where its next run is to go
STARTS_REMEMBERED = 5  # demand is remembered for this many times the time that a replica takes to start
LEAST_MEMORY_SECONDS, MOST_MEMORY_SECONDS = 60.0, 3600.0
LEAST_HOLD_SECONDS = 20.0
START_COST = 0.5  # a new replica loads for one start time, and is sure to be needed for about two
STRETCH_SECONDS = 120.0  # over which calls' lengths are held against their Profiles
QUIET_SECONDS = 3.0  # with no call, before a fleet's last replica goes
MOST_WORK = (
    1e5  # slots of one workflow; far past this, a replica serves too small a share to seem worth having
)
STARTS_AWAITED = 2  # a fleet that serves nothing for this many start times is no longer counted on
TURNOVER_SECONDS = 30.0  # for routers to get an edit, and for their averages to show it


@dataclass(frozen=True)
class Workflow:
    choices: Choices
    fleets: Mapping[str, str]  # by backend; one that is withdrawn is left out

    @property
    def is_flexible(self) -> bool:
        return self.choices.max_loss is not None


@dataclass(frozen=True)
class Fleet:
    """One fleet as it is now. With no `policy`, it is not ours to scale."""

    load: FleetLoad
    replicas: Replicas | None = None
    policy: Policy | None = None
    gpus: int = 0  # of a replica, as the budget counts them
    namespace: str = ""
    last: Recommendation | None = None  # its Scaler's

    @property
    def reserved(self) -> int:
        return self.last.reserved if self.last else 0


@dataclass(frozen=True)
class Question:
    routing: FleetProblem
    sizing: FleetProblem | None


@dataclass(frozen=True)
class Answer:
    """A part that was not asked for, or was cut short, is None."""

    allotments: Allotments | None
    sizing: Sizing | None


def answer(question: Question) -> Answer:
    from shunter.planner.fleet import ilp  # only a process that solves pays for the solver's memory

    return Answer(ilp.allot(question.routing), ilp.size(question.sizing) if question.sizing else None)


@dataclass
class _Memory:
    """Of one fleet."""

    others: deque[tuple[float, float]] = field(
        default_factory=deque
    )  # all but flexible workflows; all but any
    served: float = 0.0  # fading sums of the slots that planned calls filled, and were expected to
    expected: float = 0.0
    busy_at: float = -math.inf
    out_for: float = 0.0  # how long it has been meant to serve, and has not
    loading_for: float = 0.0  # since a replica last turned ready
    ready: int = 0
    mixed_until: float = (
        -math.inf
    )  # until then, reports count a workflow that turned flexible among the others
    wanted: deque[tuple[float, int, str]] = field(default_factory=deque)  # when, how many, and why
    target: tuple[int, str] | None = None

    @property
    def stretch(self) -> float:
        prior = max(1.0, self.expected / 20)  # a few calls prove little
        return min(max((self.served + prior) / (self.expected + prior), 0.25), 20.0)

    def note_service(self, replicas: Replicas, *, ejected: bool) -> None:
        is_out = ejected or (replicas.desired and not replicas.ready)
        self.out_for = self.out_for + SAMPLE_SECONDS if is_out else 0.0
        is_waiting = replicas.loading and replicas.ready <= self.ready
        self.loading_for = self.loading_for + SAMPLE_SECONDS if is_waiting else 0.0
        self.ready = replicas.ready


class FleetPlanner:
    def __init__(self) -> None:
        self.sizing: Sizing | None = None
        self.cut_short = 0  # solves
        self._allotments: Allotments = {}
        self._reports: dict[tuple[str, str], tuple[float, float]] = {}  # by workflow and router
        self._samples: deque[Mapping[str, float]] = deque()  # work arriving, by workflow
        self._memories = defaultdict[str, _Memory](_Memory)
        self._workflows: Mapping[str, Workflow] = {}
        self._fleets: Mapping[str, Fleet] = {}
        self._governed: dict[str, Policy] = {}
        self._sampled_at = self._sized_at = -math.inf
        self._began: float | None = None
        self._start_seconds = 0.0

    def report(self, router: str, workflow: str, work: float, now: float) -> None:
        """`router` must be unique across namespaces."""
        self._reports[workflow, router] = now, work

    def allotment(self, workflow: str) -> Allotment | None:
        """None if its normal plan is to run, at no price."""
        return self._allotments.get(workflow)

    def planned(self, fleet: str, now: float) -> Planned | None:
        """None if no workflow with a `maxQualityLoss` may use the fleet."""
        if fleet not in self._governed or (replicas := self._fleets[fleet].replicas) is None:
            return None
        memory = self._memories[fleet]
        count, reason = memory.target or (replicas.desired, "the fleet's demand is still being measured")
        if not count and replicas.ready and now - memory.busy_at < QUIET_SECONDS:
            count, reason = 1, f"{reason}; the last replica stays until its calls have ended"
        return Planned(count, reason, self._hold(fleet))

    def is_due(self, now: float) -> bool:
        return now - self._sampled_at >= SAMPLE_SECONDS - 1e-6

    def observe(
        self, workflows: Mapping[str, Workflow], fleets: Mapping[str, Fleet], limits: Limits, now: float
    ) -> Question | None:
        """Call it when `is_due`. None if there is nothing to solve, which is usual with no objective set."""
        self._note_edits(workflows, now)
        self._workflows, self._fleets = workflows, fleets
        used = {fleet for one in workflows.values() if one.is_flexible for fleet in one.fleets.values()}
        self._governed = {n: f.policy for n, f in fleets.items() if n in used and f.policy and f.replicas}
        self._start_seconds = max((self._up_window(name) for name in self._governed), default=0.0)
        self._sample(now)
        self._hold_targets(now)
        routing = self._routing()
        if not used and not _is_overloaded(routing):
            self._allotments = {}
            return None
        if self._governed and self._is_time_to_size(now):
            self._sized_at = now
            return Question(routing, self._sizing(limits))
        return Question(routing, None)

    def accept(self, question: Question, found: Answer, now: float) -> None:
        self.cut_short += (found.allotments is None) + (question.sizing is not None and found.sizing is None)
        if found.allotments is not None:
            closed = {name for name, one in question.routing.supplies.items() if not one.ready}
            self._allotments = {
                name: one.model_copy(update={"closed": [b for b, f in demand.fleets.items() if f in closed]})
                for name, one in found.allotments.items()
                for demand in [question.routing.demands[name]]
                if demand.choices.max_loss is not None or one.prices
            }
        if question.sizing and found.sizing:
            self.sizing = found.sizing
            for name in self._governed.keys() & found.sizing.replicas.keys():
                reason = explained(question.sizing, found.sizing, name)
                self._memories[name].wanted.append((now, found.sizing.replicas[name], reason))
            self._hold_targets(now)

    @property
    def _memory_seconds(self) -> float:
        return min(max(STARTS_REMEMBERED * self._start_seconds, LEAST_MEMORY_SECONDS), MOST_MEMORY_SECONDS)

    @property
    def _patience(self) -> float:
        return STARTS_AWAITED * max(self._start_seconds, LEAST_HOLD_SECONDS)

    def _up_window(self, fleet: str) -> float:
        replicas, policy = self._fleets[fleet].replicas, self._governed[fleet]
        measured = replicas.start_seconds if replicas else None
        return policy.up_window if measured is None or policy.is_set("up_window") else measured

    def _hold(self, fleet: str) -> float:
        """A spare replica is kept for half of the time that it would take to get it back."""
        policy = self._governed[fleet]
        return (
            policy.down_window
            if policy.is_set("down_window")
            else max(self._up_window(fleet) / 2, LEAST_HOLD_SECONDS)
        )

    def _note_edits(self, workflows: Mapping[str, Workflow], now: float) -> None:
        """A workflow that turns flexible must not count among the other callers too.

        Its part in their past is not known, so all of that is forgotten. They keep their reserved replicas.
        """
        for name, workflow in workflows.items():
            if workflow.is_flexible and (old := self._workflows.get(name)) and not old.is_flexible:
                for memory in (self._memories[fleet] for fleet in old.fleets.values()):
                    memory.others = deque((unplanned, unplanned) for _, unplanned in memory.others)
                    memory.mixed_until = now + TURNOVER_SECONDS

    def _sample(self, now: float) -> None:
        self._began = now if self._began is None else self._began
        self._sampled_at, kept = now, math.ceil(self._memory_seconds / SAMPLE_SECONDS)
        self._reports = {key: one for key, one in self._reports.items() if now - one[0] <= REPORT_SECONDS}
        work = defaultdict[str, float](float)
        for (workflow, _), (_, arriving) in self._reports.items():
            work[workflow] = min(work[workflow] + arriving, MOST_WORK)
        self._samples.append(dict(work))
        while len(self._samples) > kept:
            self._samples.popleft()
        for name in self._memories.keys() - self._fleets.keys():
            del self._memories[name]
        fading = math.exp(-SAMPLE_SECONDS / STRETCH_SECONDS)
        for name, fleet in self._fleets.items():
            memory, use = self._memories[name], fleet.load.use(now)
            inflexible = use.inflexible if now >= memory.mixed_until else 0.0
            memory.others.append((use.unplanned + inflexible, use.unplanned))
            while len(memory.others) > kept:
                memory.others.popleft()
            memory.served = memory.served * fading + use.planned
            memory.expected = memory.expected * fading + use.expected
            memory.busy_at = now if use.in_flight else memory.busy_at
            memory.note_service(fleet.replicas or Replicas(1, 1), ejected=use.ejected)

    def _hold_targets(self, now: float) -> None:
        """A fleet grows at once. It shrinks after its hold, and not while a replica to relieve it loads."""
        loading = {
            name
            for name in self._governed
            if (replicas := self._fleets[name].replicas) and replicas.loading
            if self._memories[name].loading_for <= self._patience
        }
        for name, memory in self._memories.items():
            if name not in self._governed:
                memory.wanted.clear()
                memory.target = None
            elif wanted := memory.wanted:
                replicas = self._fleets[name].replicas
                assert replicas
                since = now - self._hold(name)
                while len(wanted) > 1 and wanted[1][0] <= since:
                    wanted.popleft()
                _, count, reason = max(reversed(wanted), key=lambda entry: entry[1])
                held = min(memory.target[0], replicas.desired) if memory.target else replicas.desired
                if count < held and (wanted[0][0] > since or self._may_be_relieved(name, loading - {name})):
                    count, reason = held, f"{reason}; it shrinks once that has held, and others have loaded"
                memory.target = count, reason

    def _may_be_relieved(self, fleet: str, others: Set[str]) -> bool:
        return any(
            one.is_flexible and fleet in one.fleets.values() and not others.isdisjoint(one.fleets.values())
            for one in self._workflows.values()
        )

    def _is_time_to_size(self, now: float) -> bool:
        """The first minutes may be one burst, so they size nothing unless a workflow has nowhere to run."""
        assert self._began is not None
        if now - self._sized_at >= SIZING_SECONDS and now - self._began >= self._start_seconds:
            return True
        asleep = {name for name in self._governed if (r := self._fleets[name].replicas) and not r.desired}
        return bool(asleep) and any(
            all(
                any(one.fleets.get(backend) in asleep for backend in plan.seconds)
                for plan in one.choices.plans
            )
            for name, one in self._workflows.items()
            if one.is_flexible and self._samples[-1].get(name)
        )

    def _routing(self) -> FleetProblem:
        latest, demands = self._samples[-1], {}
        for name, workflow in self._workflows.items():
            if workflow.is_flexible or name in latest:
                rate = max(*self._rates(name, [latest]), IDLE_RATE)
                demands[name] = Demand(workflow.choices, workflow.fleets, [rate])
        supplies = {}
        for name, memory in ((name, self._memories[name]) for name in self._fleets):
            supply = self._supply(name, memory.others[-1][1])
            leaving = memory.target and not memory.target[0] and not self._fleets[name].reserved
            supplies[name] = replace(supply, ready=0) if leaving else supply
        return FleetProblem(supplies, demands)

    def _sizing(self, limits: Limits) -> FleetProblem:
        out = {name for name, memory in self._memories.items() if memory.out_for > self._patience}
        demands = {
            name: Demand(one.choices, one.fleets, self._rates(name, self._samples)).avoiding(out)
            for name, one in self._workflows.items()
            if one.is_flexible
        }
        supplies, taken = {}, Counter[str]()
        for name, fleet in self._fleets.items():
            supply = self._supply(name, fmean(slots for slots, _ in self._memories[name].others))
            if policy := self._governed.get(name):
                placeable = fleet.last.placeable if fleet.last else None
                most = policy.max_replicas if placeable is None else min(policy.max_replicas, placeable)
                kept = supply.replicas if name in out else 0  # they may yet load, or recover
                supply = replace(
                    supply,
                    least=min(max(policy.min_replicas, fleet.reserved, kept), most),
                    most=most,
                    gpus=fleet.gpus,
                    target_utilization=policy.target_utilization
                    if policy.is_set("target_utilization")
                    else 1,
                )
            elif fleet.replicas:
                taken[fleet.namespace] += fleet.gpus * fleet.replicas.desired
            supplies[name] = supply
        left = Limits(
            None if limits.gpus is None else limits.gpus - taken.total(),
            {namespace: most - taken[namespace] for namespace, most in limits.gpus_by_namespace.items()},
            limits.gpu_hour_price,
        )
        return FleetProblem(supplies, demands, left, START_COST)

    def _rates(self, name: str, samples: Sequence[Mapping[str, float]]) -> list[float]:
        work = self._workflows[name].choices.work
        return [sample.get(name, 0.0) / work if work else 0.0 for sample in samples]

    def _supply(self, name: str, other: float) -> Supply:
        """As it is. A fleet with no workload counts as one replica that has all its slots."""
        fleet, stretch = self._fleets[name], self._memories[name].stretch
        load, replicas = fleet.load, fleet.replicas
        if replicas is None:
            return Supply(load.slots(self._sampled_at), other=other, stretch=stretch)
        return Supply(
            load.concurrency or load.learned_concurrency or DEFAULT_CONCURRENCY,
            replicas.desired,
            replicas.ready,
            replicas.ready,
            replicas.ready,
            other=other,
            stretch=stretch,
            namespace=fleet.namespace,
        )


def _is_overloaded(problem: FleetProblem) -> bool:
    """Whether the normal plans would overfill a fleet that has a replica."""
    loads = {name: supply.other for name, supply in problem.supplies.items()}
    for demand in problem.demands.values():
        for backend, seconds in demand.choices.plans[0].seconds.items():
            if fleet := demand.fleets.get(backend):
                loads[fleet] += demand.rates[0] * seconds * problem.supplies[fleet].stretch
    return any(s.concurrency and 0 < s.concurrency * s.ready < loads[n] for n, s in problem.supplies.items())
