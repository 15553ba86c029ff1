"""`forEach` and `repeat` around a workflow. Each turn adds a copy of the body to the run's own steps.

A copy is a step like any other, so it is demanded, repaired, recorded and recalled as they are. A loop can
be begun again at any time: it finds the turns that are done, and goes on from the first that is not.
"""

from collections.abc import Callable, Mapping
from typing import Any

from shunter.engine.loops import items_of, unfinished
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.bodies import body_of, copied, planned_name, turns_of
from shunter.spec.graph.demand import Demand
from shunter.spec.graph.graph import Graph, Node, Reads
from shunter.spec.graph.templates import Reference, Scope, TemplateError
from shunter.spec.kinds.step import ForEach, Repeat, Step

MAX_COPIES = 10_000  # of steps, in one run

Add = Callable[[Mapping[str, Node]], None]  # makes steps a part of the run


class _Item(Reference):
    def __init__(self, step: str, index: int) -> None:
        super().__init__(step)
        self._index = index

    def value(self, scope: Scope) -> Any:
        return super().value(scope)[self._index]


class WorkflowLoop:
    def __init__(self, graph: Graph, node: Node, run: Scope, demand: Demand) -> None:
        """`run` is the whole run's scope."""
        self._graph, self._node, self._run, self._demand = graph, node, run, demand
        self._name, self._turns = planned_name(node.step.name), turns_of(node.step.name)
        self._suffix = node.step.name.removeprefix(self._name)
        self._body = body_of(graph, self._name)
        self._awaited: set[str] = set()
        self.begun = 0  # turns

    def advance(self, scope: Scope, add: Add) -> Any | None:
        """References to its output, or None while it waits. It is due again once a turn has ended."""
        step = self._node.step
        if step.for_each:
            return self._for_each(step.for_each, scope, add)
        assert step.repeat is not None
        return self._repeat(step.repeat, scope, add)

    def _for_each(self, loop: ForEach, scope: Scope, add: Add) -> list[Reference] | None:
        count = len(items_of(self._node, loop, scope))
        if not self.begun and count * len(self._body) > MAX_COPIES:
            raise too_many_copies()
        self._awaited = {name for name in self._awaited if name not in self._run.steps}
        while self.begun < count and len(self._awaited) < loop.concurrency:
            self._begin(add, item=_Item(f"{self._name}__in{self._suffix}", self.begun))
        return None if self._awaited else [self._result(turn) for turn in range(count)]

    def _repeat(self, loop: Repeat, scope: Scope, add: Add) -> Reference | None:
        while self._awaited <= self._run.steps.keys():
            last = self._result(self.begun - 1) if self.begun else None
            if last and self._is_done(scope):
                return last
            if self.begun == loop.max_iterations:
                raise unfinished(loop)
            if (
                last
                and loop.delay
                and (pause := f"{self._node.step.name}[{self.begun}]") not in self._run.steps
            ):
                step = Step.model_construct(name=pause, value=True, agent=self._name)
                add({pause: Node(step, None, {"delay": loop.delay}, None, Reads(), Reads(last.steps))})
                self._await(pause)
            else:
                self._begin(add, previous=last)
        return None

    def _is_done(self, scope: Scope) -> bool:
        turn = self.begun - 1
        previous = self._result(turn - 1).value(self._run) if turn else None
        scope = scope.plus(index=turn, previous=previous, output=self._result(turn).value(self._run))
        try:
            return bool(self._node.parts["until"].value(scope))
        except TemplateError as error:
            raise TemplateError(f"has an until that {error}") from None

    def _begin(self, add: Add, **names: Any) -> None:
        turn, self.begun = self.begun, self.begun + 1
        (result,) = self._result(turn).steps
        if result not in self._demand.nodes:
            copies = (
                copied(self._graph, n, [*self._turns, turn], names | {"index": turn}) for n in self._body
            )
            add({copy.step.name: copy for copy in copies})
        if result not in self._run.steps:
            self._await(result)

    def _await(self, name: str) -> None:
        self._awaited.add(name)
        self._demand.want(name, self._node.step.name)

    def _result(self, turn: int) -> Reference:
        return Reference(f"{self._name}__all{self._suffix}[{turn}]")


def too_many_copies() -> RunError:
    message = f"loops around workflows would give the run more than {MAX_COPIES:,} steps"
    return RunError(Code.LIMIT_EXCEEDED, message)
