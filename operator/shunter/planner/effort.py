"""Shares a fixed amount of work among all the problems of one workflow.

Each problem goes to the re-planner, whose second search proves most small plans optimal. What that leaves
open goes to the ILP. Both draw on allowances that are counted, not timed, so equal workflows get equal plans;
the problems that are posed first, those of the normal tier, have first call on them.
"""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import replace

from shunter.planner.problem import Assignment, Axis, Problem, Solution
from shunter.planner.replan import Estimate, estimate

TIME_LIMIT_SECONDS = 60.0  # for all the plans of a workflow; a safety net

SMALL = 16  # model steps; up to here the aim is the optimum itself
GOOD_ENOUGH = 1e-3  # the gap at which work on a larger problem stops

# The second search is counted in partial plans.
PROOF_ALLOWANCE = 300_000
MAX_PROOF = 25_000  # and a fifth of it for a larger problem
MIN_PROOF = 600  # even once the allowance is spent

# The ILP is counted in the size of the problems that it is given: options, plus ten for each step.
ILP_ALLOWANCE = 10_000
MAX_ILP_SIZE = 5000
ILP_NODES_BY_SIZE = 1_000_000  # a search's node limit times its size, and again a fifth for a larger problem


class Effort:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._stop_at = clock() + TIME_LIMIT_SECONDS
        self._proof_left, self._ilp_left = PROOF_ALLOWANCE, ILP_ALLOWANCE
        self._solved: dict[Hashable, Solution | None] = {}

    @property
    def seconds_left(self) -> float:
        return self._stop_at - self._clock()

    def solve(self, problem: Problem) -> Solution | None:
        """None if there is no plan within the limits or, on a large problem, none could be found."""
        unbound = problem.best_on(*problem.priorities, *Axis)
        # Off the critical path, the fastest option may waste money.
        if problem.optimize is not Axis.LATENCY and not problem.broken(unbound):
            return Solution(unbound)
        identity = _identity(problem)  # goals, languages and tiers often pose the same problem
        if identity not in self._solved:
            self._solved[identity] = _settled(problem, self._search(problem))
        return self._solved[identity]

    def _search(self, problem: Problem) -> Solution | None:
        late = self.seconds_left <= 0
        small = sum(len(task.picks) > 1 for task in problem.tasks) <= SMALL
        partials = max(MIN_PROOF, min(MAX_PROOF if small else MAX_PROOF // 5, self._proof_left // 12))
        width = partials // len(problem.tasks) if problem.tasks else 1
        found = estimate(problem, 0 if late or width < 16 else width, thorough=small)
        self._proof_left -= found.partials
        if found.proven:
            return None if found.assignment is None else Solution(found.assignment)

        best = _any_plan(problem) if found.assignment is None else found.assignment
        size = sum(len(task.picks) + 10 for task in problem.tasks)
        wanted = best is None or small or problem.gap(best, found.bound) > GOOD_ENOUGH
        # A refusal costs more than a gap does, so a problem with no plan may overdraw.
        affordable = size <= min(MAX_ILP_SIZE, self._ilp_left + (ILP_ALLOWANCE if best is None else 0))
        if late or not (wanted and affordable):
            return None if best is None else Solution(best, found.bound, late)
        self._ilp_left -= size
        nodes = (ILP_NODES_BY_SIZE if small else ILP_NODES_BY_SIZE // 5) // size
        return self._by_ilp(problem, replace(found, assignment=best), nodes, small)

    def _by_ilp(self, problem: Problem, found: Estimate, nodes: int, small: bool) -> Solution | None:
        from shunter.planner import ilp  # most workflows never need its time and memory

        solution = ilp.solve(
            problem,
            self.seconds_left,
            nodes,
            incumbent=found.assignment,
            break_ties=small or problem.optimize is Axis.LATENCY,
        )
        if solution is None or solution.bound is None:
            return solution
        return replace(solution, bound=max(solution.bound, found.bound))


def _any_plan(problem: Problem) -> Assignment | None:
    """A limit that can only just be met is easier to find as the objective."""
    for axis, _ in problem.limits:
        others = tuple(limit for limit in problem.limits if limit[0] is not axis)
        found = estimate(Problem(problem.tasks, axis, others)).assignment
        if found is not None and not problem.broken(found):
            return found
    return None


def _settled(problem: Problem, solution: Solution | None) -> Solution | None:
    """Where the search was indifferent between equally cheap options, takes the more accurate one."""
    if solution is None or problem.optimize is not Axis.LATENCY:
        return solution
    chosen = dict(solution.assignment)
    tails = problem.tails(chosen)
    end = problem.predict(chosen)[Axis.LATENCY]
    finish: dict[str, float] = {}
    for task in problem.tasks:
        start = max((finish[name] for name in task.follows), default=0.0)
        for pick in task.picks:
            own, ends = chosen[task.name], start + pick.latency + tails[task.name]
            if (
                pick.loss < own.loss
                and pick.cost <= own.cost
                and (ends <= end or math.isclose(ends, end, rel_tol=1e-12))
            ):
                chosen[task.name] = pick
        finish[task.name] = start + task.latency_in(chosen)
    return replace(solution, assignment=chosen)


def _identity(problem: Problem) -> Hashable:
    tasks = tuple(
        (t.name, t.follows, t.fixed_latency, *((p.key, p.loss, p.cost, p.latency, p.score) for p in t.picks))
        for t in problem.tasks
    )
    return tasks, problem.optimize, problem.limits
