"""Steers one run through the load. It only compares plans that were compiled ahead, and time is an argument.

A switch touches only steps that have not been sent, and the mixture of old and new choices must itself keep
within minQuality and maxCost.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.plan_set import PlanSet
from shunter.engine.state import PlanProgress
from shunter.engine.work import WorkCounter
from shunter.load.backend_state import Outage, Pressure
from shunter.load.traffic import Traffic
from shunter.planner.problem import Assignment, Axis, Pick, loss_of
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.load import Allotment
from shunter.spec.formats.plans import NORMAL, Level, Tier, tier_name

SPREAD = 0.5  # a run's remaining time is taken to be log-normal, with this deviation
TOLERATED_RISK = 0.01  # of missing the deadline by queueing, before other plans are weighed
REFUSED_RISK = 0.03  # below this, no price refuses a run: a queue may yet absorb the burst
CLOSED_PRICE = 1e3
RETHINK_SECONDS = 0.25
START_RETRY_SECONDS = 15.0
ALLOTTED = "the fleet's plan gives this run other models than its best"
CALM = "no backend is under pressure"


class PlanSelector:
    def __init__(
        self,
        loaded: LoadedWorkflow,
        plan_set: PlanSet,
        traffic: Traffic,
        now: float,
        resumed: PlanProgress | None = None,
    ) -> None:
        """`now` is the run's start. Raises RunError if a new run cannot succeed, to spare the backends."""
        self.deadline = None if loaded.deadline is None else now + loaded.deadline
        self.flows = {backend: traffic.flow(loaded.flow_specs[backend]) for backend in plan_set.backends}
        self.tier, self.reason = NORMAL, CALM  # of the most pressed choice so far
        self.step_tiers: dict[str, str] = {}
        self.plan_set = plan_set
        self._ticket = traffic.rng.random()
        self._allotment = traffic.allotment(loaded.bundle.name, now)
        closed = self._allotment.closed if self._allotment else ()
        self.work = WorkCounter(loaded, plan_set, traffic, self.flows, closed)
        self._plan = self._home = plan_set.normal  # what it runs on unless a queue or an outage moves it
        self._watched = self.flows
        if self._allotment:
            self._take(self._allotment)
        self._plan_tier: Tier = {}
        self._severity = 0
        self.chosen: dict[str, Pick] = {}
        self._family: list[
            PlanSelector
        ] = []  # once the run has grown, all its selectors, the workflow's own first
        self._imposed: Assignment = {}
        self._ends: dict[str, float] = {}  # when each step that is under way or over should end
        self._pressures: Mapping[str, Pressure] = {}
        self._thought: tuple[float, Tier] = (float("-inf"), {})
        if resumed:
            self._resume(resumed, now)
        elif not self._is_calm(now):
            self._admit(now)

    def _take(self, allotment: Allotment) -> None:
        """Draws this run's plan from the workflow's mix."""
        left = self._ticket
        for part in allotment.mix:
            if (left := left - part.share) < 0 or part is allotment.mix[-1]:
                self._plan = self._home = self.plan_set.plan_of(part.tier) or self._home
                break
        if self._home is not self.plan_set.normal:
            self.reason = ALLOTTED
        if self.work.is_flexible and allotment.closed:
            used = {use.backend for pick in self._home.values() for use in pick.uses}
            self._watched = {n: f for n, f in self.flows.items() if n in used or n not in allotment.closed}

    def progress(self, began: float) -> PlanProgress:
        plan = None if self._plan is self.plan_set.normal else {step: p.key for step, p in self._plan.items()}
        chosen = {step: (pick.key, pick.loss, pick.cost) for step, pick in self.chosen.items()}
        ends = {step: end - began for step, end in self._ends.items()}
        return PlanProgress(self._ticket, self._severity, plan, chosen, ends, self.step_tiers)

    def _resume(self, progress: PlanProgress, began: float) -> None:
        picks = self.plan_set.picks
        self._ticket, self._severity, self.step_tiers = progress.ticket, progress.severity, progress.tiers
        self._ends = {step: began + end for step, end in progress.ends.items()}
        if progress.plan:
            self._plan = {step: picks[step][key] for step, key in progress.plan.items()}
        for step, (key, loss, cost) in progress.chosen.items():
            pick = picks[step][key]
            self.chosen[step] = (
                pick if (pick.loss, pick.cost) == (loss, cost) else replace(pick, loss=loss, cost=cost)
            )

    def choose(self, step: str, now: float) -> Pick:
        """The option for a step that is about to be sent. Raises RunError if it has nowhere to go."""
        if step not in self.chosen and not self._imposed and self._is_calm(now):
            self.chosen[step] = pick = self._plan[step]
            self.work.count(step, pick, now, self.plan_set.times[step])
            self._ends[step], self.step_tiers[step], self._plan_tier = now + pick.latency, NORMAL, {}
            return pick
        self._steer(now)
        pick, tier = self._imposed.get(step) or self._plan[step], self._plan_tier
        earlier = self.chosen.get(step)  # a loop chooses for each item, and plans were checked with this one
        times = 0.0 if earlier else self.plan_set.times[step]
        if earlier and earlier.key != pick.key and not self._may_change(step, pick):
            pick = earlier
        if down := self._down(pick):
            pick, tier = self._detour(step, ()) or pick, {**tier, **dict.fromkeys(down, Level.DOWN)}
        if closed := self._closed(pick):
            self.work.count(step, None, now, times)
            raise self._unavailable(closed)
        self.work.count(step, pick, now, times)
        self._commit(step, pick, tier, now)
        if earlier and earlier is not pick:  # the items already answered still count
            self.chosen[step] = replace(
                pick, loss=max(pick.loss, earlier.loss), cost=max(pick.cost, earlier.cost)
            )
        return pick

    def has_detour(self, step: str, avoid: Collection[str], now: float) -> bool:
        self._read(now)
        return self._detour(step, avoid) is not None

    def reroute(self, step: str, avoid: Collection[str], cause: str, now: float) -> Pick | None:
        """Another option for a step that `avoid` has failed, or None."""
        self._read(now)
        if (pick := self._detour(step, avoid)) is None:
            return None
        return self._commit(step, pick, {**self._plan_tier, **dict.fromkeys(avoid, Level.DOWN)}, now, cause)

    def is_down(self, backend: str, now: float) -> bool:
        flow = self.flows[backend]
        return flow.state.pressure(flow, now, self._ticket).level is Level.DOWN

    def conditions(self, now: float) -> tuple[dict[str, float], set[str]]:
        """Each backend's wait, and those that are down."""
        self._read(now)
        pressures = self._pressures.items()
        return {name: p.wait for name, p in pressures}, {name for name, p in pressures if p.outage}

    def impose(self, picks: Assignment) -> None:
        """These steps are to run, or run again, on these picks. Only an outage moves them now."""
        self._imposed = picks
        for step in picks:
            self.chosen.pop(step, None)
            self._ends.pop(step, None)

    def fix(self, step: str, key: str) -> None:
        """From now on the step runs on that option, whatever it ran on before. Only an outage moves it."""
        pick = self.plan_set.picks[step][key]
        self._imposed = {**self._imposed, step: pick}
        if step in self.chosen and self.chosen[step].key != key:
            del self.chosen[step]

    def adopt(self, added: "PlanSelector") -> None:
        """Joins the selector of steps that were added. They share this one's deadline and minQuality."""
        added.deadline = self.deadline
        added._family = self._family = self._family or [self]
        self._family.append(added)

    def reused(self, step: str) -> None:
        """The step has an earlier answer of its normal option. That is free, and as likely to be wrong."""
        self.chosen.setdefault(step, replace(self.plan_set.normal[step], cost=0.0))

    def settled(self, step: str, now: float) -> None:
        """The step has ended or been skipped."""
        self._ends[step] = now

    def _is_calm(self, now: float) -> bool:
        """The usual case, in which there is nothing to weigh."""
        for flow in self._watched.values():
            if not flow.state.is_calm(flow, now):
                return False
        return self._plan is self._home

    def _admit(self, now: float) -> None:
        lateness = self._steer(now)
        stuck = [s for s in self.plan_set.sure if self._closed(self._plan[s]) and not self._detour(s, ())]
        wait = self._wait_if_outbid(now) if not stuck and lateness <= 0 else 0.0
        if not stuck and lateness <= 0 and not wait:
            return
        for step, pick in self.plan_set.normal.items():
            self.work.count(step, None, now, pick.chance, pick.chance)
        if stuck:
            raise self._unavailable(self._closed(self._plan[stuck[0]]))
        cause = "no plan within the objective can meet the deadline now"
        if wait:
            cause = "the fleet has no room for every run, and this one might well be late"
        raise RunError(Code.OVERLOADED, f"{cause}: {self._describe()}", retry_after=wait or lateness)

    def _wait_if_outbid(self, now: float) -> float:
        """Zero, unless the run's chance of being on time is worth less than the models' time that it takes.

        Prices are that high only when some runs must be lost. Refusing them keeps the others on time.
        """
        if not self._allotment:
            return 0.0
        waits = self._waits()
        risk = self._risk(self._plan, self._lateness(self._plan, waits, now), now)
        if risk > REFUSED_RISK and math.exp(-risk) < _toll(self._plan.values(), self._allotment.prices):
            return sum(pick.wait(waits) for pick in self._plan.values())
        return 0.0

    def _read(self, now: float) -> Tier:
        self._pressures = {
            name: flow.state.pressure(flow, now, self._ticket) for name, flow in self.flows.items()
        }
        return {
            name: pressure.level
            for name, pressure in self._pressures.items()
            if pressure.level and name in self._watched
        }

    def _waits(self) -> dict[str, float]:
        return {name: pressure.wait for name, pressure in self._pressures.items() if pressure.wait}

    def _steer(self, now: float) -> float:
        """Picks the plan for the steps not yet sent, and returns how late even the fastest would be."""
        tier = self._read(now)
        waits = self._waits()
        if not tier and not waits and self._plan is self._home:
            self._plan_tier = {}
            return 0.0
        if tier == self._thought[1] and now - self._thought[0] < RETHINK_SECONDS:
            return 0.0
        self._thought = now, tier
        fitting, late = [], []
        priced = self._is_priced(tier)
        asleep = dict.fromkeys(self.flows.keys() - self._watched.keys(), Level.DOWN)
        for label, plan in self._priced(tier) if priced else self.plan_set.plans_for({**tier, **asleep}):
            label = {name: level for name, level in label.items() if name not in asleep}
            if not self._usable(plan):
                continue
            if (lateness := self._lateness(plan, waits, now)) > 0:
                late.append((lateness, {**tier, **label}, plan))
                continue
            fitting.append((self._risk(plan, lateness, now), {**tier, **label}, plan))
            if fitting[0][0] <= TOLERATED_RISK:
                break
        if fitting:
            # Quality beyond the tier's own plan earns nothing here, since its price has ruled that out.
            own = self._score(
                (None if priced else self.plan_set.plan_of({**tier, **asleep})) or fitting[0][2]
            )
            _, self._plan_tier, self._plan = min(
                fitting,
                key=lambda entry: max(entry[0], TOLERATED_RISK) + max(self._score(entry[2]), own),
            )
            return 0.0
        if not late:  # every plan needs a backend that is down; each step looks for its own detour
            self._plan_tier = tier
            return 0.0
        lateness, self._plan_tier, self._plan = min(late, key=lambda entry: entry[0])
        return lateness

    def _is_priced(self, tier: Tier) -> bool:
        """An allotment may misjudge a backend. If no deadline weighs its queue, the tiers take over."""
        if not self._allotment:
            return False
        limit = Level.HEAVY if self.deadline is None else Level.OVERLOADED
        limit = Level.BUSY if self.plan_set.problem.optimize is Axis.LATENCY else limit
        return all(tier.get(use.backend, 0) <= limit for pick in self._home.values() for use in pick.uses)

    def _priced(self, tier: Tier) -> Iterator[tuple[Tier, Assignment]]:
        """The allotted plan, then the others from best to worst at the fleet's prices."""
        yield {}, self._home
        others = (plan for _, plan in self.plan_set.plans_for(tier) if plan is not self._home)
        yield from (({}, plan) for plan in sorted(others, key=self._score))

    def _risk(self, plan: Assignment, lateness: float, now: float) -> float:
        """What the queues take from the chance of ending in time, on the same scale as a Pick's loss."""
        if self.deadline is None:
            return 0.0
        left = self.deadline - now
        queued, unqueued = left + lateness, left + self._lateness(plan, {}, now)
        return loss_of(_chance_within(left, queued)) - loss_of(_chance_within(left, unqueued))

    def _score(self, plan: Assignment) -> float:
        """The loss of the steps ahead, and the price of the time that they would take from others."""
        ahead = [pick for step, pick in plan.items() if step not in self._ends]
        loss = sum(pick.loss for pick in ahead)
        if not (allotment := self._allotment):
            return loss
        return loss + _toll(ahead, allotment.prices | dict.fromkeys(allotment.closed, CLOSED_PRICE))

    def _usable(self, plan: Assignment) -> bool:
        ahead = (pick for step, pick in plan.items() if step not in self._ends)
        return not any(self._down(pick) for pick in ahead) and self._within_limits(plan)

    def _mixed(self, plan: Assignment) -> list[Pick]:
        """What has been sent, and the plan for the rest."""
        return [
            self.chosen.get(step, pick)
            for step, pick in plan.items()
            if step in self.chosen or step not in self._ends
        ]

    def _within_limits(self, plan: Assignment) -> bool:
        mixed = self._mixed(plan)
        if (
            self._family
            and (floor := dict(self._family[0].plan_set.problem.limits).get(Axis.LOSS)) is not None
        ):
            theirs = [
                pick for other in self._family if other is not self for pick in other._mixed(other._plan)
            ]
            if sum(pick.loss for pick in mixed + theirs) > floor * (1 + 1e-6):
                return False
        limits = ((axis, limit) for axis, limit in self.plan_set.problem.limits if axis is not Axis.LATENCY)
        return all(sum(pick.on(axis) for pick in mixed) <= limit * (1 + 1e-6) for axis, limit in limits)

    def _may_change(self, step: str, pick: Pick) -> bool:
        earlier, self.chosen[step] = self.chosen[step], pick
        fits = self._within_limits(self._plan)
        self.chosen[step] = earlier
        return fits

    def _lateness(self, plan: Assignment, waits: Mapping[str, float], now: float) -> float:
        if self.deadline is None:
            return 0.0
        finish: dict[str, float] = {}
        for task in self.plan_set.problem.tasks:
            if task.name in self._ends:
                finish[task.name] = max(now, self._ends[task.name])
                continue
            pick = plan.get(task.name)
            start = max([now, *(finish[name] for name in task.follows)])
            finish[task.name] = start + (pick.latency + pick.wait(waits) if pick else task.fixed_latency)
        return max(finish.values(), default=now) - self.deadline - 1e-6

    def _detour(self, step: str, avoid: Collection[str]) -> Pick | None:
        barred = {*avoid, *(name for name, pressure in self._pressures.items() if pressure.outage)}
        sent = self.chosen.pop(step, None), self._ends.pop(step, None)
        picks = [
            p
            for p in self.plan_set.tasks[step].avoiding(barred)
            if self._within_limits({**self._plan, step: p})
        ]
        if sent[0] and sent[1] is not None:
            self.chosen[step], self._ends[step] = sent[0], sent[1]
        waits = {name: pressure.wait for name, pressure in self._pressures.items()}
        priorities = self.plan_set.problem.priorities
        loaded = [(replace(pick, latency=pick.latency + pick.wait(waits)), pick) for pick in picks]
        return min(loaded, key=lambda pair: [pair[0].on(axis) for axis in priorities], default=(None, None))[
            1
        ]

    def _down(self, pick: Pick) -> list[str]:
        return [use.backend for use in pick.uses if self._pressures[use.backend].outage]

    def _closed(self, pick: Pick) -> list[str]:
        """An ejected backend is still tried by a step that has no other: it may have recovered."""
        return [name for name in self._down(pick) if self._pressures[name].outage is not Outage.EJECTED]

    def _commit(self, step: str, pick: Pick, tier: Tier, now: float, cause: str | None = None) -> Pick:
        self.chosen[step] = pick
        self._ends[step] = now + pick.latency + pick.wait({n: p.wait for n, p in self._pressures.items()})
        self.step_tiers[step] = name = tier_name(tier) if tier else NORMAL
        if (severity := sum(tier.values())) > self._severity:
            self._severity, self.tier, self.reason = severity, name, cause or self._describe()
        return pick

    def _unavailable(self, backends: list[str]) -> RunError:
        pressure = self._pressures[backends[0]]
        message = f"{self._describe()}, and no other backend is within the objective"
        if pressure.outage is Outage.WITHDRAWN:
            return RunError(Code.BACKEND_WITHDRAWN, message)
        if pressure.outage is Outage.FULL:
            return RunError(Code.OVERLOADED, message, retry_after=min(pressure.wait / 2, 60))
        return RunError(Code.BACKEND_UNAVAILABLE, message, retry_after=START_RETRY_SECONDS)

    def _describe(self) -> str:
        clauses = []
        for name, pressure in self._pressures.items():
            if name not in self._watched:
                continue
            if pressure.outage:
                clauses.append(f"{name} {pressure.outage.value}")
            elif pressure.wait:
                wait = float(f"{pressure.wait:.2g}")  # shown as 110, not 1.1e+02
                clauses.append(f"a call to {name} would wait about {wait:g}s")
            elif pressure.level:
                short = self._allotment and name in self._allotment.prices
                clauses.append(
                    f"{name} has more demand than room" if short else f"{name} had a queue moments ago"
                )
        return "; ".join(clauses) or "the run is short of time"


def _toll(picks: Iterable[Pick], prices: Mapping[str, float]) -> float:
    return sum(pick.chance * use.seconds * prices.get(use.backend, 0) for pick in picks for use in pick.uses)


def _chance_within(limit: float, expected: float) -> float:
    if expected <= 0:
        return 1.0
    return math.erfc((math.log(expected / limit) / SPREAD - SPREAD / 2) / math.sqrt(2)) / 2
