"""A checked workflow. Every name in a Graph resolves, and it has no cycle."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import Template, templates_in
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.tools import Tool
from shunter.spec.kinds.workflow import AgentWorkflowSpec

# An output that callers cannot ask for. It reads each step that the application calls, so all are planned.
APPLICATION = "(application)"


@dataclass(frozen=True)
class Reads:
    """The steps that something waits for, and the inputs that it cannot do without."""

    steps: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()

    @classmethod
    def of(cls, tree: Any, after: Iterable[str] = ()) -> "Reads":
        templates = list(templates_in(tree))
        return cls(
            tuple(dict.fromkeys([*(name for template in templates for name in template.steps), *after])),
            tuple(dict.fromkeys(name for template in templates for name in template.required_inputs)),
        )


@dataclass(frozen=True)
class Node:
    """A step. `gate` is what its `when` reads; `needs` is the rest, which matters only if `when` holds."""

    step: Step
    when: Template | None
    parts: Mapping[str, Any]  # its templates, by the name of their field: prompt, url, body, value and so on
    schema: Schema | None
    gate: Reads
    needs: Reads
    lazy: tuple[str, ...] = ()  # what it may come to need: for steps that it adds, its body or its fallback
    fields: tuple[str, ...] | None = None  # the only fields of its output that are wanted
    supplied: bool = False  # the caller gives its output
    arguments: Mapping[str, Any] | None = None  # of a step that was added, with templates for its references
    parameters: Schema | None = None  # of a template
    fallback: Any = None  # the templates of its `onError`
    around: tuple[Step, ...] = ()  # the loops in whose bodies it is, outermost first
    has_body: bool = False  # it loops around a workflow, whose steps are in the graph
    aliases: Mapping[str, str] | None = None  # of a copy in a loop: the copy that each name stands for
    names: Mapping[str, Any] | None = None  # such as `item` or `error`, with references for some

    @property
    def times(self) -> float:
        """How often it is expected to make its call."""
        return math.prod(map(_times, (*self.around, self.step)))

    @property
    def rounds(self) -> float:
        """How many of those calls follow one another."""
        return math.prod(map(_rounds, (*self.around, self.step)))

    @property
    def width(self) -> int:
        """How many of them may be under way at once."""
        return math.prod(step.for_each.concurrency for step in (*self.around, self.step) if step.for_each)

    @property
    def answers(self) -> float:
        """How many of them must be right. Of a `repeat`, only the last must."""
        return math.prod(_times(step) for step in (*self.around, self.step) if step.for_each)

    @property
    def waiting(self) -> float:
        """The seconds that its `repeat` is expected to spend in delays."""
        if not (self.step.repeat and self.step.repeat.delay):
            return 0.0
        pauses = (self.step.repeat.expected_iterations - 1) * math.prod(map(_rounds, self.around))
        return pauses * seconds(self.step.repeat.delay)

    @property
    def has_items(self) -> bool:
        """Whether one run may put it several questions that are not alike."""
        return bool(self.step.for_each or self.around)

    @property
    def templates(self) -> Any:
        return [self.when, dict(self.parts), self.fallback]

    @cached_property
    def data(self) -> tuple[str, ...]:
        """The steps whose outputs go into this one's."""
        written = Reads.of([self.parts, self.arguments]).steps
        return tuple(map(self.actual, written)) + Reads.of(self.names).steps

    @cached_property
    def on_failure(self) -> tuple[str, ...]:
        """The steps that it needs only if it fails."""
        otherwise = self.gate.steps + self.needs.steps
        return tuple(name for name in Reads.of(self.fallback).steps if name not in otherwise)

    def actual(self, step: str) -> str:
        """The step that its templates mean by that name."""
        return self.aliases.get(step, step) if self.aliases else step

    def as_value(self, value: Any, needs: Reads) -> "Node":
        """What takes its place once its output is known to be that."""
        step = Step.model_construct(name=self.step.name, agent=self.step.agent, value=True)
        return Node(step, None, {"value": value}, None, Reads(), needs)

    @cached_property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.gate.steps + self.needs.steps + self.lazy))


def _times(step: Step) -> float:
    each, repeat = step.for_each, step.repeat
    return each.expected_items if each else repeat.expected_iterations if repeat else 1.0


def _rounds(step: Step) -> float:
    return math.ceil(each.expected_items / each.concurrency) if (each := step.for_each) else _times(step)


@dataclass(frozen=True)
class OutputNode:
    value: Any
    needs: Reads
    check: Template | None = None


@dataclass(frozen=True)
class ToolNode:
    tool: Tool
    parts: Mapping[str, Any]
    parameters: Schema | None


@dataclass(frozen=True)
class Graph:
    spec: AgentWorkflowSpec
    nodes: Mapping[str, Node]  # parents come before their readers
    outputs: Mapping[str, OutputNode]
    input_schemas: Mapping[str, Schema] = field(default_factory=dict)
    tools: Mapping[str, ToolNode] = field(default_factory=dict)
    templates: Mapping[str, Node] = field(default_factory=dict)

    def roots(self, outputs: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(name for output in outputs for name in self.outputs[output].needs.steps))

    def behind(self, outputs: Iterable[str], *, sure: bool = False) -> set[str]:
        """The steps that `outputs` may demand; with `sure`, those demanded whatever any step gives."""
        return self.above(self.roots(outputs), sure=sure)

    def above(self, steps: Iterable[str], *, sure: bool = False) -> set[str]:
        """`steps`, and those that they may demand."""
        found = set(pending := list(steps))
        while pending:
            node = self.nodes[pending.pop()]
            for parent in (node.gate.steps if node.when else node.needs.steps) if sure else node.parents:
                if parent not in found:
                    found.add(parent)
                    pending.append(parent)
        return found
