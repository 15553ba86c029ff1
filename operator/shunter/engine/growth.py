"""Admits the steps that a step has returned: checks them, bounds them, and plans them with what is left."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shunter.engine.context import RunContext
from shunter.engine.plan_selector import PlanSelector
from shunter.engine.request_graph import improvised
from shunter.engine.state import PlanProgress
from shunter.planner.problem import Axis, quality_of
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Graph, Node, OutputNode, Reads
from shunter.spec.graph.growth import Growth, GrowthError, grown
from shunter.spec.graph.templates import Reference

MAX_DEPTH = 16


class Grower:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._added: Counter[str] = Counter()  # under each step that has grown, at any depth
        self._limits: dict[str, int] = {}
        self.said: dict[str, Any] = {}  # what each of them returned

    def __contains__(self, step: str) -> bool:
        return step in self._limits

    def grow(self, node: Node, given: Any, now: float) -> tuple[Node, Mapping[str, Node]]:
        """The node that takes this one's place and yields the result, and the nodes to add."""
        name, loaded = node.step.name, self._context.loaded
        self._count(node, given)
        self.said[name] = given
        try:
            growth = grown(node, given, loaded.graph.templates)
        except GrowthError as error:
            raise RunError(Code.INVALID_OUTPUT, f"it {error}") from None
        language = self._context.selector.plan_set.language
        # A run that is resumed has since spent more, so it plans with what was left the first time.
        checkpoints = self._context.checkpoints
        before = checkpoints.noted("grown", name) if checkpoints else None
        left = self._left(name.partition(".")[0], now) if before is None else before
        plan_set = improvised(
            loaded.bundle, self._graph(growth, left), ["result"], language, growth.templates
        )
        if plan_set is None:
            raise RunError(
                Code.LIMIT_EXCEEDED, "the steps that it added do not fit in what is left of the objective"
            )
        traffic = self._context.ports.traffic
        admitted = None if before is None else PlanProgress(traffic.rng.random(), 0, None, {}, {}, {})
        selector = PlanSelector(loaded, plan_set, traffic, now, admitted)
        if checkpoints and before is None:
            checkpoints.note("grown", name, left)
        self._context.selector.adopt(selector)
        self._context.added |= dict.fromkeys(growth.nodes, selector)
        return node.as_value(Reference(growth.result), Reads((growth.result,))), growth.nodes

    def take_back(self, owner: str) -> list[str]:
        """Frees what the steps that it added had been allowed, and returns their names."""
        context, parts, count = self._context, owner.split("."), self._added[owner]
        for depth in range(1, len(parts)) if owner in self else ():
            self._added[".".join(parts[:depth])] -= count
        names = [name for name in context.added if name.startswith(f"{owner}.")]
        for name in names:
            selector = context.added.pop(name)
            selector.chosen.pop(name, None)
            selector.settled(name, context.clock())
        for name in (owner, *names):
            for known in (self._added, self._limits, self.said):
                known.pop(name, None)
        return names

    def _count(self, node: Node, given: Any) -> None:
        assert node.step.grow is not None
        parts = node.step.name.split(".")
        if len(parts) > MAX_DEPTH:
            raise RunError(Code.LIMIT_EXCEEDED, f"steps have added steps more than {MAX_DEPTH} deep")
        self._limits[node.step.name] = node.step.grow.max_steps
        listed = given.get("steps") if isinstance(given, dict) else None
        for owner in (".".join(parts[: depth + 1]) for depth in range(len(parts))):
            self._added[owner] += len(listed) if isinstance(listed, list) else 0
            if self._added[owner] > self._limits[owner]:
                message = (
                    f"{owner} would add {self._added[owner]} steps, and its maxSteps is {self._limits[owner]}"
                )
                raise RunError(Code.LIMIT_EXCEEDED, message)

    def _graph(self, growth: Growth, left: Mapping[str, Any]) -> Graph:
        """The added steps alone. Those of the workflow that they read are in its own plan already."""

        def inside(reads: Reads) -> Reads:
            return Reads(tuple(name for name in reads.steps if name in growth.nodes))

        nodes = {
            n: replace(node, gate=inside(node.gate), needs=inside(node.needs), lazy=())
            for n, node in growth.nodes.items()
        }
        spec = self._context.loaded.graph.spec
        spec = spec.model_copy(update={"objective": spec.objective.model_copy(update=left)})
        return Graph(spec, nodes, {"result": OutputNode(None, Reads((growth.result,)))})

    def _left(self, root: str, now: float) -> dict[str, Any]:
        """The objective's limits, less what has been used and what the plans so far still count on."""
        context, main = self._context, self._context.selector
        limits, changes = dict(main.plan_set.problem.limits), dict[str, Any]()
        selectors = {main, *context.added.values()}
        if Axis.COST in limits:
            promised = sum(
                p.cost for c in selectors for name, p in c.plan_set.normal.items() if name not in c.chosen
            )
            changes["max_cost"] = max(0.0, limits[Axis.COST] - context.state.spent - promised)
        if Axis.LOSS in limits:
            lost = sum(c.chosen.get(name, p).loss for c in selectors for name, p in c.plan_set.normal.items())
            changes["min_quality"] = min(1.0, quality_of(limits[Axis.LOSS] - lost))
        if main.deadline is not None:
            after = {root: 0.0}
            for task in main.plan_set.problem.tasks:
                if starts := [after[name] for name in task.follows if name in after]:
                    pick = main.plan_set.normal.get(task.name)
                    after[task.name] = max(starts) + (pick.latency if pick else task.fixed_latency)
            changes["deadline"] = f"{max(0.001, main.deadline - now - max(after.values())):.3f}s"
        return changes
