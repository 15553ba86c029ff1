"""A checked workflow. Every name in a Graph resolves, and it has no cycle."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import Template, templates_in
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
    lazy: tuple[str, ...] = ()  # what the steps that it may add would read
    fields: tuple[str, ...] | None = None  # the only fields of its output that are wanted
    supplied: bool = False  # the caller gives its output
    arguments: Mapping[str, Any] | None = None  # of a step that was added, with templates for its references
    parameters: Schema | None = None  # of a template

    @property
    def times(self) -> float:
        """How often it is expected to make its call."""
        each, repeat = self.step.for_each, self.step.repeat
        return each.expected_items if each else repeat.expected_iterations if repeat else 1.0

    @property
    def rounds(self) -> float:
        """How many of those calls follow one another."""
        each = self.step.for_each
        return math.ceil(each.expected_items / each.concurrency) if each else self.times

    @cached_property
    def data(self) -> tuple[str, ...]:
        """The steps whose outputs go into this one's."""
        return Reads.of([self.parts, self.arguments]).steps

    @cached_property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.gate.steps + self.needs.steps + self.lazy))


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
