"""After a tool rejects its arguments: who wrote them, what used them, and how the rest should now run."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from shunter.engine.plan_selector import PlanSelector
from shunter.engine.plan_set import MAX_REPLANNED_OPTIONS
from shunter.planner.problem import Assignment, Axis, Pick, Problem, Task
from shunter.planner.replan import replan
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope


def writers(nodes: Mapping[str, Node], step: str, scope: Scope) -> list[str]:
    """The model steps whose outputs reach the step's call, directly or through `value` steps."""
    found, seen, pending = [], set(), list(nodes[step].data)
    while pending:
        name = pending.pop()
        if name in scope.steps and name not in scope.skipped and name not in seen:
            seen.add(name)
            node = nodes[name]
            if node.step.llm and (scope.steps[name]["output"] or not node.step.for_each):
                found.append(name)
            elif "value" in node.parts:
                pending += node.data
    return sorted(found)


def tainted(graph: Graph, sources: Collection[str]) -> set[str]:
    """`sources`, and every step that reads one of them in any way. Coming `after` one is no use of it."""
    found = set(sources)
    for name, node in graph.nodes.items():
        if not found.isdisjoint((*node.data, *node.gate.steps, *node.lazy)):
            found.add(name)
    return found


def plan_repair(
    selector: PlanSelector,
    redo: Collection[str],
    done: Collection[str],
    spent: float,
    now: float,
    *,
    last: bool,
) -> Assignment | None:
    """Picks for all that is not `done`, within the time and money left, or None if there are none.

    Each step in `redo` goes to the next stronger model, or on the `last` try to its best option of all.
    Where that cannot be afforded, it falls back towards the option that it had.
    """
    problem, (waits, down) = selector.plan_set.problem, selector.conditions(now)
    left = {
        Axis.COST: -spent,
        Axis.LOSS: -sum(pick.loss for step, pick in selector.chosen.items() if step in done),
    }
    limits = tuple(
        (axis, (selector.deadline or now) - now if axis is Axis.LATENCY else limit + left[axis])
        for axis, limit in problem.limits
    )
    menus = {
        task.name: tuple(
            replace(pick, latency=pick.latency + pick.wait(waits))
            for pick in task.avoiding(down) or task.picks
        )
        for task in problem.tasks
        if task.name not in done
    }
    if (
        sum(map(len, menus.values())) > MAX_REPLANNED_OPTIONS
    ):  # too slow for the event loop: the rest stay put
        kept = {
            step: tuple(p for p in menus[step] if p.key == pick.key)
            for step, pick in selector.plan_set.normal.items()
            if step in menus
        }
        menus |= {step: picks for step, picks in kept.items() if picks and step not in redo}
    used = {**selector.plan_set.normal, **selector.chosen}  # a replay recalls an answer without choosing
    ladders = {step: list(_ladder(menus[step], used[step], last)) for step in redo}
    for rung in range(max(map(len, ladders.values()))):
        fixed = {step: (ladder[min(rung, len(ladder) - 1)],) for step, ladder in ladders.items()}
        if found := replan(_remaining(problem, menus | fixed, limits)):
            originals = {step: selector.plan_set.tasks[step] for step in found}
            return {
                step: next(p for p in task.picks + task.standbys if p.key == found[step].key)
                for step, task in originals.items()
            }
    return None


def _ladder(picks: tuple[Pick, ...], failed: Pick, last: bool) -> Iterator[Pick]:
    stronger = sorted(
        (pick for pick in picks if pick.loss < failed.loss), key=lambda pick: (pick.loss, pick.cost)
    )
    unverified = [pick for pick in stronger if pick.verifier == "none"]
    yield from unverified[-1:] if unverified and not last else stronger
    yield next((pick for pick in picks if pick.key == failed.key), picks[0])


def _remaining(
    problem: Problem, menus: Mapping[str, tuple[Pick, ...]], limits: tuple[tuple[Axis, float], ...]
) -> Problem:
    tasks = (
        Task(
            task.name, task.follows, menus.get(task.name, ()), task.fixed_latency if task.name in menus else 0
        )
        for task in problem.tasks
    )
    return Problem(tuple(tasks), problem.optimize, limits)
