"""Takes one example through a workflow, a step at a time, each model step on its default backend.

Unlike a run, it goes on past a step that fails or may not be called, and leaves unknown only what reads it.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from shunter.engine.step_executor import checked
from shunter.engine.tool_step import accepted, outgoing, tool_call
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.labels import Labels, agree
from shunter.quality.profiling.calls import Calls, Withheld
from shunter.quality.profiling.steps import is_simple, may_act
from shunter.quality.profiling.trials import Choice, try_choice
from shunter.spec.errors import RunError
from shunter.spec.graph.demand import Demand, Phase
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope, TemplateError, evaluate

Delegate = Callable[[Node, Scope], Awaitable[Any]]


@dataclass
class Trace:
    example: Example
    scope: Scope
    outputs: dict[str, Any] = field(default_factory=dict)  # those that could be worked out
    asked: list[str] = field(default_factory=list)  # model steps whose question could be put
    said: dict[str, Any] = field(default_factory=dict)  # their answers, before any correction
    held: dict[str, bool] = field(default_factory=dict)  # each `when` that was decided
    unsent: dict[str, Any] = field(default_factory=dict)  # calls that a real run would have made
    failed: dict[str, str] = field(default_factory=dict)  # with the cause
    withheld: set[str] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)  # those two, and whatever reads them

    def value(self, step: str) -> Any:
        return self.scope.steps[step]["output"]


@dataclass(frozen=True)
class Walker:
    graph: Graph
    calls: Calls
    labels: Labels
    defaults: Mapping[str, str]  # the backend of each model step that is measured
    delegate: Delegate  # runs a step that is more than one question, call or value

    async def baseline(self, example: Example) -> Trace:
        """A wrong answer gives way to its label, so that no step is blamed for the one before."""
        return await self._walk(Trace(example, Scope(example.inputs)), None, {})

    async def with_fault(self, baseline: Trace, step: str, value: Any) -> Trace:
        return await self._walk(
            Trace(baseline.example, Scope(baseline.scope.inputs)), baseline, {step: value}
        )

    async def _walk(self, trace: Trace, baseline: Trace | None, faults: Mapping[str, Any]) -> Trace:
        demand, scope = Demand(self.graph, self.graph.outputs), trace.scope
        while node := demand.pop():
            name, output = node.step.name, None
            try:
                if demand.phase[name] is not Phase.GATED:
                    output = faults[name] if name in faults else await self._perform(node, trace, baseline)
                elif self._opens(node, trace):
                    demand.open(name)
                    continue
            except Withheld:
                trace.withheld.add(name)
                trace.unknown.add(name)
            except (RunError, TemplateError) as error:
                trace.failed[name] = str(error)
                trace.unknown.add(name)
            scope.steps[name] = {"output": output}
            demand.settle(name)
        for name, output_node in self.graph.outputs.items():
            try:
                if trace.unknown.isdisjoint(output_node.needs.steps):
                    trace.outputs[name] = evaluate(output_node.value, scope)
            except TemplateError as error:
                trace.failed[f"outputs.{name}"] = str(error)
        return trace

    def _opens(self, node: Node, trace: Trace) -> bool:
        name = node.step.name
        if not trace.unknown.isdisjoint(node.gate.steps):
            trace.unknown.add(name)
            return False
        assert node.when is not None
        trace.held[name] = bool(node.when.value(trace.scope))
        if not trace.held[name]:
            trace.scope.skipped.add(name)
        return trace.held[name]

    async def _perform(self, node: Node, trace: Trace, baseline: Trace | None) -> Any:
        step, scope, given = node.step, trace.scope, trace.example.given
        readable = trace.unknown.isdisjoint(node.data)
        acts = may_act(step)
        if readable and (acts or step.name in given):
            tool = step.call if is_simple(step) else None
            reads = [trace.value(name) for name in node.data]
            trace.unsent[step.name] = outgoing(node.parts, tool, scope) if tool else reads
        if step.name in given:
            return given[step.name]
        if acts:
            raise Withheld
        if step.one_of and step.one_of[0] not in trace.unknown:  # every way has run, so as to be measured
            return trace.value(step.one_of[0])
        if not readable:
            trace.unknown.add(step.name)
            return None
        if not is_simple(step):
            return await self.delegate(node, scope)
        if step.llm:
            return await self._ask(node, trace, baseline)
        if step.http:
            response = await self.calls.look_up(tool_call(node.parts, step.http, scope), step)
            return checked(node, accepted(node.parts, response, scope))
        return checked(node, evaluate(node.parts["value"], scope))

    async def _ask(self, node: Node, trace: Trace, baseline: Trace | None) -> Any:
        name, scope, example = node.step.name, trace.scope, trace.example
        trial = await try_choice(self.calls, node, scope, Choice(self.defaults[name]))
        trace.asked.append(name)
        value = trial.answer.value if trial.answer else None
        if trial.answer:
            trace.said[name] = value
        if baseline is None:
            value = self.labels.corrected(node, scope, value, example)
        elif (
            name in baseline.asked and name not in baseline.unknown and _says_the_same(node, trace, baseline)
        ):
            return baseline.value(name)
        if value is None and trial.error:
            raise trial.error
        return value


def _says_the_same(node: Node, trace: Trace, baseline: Trace) -> bool:
    """Other wording, or the same mistake again, is not the fault's doing."""
    name = node.step.name
    if name not in trace.said:
        return name not in baseline.said
    before = [baseline.value(name), *([baseline.said[name]] if name in baseline.said else [])]
    now = trace.said[name]
    return any(now == old or agree(node, trace.scope, now, old, trace.example.language) for old in before)
