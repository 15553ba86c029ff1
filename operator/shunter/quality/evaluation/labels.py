"""Which step an expected value speaks of, and whether an answer of that step meets it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from shunter.comparison.grading import matches
from shunter.comparison.numbers import number_in
from shunter.engine.detector import detector, text_in
from shunter.quality.evaluation.checks import Check
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.marking import mark
from shunter.spec import data
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope, Template, TemplateError, as_text, evaluate

_ABSENT = object()
_WHOLE_STEP = re.compile(r"(?:\{\{)?\s*steps\.(\w+)\.output\s*(?:\}\})?")


def compared(node: Node, scope: Scope, value: Any) -> Any:
    """The step's `compare` part of a value. Raises TemplateError if it has none."""
    compare = node.parts.get("compare")
    return compare.value(scope.plus(output=value)) if compare else value


def agree(node: Node, scope: Scope, one: Any, other: Any, language: str | None) -> bool:
    """Whether two outputs of a step say the same."""
    try:
        return matches(compared(node, scope, one), compared(node, scope, other), language)
    except TemplateError:
        return False


class Labels:
    """An output's label is that of the one model step that reaches it through `value` steps alone."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._chains: dict[str, list[Node]] = {}  # the `value` steps behind each output, in order
        self.owners = {name: name for name, node in graph.nodes.items() if node.step.llm}
        for output in graph.outputs:
            behind = self._behind(output)
            self._chains[output] = [node for node in behind if _is_value(node)]
            self.owners.pop(output, None)
            if len(writers := [node.step.name for node in behind if node.step.llm]) == 1:
                self.owners[output] = writers[0]
        # The step that an output merely repeats.
        self.plain_sources = {
            output.name: whole[1]
            for output in graph.spec.outputs
            if isinstance(output.value, str) and (whole := _WHOLE_STEP.fullmatch(output.value))
        }

    def of(self, step: str, example: Example) -> dict[str, Any]:
        return {name: value for name, value in example.expected.items() if self.owners.get(name) == step}

    def checks_of(self, step: str, example: Example) -> list[Check]:
        return [c for c in example.checks if c.layer != "semantic" and self.owners.get(c.subject) == step]

    def grades(self, step: str, example: Example) -> bool:
        return bool(self.of(step, example) or self.checks_of(step, example))

    def accept(self, node: Node, scope: Scope, value: Any, example: Example) -> bool:
        """Where a task names its prose, an answer in the wrong language is wrong too."""
        step, tag = node.step.name, example.language_of("output")

        def seen(name: str) -> Any:
            return self._output(name, scope, step, value) if name in self._graph.outputs else value

        def passes(check: Check) -> bool:
            return (answer := seen(check.subject)) is not _ABSENT and mark(check, answer, example).score == 1

        prose = [name for name in example.prose or () if self.owners.get(name) == step]
        return (
            all(self._meets(node, scope, value, n, label, tag) for n, label in self.of(step, example).items())
            and all(map(passes, self.checks_of(step, example)))
            and not (tag and any(detector().is_in(text_in(seen(name)), tag) is False for name in prose))
        )

    def corrected(self, node: Node, scope: Scope, value: Any, example: Example) -> Any:
        """An output that the labels accept, as like `value` as may be; failing that, `value`."""
        if self.accept(node, scope, value, example):
            return value
        good = (*example.expected.items(), *example.reference.items())
        fit = (
            candidate
            for name, label in good
            if self.owners.get(name) == node.step.name
            for candidate in _outputs_from(label, value, node, example.language)
            if not (node.schema and node.schema.violation(candidate))
        )
        return next((output for output in fit if self.accept(node, scope, output, example)), value)

    def _meets(self, node: Node, scope: Scope, value: Any, name: str, label: Any, tag: str | None) -> bool:
        step = node.step.name
        output = self._output(name, scope, step, value) if name in self._graph.outputs else _ABSENT
        if output is not _ABSENT and matches(output, label, tag):
            return True
        if name != step and output != value:
            return False
        # A label may be the whole output, or just the part that is compared.
        with suppress(TemplateError):
            if matches(compared(node, scope, value), label, tag):
                return True
        return any(agree(node, scope, value, whole, tag) for whole in _spellings(label, tag))

    def _output(self, name: str, scope: Scope, step: str, value: Any) -> Any:
        scope = Scope(scope.inputs, {**scope.steps, step: {"output": value}}, set(scope.skipped))
        try:
            for node in self._chains[name]:
                runs = _holds(node.when, scope)
                scope.steps[node.step.name] = {"output": None}
                scope.skipped -= {node.step.name}
                if runs:
                    scope.steps[node.step.name]["output"] = evaluate(node.parts["value"], scope)
                else:
                    scope.skipped.add(node.step.name)
            return evaluate(self._graph.outputs[name].value, scope)
        except (TemplateError, KeyError):
            return _ABSENT

    def _behind(self, output: str) -> list[Node]:
        nodes, found = self._graph.nodes, set(pending := self._graph.roots([output]))
        while pending:
            if _is_value(node := nodes[pending.pop()]):
                pending += (fresh := {*node.data, *node.gate.steps} - found)
                found |= fresh
        return [node for name, node in nodes.items() if name in found]


def _is_value(node: Node) -> bool:
    return node.step.value is not None and not (node.step.for_each or node.step.repeat or node.step.grow)


def _holds(when: Template | None, scope: Scope) -> bool:
    return when is None or bool(when.value(scope))


def _spellings(label: Any, language: str | None) -> Iterator[Any]:
    """A table's cell is text, whatever it stands for."""
    yield label
    if isinstance(label, str):
        if (number := number_in(label, language)) is not None:
            yield int(number) if number == number.to_integral_value() else float(number)
        with suppress(ValueError):
            yield data.loads((label.lower() if label.isalpha() else label).encode())


def _outputs_from(label: Any, value: Any, node: Node, language: str | None) -> Iterator[Any]:
    if node.schema is None:
        yield as_text(label)
        return
    for spelling in _spellings(label, language):
        yield spelling
        for key in node.schema.document.get("properties", ()):
            yield {**(value if isinstance(value, dict) else {}), key: spelling}
