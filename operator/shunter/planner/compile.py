"""Compiles a workflow into a bundle: a plan for each goal, language and load tier."""

import json
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

from shunter.planner.case import Case
from shunter.planner.cases import cases_for
from shunter.planner.effort import Effort
from shunter.planner.evidence import Evidence
from shunter.planner.infeasible import explain_infeasible, nearest_limits
from shunter.planner.options import ASSUMED_SPEED
from shunter.planner.problem import Problem
from shunter.planner.sources import Sources
from shunter.planner.tiers import MAX_TIERS, Loading, TierPolicy, pace_for, tiers_for
from shunter.spec.formats.bundle import GENERAL, MAX_BYTES, Bundle, Endpoint, Release, publish
from shunter.spec.formats.plans import Goal, Option, Pace, Plan, Tier
from shunter.spec.graph.build import build_graph
from shunter.spec.kinds.problems import Problem as SpecProblem
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.status import Reason

# Tiers times options (and four more for each step), over all goals and languages. Past it, fewer tiers.
WORK_BUDGET = 200_000

T = TypeVar("T")


@dataclass(frozen=True)
class Compiled:
    release: Release
    cases: tuple[Case, ...]  # one for each of the bundle's goals, in the same order


def compile_workflow(
    sources: Sources, now: float, policy: TierPolicy | None = None, effort: Effort | None = None
) -> Compiled:
    """Raises SpecError if the workflow cannot be served."""
    effort = effort or Effort()
    sources = sources.inlined()
    graph = build_graph(sources.workflow.spec, as_written=False)
    sources.require_backends()
    evidence, policy = Evidence(sources.profiles, sources.stale), policy or TierPolicy()
    cases = cases_for(graph, sources.backends, evidence, sources.options)
    rows = _normal_rows(cases, effort)

    whole = (case for case in cases if case.outputs == cases[0].outputs)  # these have every step
    used = {
        use.backend
        for case in whole
        for field in case.catalogue.values()
        for o in field.menu
        for use in o.uses
    }
    speeds = {name: evidence.speed(name) or ASSUMED_SPEED for name in sources.backends if name in used}
    main = cases[0].assignment(rows[0].normal.steps)
    paces = {name: pace_for(name, speed, cases[0].problem, main, policy) for name, speed in speeds.items()}
    priorities = {n: Endpoint.of(sources.backends[n]).priority_for(graph.spec.priority) for n in speeds}
    loading = Loading(policy, priorities, paces, speeds)
    work = sum(len(task.picks) + 4 for case in cases for task in case.problem.tasks)
    tiers = tiers_for(list(paces), max(1, min(WORK_BUDGET // max(1, work), MAX_TIERS)))
    for done, tier in enumerate(tiers[1:], 1):
        if effort.seconds_left <= 0:  # a tier that is left out takes the plan of the nearest that is not
            tiers, rows[0].plans[0] = tiers[:done], _marked(rows[0].normal, 0.0, True)
            break
        for row in rows:
            row.add(partial(loading.apply, tier=tier, normal=row.normal))

    while True:
        release = publish(_bundle(sources, cases, paces, tiers, [row.plans for row in rows]), now)
        if (size := len(release.text.encode())) <= MAX_BYTES:
            return Compiled(release, cases)
        if len(tiers) == 1:
            raise _too_large(size)
        tiers = tiers[: len(tiers) // 2]


def _too_large(size: int) -> SpecError:
    message = (
        f"the workflow and its plans take {size:,} bytes or more and a ConfigMap holds {MAX_BYTES:,}; "
        "split the workflow, or shorten its prompts"
    )
    return SpecError(Reason.PLAN_TOO_LARGE, [SpecProblem(("spec",), message)])


def _normal_rows(cases: Sequence[Case], effort: Effort) -> list["_Row"]:
    rows, infeasible = [], []
    distinct, size = set(), 0
    for case in cases:
        row = _Row(case, effort)
        rows.append(row)
        if (plan := row.add(lambda problem: problem)) is None:
            infeasible.append(case)
        elif (steps := json.dumps(plan.steps, separators=(",", ":"), ensure_ascii=False)) not in distinct:
            distinct.add(steps)
            if (size := size + len(steps)) > MAX_BYTES:  # there is no use in planning the rest
                raise _too_large(size)
    if infeasible:
        raise explain_infeasible(infeasible, effort)
    return rows


class _Row:
    """One case's plans, a tier at a time."""

    def __init__(self, case: Case, effort: Effort) -> None:
        self.case, self._effort = case, effort
        self.plans: list[Plan | None] = []
        self._made: dict[tuple[str, ...], Plan] = {}

    @property
    def normal(self) -> Plan:
        assert self.plans[0] is not None
        return self.plans[0]

    def add(self, pose: Callable[[Problem], Problem | None]) -> Plan | None:
        self.plans.append(self._plan(pose))
        return self.plans[-1]

    def _plan(self, pose: Callable[[Problem], Problem | None]) -> Plan | None:
        """A limit that only assumed figures break refuses nothing: the plan comes as near to it as it can."""
        if (problem := pose(self.case.problem)) is None:
            return None
        solve = self._effort.solve
        solution = solve(problem)
        if solution is None and (evidenced := pose(self.case.evidenced_problem)) and solve(evidenced):
            problem = replace(problem, limits=tuple(nearest_limits([problem], self._effort).items()))
            solution = solve(problem)
        if solution is None:
            return None
        keys = {name: pick.key for name, pick in solution.assignment.items()}
        if (identity := tuple(keys.values())) not in self._made:
            self._made[identity] = self.case.plan(keys)
        if solution.bound is None and not solution.cut_short:
            return self._made[identity]
        gap = 0.0 if solution.bound is None else problem.gap(solution.assignment, solution.bound)
        return _marked(self._made[identity], math.ceil(gap * 1e4 - 0.01) / 1e4, solution.cut_short)


def _marked(plan: Plan, gap: float, cut_short: bool) -> Plan:
    if gap <= plan.gap and cut_short <= plan.cut_short:
        return plan
    return plan.model_copy(update={"gap": max(gap, plan.gap), "cut_short": cut_short or plan.cut_short})


class _Shelf(Generic[T]):
    """Keeps one copy of each distinct item."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self._places: dict[Hashable, int] = {}

    def place_of(self, item: T, identity: Hashable) -> int:
        if identity not in self._places:
            self._places[identity] = len(self.items)
            self.items.append(item)
        return self._places[identity]


def _shelved(plans: _Shelf[Plan], plan: Plan) -> int:
    """A plan that several tiers or goals share carries the widest of their gaps."""
    place = plans.place_of(plan, (*plan.steps.items(), plan.quality, plan.latency_seconds, plan.cost))
    plans.items[place] = _marked(plans.items[place], plan.gap, plan.cut_short)
    return place


def _bundle(
    sources: Sources,
    cases: Sequence[Case],
    paces: Mapping[str, Pace],
    tiers: Sequence[Tier],
    table: Sequence[Sequence[Plan | None]],
) -> Bundle:
    plans, menus = _Shelf[Plan](), _Shelf[list[Option]]()
    goals = []
    step_menus: dict[str, dict[str, int]] = {GENERAL: {}}
    for case, row in zip(cases, table, strict=True):
        places = [_shelved(plans, plan) if plan else None for plan in row[: len(tiers)]]
        goals.append(
            Goal(
                outputs=list(case.outputs),
                language=case.language,
                alternatives=dict(case.alternatives),
                plans=places,
            )
        )
        for name, field in case.catalogue.items() if case.outputs == cases[0].outputs else ():
            place = menus.place_of(field.menu, tuple(option.model_dump_json() for option in field.menu))
            if step_menus[GENERAL].get(name) != place:
                step_menus.setdefault(case.language or GENERAL, {})[name] = place
    return Bundle(
        namespace=sources.workflow.namespace,
        name=sources.workflow.name,
        workflow=sources.workflow.spec,
        backends={name: sources.endpoint(name) for name in sources.backends},
        paces=dict(paces),
        menus=menus.items,
        step_menus=step_menus,
        tiers=[dict(tier) for tier in tiers],
        plans=plans.items,
        goals=goals,
    )
