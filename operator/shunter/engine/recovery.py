"""After a tool rejects its arguments: who wrote them, what used them, and how the rest should now run."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from shunter.engine.next_try import Chances, ranked
from shunter.engine.plan_selector import PlanSelector
from shunter.engine.plan_set import MAX_REPLANNED_OPTIONS
from shunter.planner.problem import Assignment, Axis, Pick, Problem, Task
from shunter.planner.replan import replan
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope


def writers(nodes: Mapping[str, Node], originals: Mapping[str, Node], step: str, scope: Scope) -> list[str]:
    """The model steps whose outputs reach the step's call, directly or through `value` steps.

    If there are none and the step was added, its arguments were written by whatever added it.
    """
    found = _behind(nodes, nodes[step], scope)
    if found or not nodes[step].arguments:
        return found
    owner = originals[name := step.rpartition(".")[0]]
    if owner.step.llm:
        return [name]
    return writers({**nodes, name: owner}, originals, name, scope) if "value" in owner.parts else []


def _behind(nodes: Mapping[str, Node], reader: Node, scope: Scope) -> list[str]:
    found, seen, pending = [], set(), list(reader.data)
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


def tainted(
    nodes: Mapping[str, Node], originals: Mapping[str, Node], sources: Collection[str]
) -> tuple[set[str], set[str]]:
    """`sources`, and every step that reads one of them in any way. Coming `after` one is no use of it.

    The second set has those among them that must grow, loop or be tried afresh, since their `originals` read
    what is taken back. The steps that they added are in the first.
    """
    readers, redoers = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name, node in nodes.items():
        for parent in (*node.data, *node.gate.steps, *(node.lazy if node.step.grow else ())):
            readers[parent].append(name)
    for name, node in originals.items():
        # A loop's result may no longer be one at which it would have ended.
        for parent in (*node.data, *node.gate.steps, *(nodes[name].data if node.has_body else ())):
            redoers[parent].append(name)
    found, undone = set[str](), originals.keys() & sources
    pending = [*sources, *_added_by(undone, nodes)]
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            undone |= (fresh := {*redoers[name]} - undone)
            pending += [*readers[name], *fresh, *_added_by(fresh, nodes)]
    return found, undone | (originals.keys() & _added_by(undone, nodes))


def _added_by(owners: Collection[str], nodes: Mapping[str, Node]) -> list[str]:
    prefixes = tuple(f"{owner}." for owner in owners)
    return [name for name in nodes if name.startswith(prefixes)] if prefixes else []


def complaint_about(rejection: str) -> str:
    return f"A tool was called with that answer and rejected it: {rejection}\nAnswer again."


def plan_repair(
    selector: PlanSelector,
    nodes: Mapping[str, Node],
    redo: Mapping[str, Sequence[str]],
    done: Collection[str],
    spent: float,
    now: float,
    *,
    tries: int,
) -> Assignment | None:
    """Picks for all that is not `done`, within the time and money left, or None if there are none.

    `redo` has the options whose answers were rejected, in order, for each step that is to run again. Each
    gets the best of its next `tries`, or where the rest of the run cannot then be afforded, a lesser one.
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
    room: dict[Axis, float] = {axis: limit for axis, limit in limits if axis is not Axis.LOSS}
    rankings = {}
    for step, failures in redo.items():
        llm = nodes[step].step.llm
        assert llm is not None
        chances = Chances({one.key: one for one in selector.plan_set.menus[step]}, llm.temperature != 0)
        best = ranked(menus[step], chances, failures, tries, problem.optimize, room)
        rankings[step] = [*best, next((pick for pick in best if pick.key == failures[0]), best[0])]
    for place in range(max(map(len, rankings.values()))):
        fixed = {step: (picks[min(place, len(picks) - 1)],) for step, picks in rankings.items()}
        if found := replan(_remaining(problem, menus | fixed, limits)):
            originals = {step: selector.plan_set.tasks[step] for step in found}
            return {
                step: next(p for p in task.picks + task.standbys if p.key == found[step].key)
                for step, task in originals.items()
            }
    return None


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
