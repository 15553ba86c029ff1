"""What one run knows so far, and what follows from it without any call. Nothing here waits or does I/O."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from shunter.engine.fallback import fallback_for
from shunter.engine.record import Status, StepRecord
from shunter.engine.request_graph import RequestGraph
from shunter.engine.step_executor import checked
from shunter.engine.workflow_loop import MAX_COPIES, WorkflowLoop, too_many_copies
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.bodies import planned_name
from shunter.spec.graph.demand import Demand, Phase
from shunter.spec.graph.graph import Node, Reads
from shunter.spec.graph.templates import Scope, Template, TemplateError, evaluate
from shunter.spec.kinds.problems import suggestion

# A step's output if it is known without running it, as in a replay.
Recall = Callable[[Node, Scope], tuple[Any] | None]


class Progress:
    def __init__(
        self,
        request_graph: RequestGraph,
        inputs: Mapping[str, Any],
        given: Mapping[str, Any],
        on_settled: Callable[[str], None],
        recall: Recall | None = None,
    ) -> None:
        self.request_graph = request_graph
        self.scope = Scope(inputs)
        self.demand = Demand(request_graph.graph, request_graph.outputs)
        self.records = {step.name: StepRecord(step.name) for step in request_graph.graph.spec.steps}
        self.originals: dict[str, Node] = {}  # of steps that grew, looped or fell back, and are now values
        self._loops: dict[str, WorkflowLoop] = {}
        self._copies = 0
        self._given = given
        self._on_settled = on_settled
        self._recall = recall

    def advance(self) -> list[Node]:
        """Resolves conditions and values for as long as it can, and returns the steps that need more."""
        ready = []
        self.require_inputs()
        while node := self.demand.pop():
            with self.blaming(node.step.name):
                needs_more = self.resolve(node)
            self.require_inputs()
            if needs_more:
                ready.append(node)
        places = (
            self.request_graph.places
        )  # where capacity is short, the author's order is then the order served
        return sorted(ready, key=lambda node: places.get(node.step.name, len(places))) if ready[1:] else ready

    def resolve(self, node: Node) -> bool:
        """Settles or opens a step that is due, if that takes no call. Returns whether it is left to run."""
        name = node.step.name
        if self.demand.phase[name] is Phase.GATED:
            assert node.when is not None
            if node.when.value(self.scope_of(node, gating=True)):
                self.demand.open(name)
            else:
                self.scope.skipped.add(name)
                self.settle(name, None, Status.SKIPPED)
        elif node.has_body:
            self._go_round(node)
        elif node.supplied:
            self.records[name].supplied = True
            self.settle(name, self._given[name])
        else:
            try:
                return self._work_out(node)
            except (RunError, TemplateError) as error:
                if not self.fall_back(name, error):
                    raise
        return False

    def _work_out(self, node: Node) -> bool:
        name, step = node.step.name, node.step
        if "value" in node.parts and not (step.for_each or step.repeat or step.grow):
            self.settle(name, checked(node, evaluate(node.parts["value"], self.scope_of(node))))
        elif self._recall and (known := self._recall(node, self.scope)):
            self.settle(name, known[0])
        else:
            self.records[name].fields = node.fields
            return True
        return False

    def _go_round(self, node: Node) -> None:
        name = node.step.name
        if name not in self._loops:
            self._loops[name] = WorkflowLoop(self.request_graph.graph, node, self.scope, self.demand)
        loop = self._loops[name]
        output = loop.advance(self.scope_of(node), self._add_copies)
        self.records[name].iterations = loop.begun
        if output is not None:
            self.add(node.as_value(output, Reads.of(output)), {})

    def _add_copies(self, copies: Mapping[str, Node]) -> None:
        """A step of a loop's body is listed as it is written only until it has a copy."""
        self._copies += len(copies)
        if self._copies > MAX_COPIES:
            raise too_many_copies()
        self.demand.put(copies)
        for name, copy in copies.items():
            self.records.setdefault(name, StepRecord(name))
            if copy.around:
                self.records.pop(planned_name(name), None)

    def fall_back(self, name: str, error: BaseException | None) -> bool:
        """Whether the step's `onError` takes over after that error."""
        if fallback := fallback_for(self.demand.nodes[name], error, self.records[name]):
            self.add(fallback, {})
        return fallback is not None

    def scope_of(self, node: Node, *, gating: bool = False) -> Scope:
        scope = self.scope if node.aliases is None else self.scope.renamed(node.aliases)
        if node.names:
            scope = scope.plus(**evaluate(node.names, self.scope))
        if node.arguments is None or (gating and node.when and "arguments" not in node.when.code):
            return scope
        arguments = evaluate(node.arguments, self.scope)
        if node.parameters and (violation := node.parameters.violation(arguments)):
            raise RunError(Code.INVALID_OUTPUT, f"its arguments break its template's parameters: {violation}")
        return scope.plus(arguments=arguments)

    def settle(self, name: str, output: Any, status: Status = Status.SUCCEEDED) -> None:
        self.scope.steps[name] = {"output": output}
        self.records[name].status = status
        self.demand.settle(name)
        self._on_settled(name)

    def add(self, node: Node, added: Mapping[str, Node]) -> None:
        """`node` takes the place of the step of its name. What an earlier growth spent stays on record."""
        self.originals[node.step.name] = self.demand.nodes[node.step.name]
        self.records |= {name: StepRecord(name) for name in added if name not in self.records}
        self.demand.grow(node, added)

    def forget(self, stale: Collection[str], undone: Collection[str] = ()) -> None:
        """Takes back the outputs of these steps, and works out the demand afresh.

        Those that are `undone` are also put back as they were before they grew, looped or fell back.
        """
        self._loops.clear()
        for name in undone:
            self.demand.put({name: self.originals.pop(name)})
            self.records[name].fallback = None
        for name in stale:
            self.scope.steps.pop(name, None)
            self.scope.skipped.discard(name)
            self.records[name].status = Status.NOT_DEMANDED
        self.demand = Demand(
            self.request_graph.graph, self.request_graph.outputs, self.scope.steps, self.demand.nodes
        )

    def missing_inputs(self) -> list[str]:
        return list(
            dict.fromkeys(name for name in self.demand.take_inputs() if name not in self.scope.inputs)
        )

    def require_inputs(self) -> None:
        if missing := self.missing_inputs():
            names = ", ".join(f'"{name}"' for name in missing)
            near = suggestion(missing[0], list(self.scope.inputs)[:100]).replace(
                "; did you mean", "; the request has"
            )
            raise RunError(
                Code.MISSING_INPUT, f"missing input{'s' if missing[1:] else ''} {names}{near.rstrip('?')}"
            )

    def outputs(self, names: Collection[str]) -> dict[str, Any]:
        values = {}
        for name in names:
            try:
                values[name] = evaluate(self.request_graph.graph.outputs[name].value, self.scope)
            except TemplateError as error:
                raise RunError(Code.TEMPLATE_FAILED, f'output "{name}" {error}') from None
        return values

    def failed_checks(self, values: Mapping[str, Any]) -> list[str]:
        """The outputs whose check does not hold. One that cannot be evaluated does not."""

        def holds(check: Template, output: Any) -> bool:
            try:
                return bool(check.value(self.scope.plus(output=output)))
            except TemplateError:
                return False

        outputs = self.request_graph.graph.outputs
        return [
            name
            for name, value in values.items()
            if (check := outputs[name].check) and not holds(check, value)
        ]

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        record = self.records[name]
        try:
            yield
        except TemplateError as error:
            record.status, record.error_code = Status.FAILED, Code.TEMPLATE_FAILED
            raise RunError(Code.TEMPLATE_FAILED, f'step "{name}" {error}') from None
        except RunError as error:
            record.status, backend = Status.FAILED, error.backend or record.backend
            record.error_code = error.code
            raise error.within(f'step "{name}"' + (f" on {backend}" if backend else "")) from None
