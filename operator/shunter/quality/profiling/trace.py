"""Runs one example in the engine, each model step on its default backend, and notes what happens.

Two things differ from a run. It goes on past a step that fails or may not be called, and leaves unknown only
what reads that step. And a label, or a fault, can take an answer's place.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from shunter.engine.context import RunContext
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.loops import for_each, trial_delay
from shunter.engine.ports import Ports
from shunter.engine.progress import Progress
from shunter.engine.record import Status, StepRecord
from shunter.engine.run import Executor, RunRequest
from shunter.engine.step_executor import StepExecutor
from shunter.engine.tool_step import outgoing
from shunter.planner.compile import compile_workflow
from shunter.planner.sources import Sources
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.labels import Labels, agree
from shunter.quality.profiling.calls import Calls, Journalled, Withheld
from shunter.quality.profiling.items import Item, item_of
from shunter.quality.profiling.steps import first_request, is_simple
from shunter.quality.profiling.trials import Choice, Trial, try_choice
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.bodies import planned_name, turns_of
from shunter.spec.graph.demand import Phase
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope, TemplateError, evaluate
from shunter.spec.kinds.step import Repeat, Step
from shunter.spec.kinds.tools import Effect
from shunter.spec.kinds.workflow import Objective


@dataclass
class Trace:
    example: Example
    scope: Scope
    outputs: dict[str, Any] = field(default_factory=dict)  # those that could be worked out
    asked: list[str] = field(default_factory=list)  # model steps whose question could be put
    said: dict[str, Any] = field(default_factory=dict)  # their answers, before any correction
    items: dict[str, list[Item]] = field(default_factory=dict)  # of those that have a `forEach`
    held: dict[str, bool] = field(default_factory=dict)  # each `when` that was decided
    unsent: dict[str, Any] = field(default_factory=dict)  # calls that a real run would have made
    failed: dict[str, str] = field(default_factory=dict)  # with the cause
    withheld: set[str] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)  # those two, and whatever reads them

    def value(self, step: str) -> Any:
        return self.scope.steps[step]["output"]


def unconstrained(sources: Sources) -> LoadedWorkflow:
    """With no Profile, limit or repair, and with every alternative of a `oneOf` run. Raises SpecError."""

    def freed(step: Step) -> Step:
        # `Calls` keeps each step's own timeout and backoff. Time in its queue must not count against them.
        retry = step.retry.model_copy(update={"repairs": 0, "backoff": "0s"})
        changes: dict[str, Any] = {"timeout": "1000h", "retry": retry}
        if ways := step.one_of:
            changes |= {"one_of": None, "value": f"steps.{ways[0]}.output", "after": [*ways, *step.after]}
        return step.model_copy(update=changes)

    spec = sources.workflow.spec
    steps, templates = list(map(freed, spec.steps)), list(map(freed, spec.templates))
    spec = spec.model_copy(update={"steps": steps, "templates": templates, "objective": Objective()})
    workflow = sources.workflow.model_copy(update={"spec": spec})
    return LoadedWorkflow(compile_workflow(replace(sources, workflow=workflow, profiles=()), 0).release)


@dataclass(frozen=True)
class Tracer:
    graph: Graph
    loaded: LoadedWorkflow
    calls: Calls
    labels: Labels
    defaults: Mapping[str, str]  # the backend of each model step that is measured

    async def baseline(self, example: Example) -> Trace:
        """A wrong answer gives way to its label, so that no step is blamed for the one before."""
        return await _TracedRun(self, example, None, {}).traced()

    async def with_fault(self, baseline: Trace, step: str, value: Any) -> Trace:
        return await _TracedRun(self, baseline.example, baseline, {step: value}).traced()


class _LenientProgress(Progress):
    """What befalls a step that was added is put down to the workflow's own step that added it."""

    def __init__(
        self, loaded: LoadedWorkflow, trace: Trace, faults: Mapping[str, Any], settled: Callable[[str], None]
    ) -> None:
        request_graph = loaded.request_graphs.get(list(loaded.graph.outputs), None)
        super().__init__(request_graph, trace.scope.inputs, {**trace.example.given, **faults}, settled)
        self.scope, self._trace, self._faults = trace.scope, trace, faults

    def advance(self) -> list[Node]:
        """A step at a time: a label may depend on what is known by then, and must not on timing."""
        while node := self.demand.pop():
            with self.blaming(node.step.name):
                if self.resolve(node):
                    return [node]
        return []

    def resolve(self, node: Node) -> bool:
        step, name, trace = node.step, node.step.name, self._trace
        gated = self.demand.phase[name] is Phase.GATED
        readable = trace.unknown.isdisjoint((_owner(name), *(node.gate.steps if gated else node.data)))
        acts = step.approval is not None or (step.call is not None and step.call.effect is not Effect.READ)
        if node.has_body and step.repeat and not gated:  # it cannot tell whether to go on
            readable &= not any(lost.startswith(f"{planned_name(name)}__") for lost in trace.unknown)
        if not gated and planned_name(name) in self.request_graph.graph.nodes:
            if readable and (acts or name in self._given) and name not in self._faults:
                tool = step.call if is_simple(step) else None
                reads = [trace.value(parent) for parent in node.data]
                trace.unsent[name] = outgoing(node.parts, tool, self.scope_of(node)) if tool else reads
            if name in self._given:
                return super().resolve(replace(node, supplied=True))
            if acts:
                raise Withheld
        if not readable:
            return self._lose(name)
        self.scope_of(node, gating=gated)  # so that bad arguments fail here, where the run can go on
        left = super().resolve(node)
        if gated:
            trace.held.setdefault(planned_name(name), name not in self.scope.skipped)
        return left

    def outputs(self, names: Collection[str]) -> dict[str, Any]:
        trace = self._trace
        for name, output in self.request_graph.graph.outputs.items():
            try:
                if trace.unknown.isdisjoint(output.needs.steps):
                    trace.outputs[name] = evaluate(output.value, self.scope)
            except TemplateError as error:
                trace.failed[f"outputs.{name}"] = str(error)
        return trace.outputs

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except Withheld:
            self._trace.withheld.add(planned_name(_owner(name)))
            self._lose(name)
        except (RunError, TemplateError) as error:
            where = "" if name == planned_name(_owner(name)) else f'step "{name}": '
            self._trace.failed.setdefault(planned_name(_owner(name)), f"{where}{error}")
            self._lose(name)

    def _lose(self, name: str) -> bool:
        self._trace.unknown.add(_owner(name))
        self.settle(name, None, Status.FAILED)
        return False


class _JournalledSteps(StepExecutor):
    """A request is a new call only if the same step, or the same item of a `forEach`, has made it before."""

    def __init__(self, context: RunContext, tracer: Tracer) -> None:
        super().__init__(context)
        self._tracer, self._ports = tracer, dict[tuple[str, int | None], Journalled]()

    async def _once(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        name, context = node.step.name, copy(self.context)
        fresh = Journalled(self._tracer.calls, self._tracer.graph.nodes[planned_name(_owner(name))].step)
        port = self._ports.setdefault((name, scope.local["index"] if node.step.for_each else None), fresh)
        if node.step.call and (repeats := _repeats_of(node, scope)):
            delay = max(trial_delay(loop) if turn else 0.0 for loop, turn in repeats)
            port = replace(port, turns=[turn for _, turn in repeats], delay=delay)
        context.ports = replace(context.ports, models=port, tools=port)
        return await StepExecutor(context)._once(node, scope, record)

    async def _pause(self, node: Node, delay: str, turn: int | None = None) -> None:
        """Most replies are to hand, so a delay is taken only by a tool's call that is sent."""


def _repeats_of(node: Node, scope: Scope) -> list[tuple[Repeat, int]]:
    """Each `repeat` that the step is in, its own last, with the turn that it is at."""
    around = zip(node.around, turns_of(node.step.name), strict=True)
    repeats = [(loop.repeat, turn) for loop, turn in around if loop.repeat]
    return [*repeats, (node.step.repeat, scope.local["index"])] if node.step.repeat else repeats


class _TracedRun(Executor):
    def __init__(
        self, tracer: Tracer, example: Example, baseline: Trace | None, faults: Mapping[str, Any]
    ) -> None:
        self._tracer, self._baseline, self._faults = tracer, baseline, faults
        self._trace, self._draws = Trace(example, Scope(example.inputs)), Counter[str]()
        unused = Journalled(tracer.calls, tracer.graph.spec.steps[0])  # each step gets ports of its own
        request = RunRequest(example.inputs, started_at=self._trace.scope.started_at)
        super().__init__(tracer.loaded, request, Ports(unused, unused))
        self._steps = _JournalledSteps(self._context, tracer)

    async def traced(self) -> Trace:
        if error := (await self.execute()).error:
            raise error
        return self._trace

    def _begin(self, request: RunRequest, language: str | None) -> tuple[list[str], Progress]:
        return [], _LenientProgress(self._loaded, self._trace, self._faults, self._unannounced.append)

    async def _perform(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        if node.step.is_applications:
            raise TemplateError(f"has no prompt; supply its output as given.{node.step.name}")
        if node.around and record.planned in self._tracer.defaults:
            return await self._ask_copy(self._tracer.graph.nodes[record.planned], scope, record)
        if node.step.name in self._tracer.defaults:
            whole = self._tracer.graph.nodes[node.step.name]
            return await (self._ask_each(whole, record) if whole.step.for_each else self._ask(whole))
        return await super()._perform(node, scope, record)

    async def _try(self, node: Node, scope: Scope, draw: int = 0) -> Trial:
        tracer = self._tracer
        default = Choice(tracer.defaults[node.step.name])
        return await try_choice(tracer.calls, node, scope, default, tools=tracer.graph.tools, draw=draw)

    async def _ask_each(self, node: Node, record: StepRecord) -> list[Any]:
        """Every item is asked, so that which of them are measured does not depend on the answers."""
        name, trace, labels = node.step.name, self._trace, self._tracer.labels
        assert node.step.for_each is not None

        async def once(scope: Scope) -> tuple[Scope, Trial]:
            return scope, await self._try(node, scope)

        asked = await for_each(node, node.step.for_each, trace.scope, record, once)
        trace.asked.append(name)
        trace.items[name] = [item_of(name, scope, len(asked), trace.example, labels) for scope, _ in asked]
        values = []
        for item, (_, trial) in zip(trace.items[name], asked, strict=True):
            value = _answer_in(trial)
            if self._baseline is None or self._was_asked(node, item):
                value = labels.corrected(node, item.scope, value, item.example)
            values.append(_usable(value, trial))
        return values

    async def _ask_copy(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        """In a loop around a workflow, each turn's question is an item. Labels need one `forEach`."""
        name, trace, labels = node.step.name, self._trace, self._tracer.labels
        items, (loop, *inner) = trace.items.setdefault(name, []), (*node.around, node.step)
        is_listed = loop.for_each and not inner[1:] and not node.step.for_each
        count = len(trace.value(f"{loop.name}__in")) if is_listed else -1

        async def once(scope: Scope) -> Any:
            draw = 0
            if any(one.repeat for one in node.around):  # it may ask the same again, for another answer
                question = digest([name, first_request(node, scope)])
                draw, self._draws[question] = self._draws[question], self._draws[question] + 1
            trial = await self._try(node, scope, draw)
            if not node.step.for_each:
                scope = scope.plus(index=turns_of(record.name)[0] if is_listed else len(items))
            items.append(item := item_of(name, scope, count, trace.example, labels))
            if name not in trace.asked:
                trace.asked.append(name)
            value = _answer_in(trial)
            if self._baseline is None or self._was_asked(node, item):
                value = labels.corrected(node, scope, value, item.example)
            return _usable(value, trial)

        if loop_of_its_own := node.step.for_each:  # one at a time, so that the items keep their order
            return await for_each(
                node, loop_of_its_own.model_copy(update={"concurrency": 1}), scope, record, once
            )
        return await once(scope)

    def _was_asked(self, node: Node, item: Item) -> bool:
        """Whether a fault has left the item's question alone, so that it keeps its correction."""
        assert self._baseline is not None
        before = [old for old in self._baseline.items.get(node.step.name, []) if old.index == item.index]
        return any(first_request(node, old.scope) == first_request(node, item.scope) for old in before)

    async def _ask(self, node: Node) -> Any:
        name, tracer, trace, baseline = node.step.name, self._tracer, self._trace, self._baseline
        trial = await self._try(node, trace.scope)
        trace.asked.append(name)
        value = _answer_in(trial)
        if trial.answer:
            trace.said[name] = value
        if baseline is None:
            value = tracer.labels.corrected(node, trace.scope, value, trace.example)
        elif (
            name in baseline.asked and name not in baseline.unknown and _says_the_same(node, trace, baseline)
        ):
            return baseline.value(name)
        return _usable(value, trial)


def _answer_in(trial: Trial) -> Any:
    if trial.unsent:
        raise Withheld
    return trial.answer.value if trial.answer else None


def _usable(value: Any, trial: Trial) -> Any:
    if value is None and trial.error:
        raise trial.error
    return value


def _owner(step: str) -> str:
    return step.partition(".")[0]


def _says_the_same(node: Node, trace: Trace, baseline: Trace) -> bool:
    """Other wording, or the same mistake again, is not the fault's doing."""
    name = node.step.name
    if name not in trace.said:
        return name not in baseline.said
    before = [baseline.value(name), *([baseline.said[name]] if name in baseline.said else [])]
    now = trace.said[name]
    return any(now == old or agree(node, trace.scope, now, old, trace.example.language) for old in before)
