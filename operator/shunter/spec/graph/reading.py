"""Reads a spec's templates and schemas, noting each fault at its field."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import Template, TemplateError
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.problems import FieldPath, Problem, SpecError, suggestion
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.workflow import AgentWorkflowSpec

MAX_PROBLEMS = 20


def is_expression(value: Any) -> bool:
    """In a `value` field, a string with no template syntax is an expression."""
    return isinstance(value, str) and "{{" not in value and "{%" not in value


class Reader:
    """`owner`, throughout, names the thing that a field belongs to, as in `step "reply"`."""

    def __init__(self, spec: AgentWorkflowSpec) -> None:
        self.spec = spec
        self.index = {step.name: index for index, step in enumerate(spec.steps)}
        self._inputs = {declared.name for declared in spec.inputs}
        self._local: tuple[str, ...] = ()
        self._problems: list[Problem] = []

    def report(self, path: FieldPath, message: str) -> None:
        self._problems.append(Problem(path, message))
        if len(self._problems) >= MAX_PROBLEMS:
            self.stop_on_problems()

    def stop_on_problems(self) -> None:
        if self._problems:
            raise SpecError(Reason.INVALID_SPEC, self._problems)

    @contextmanager
    def naming(self, *names: str) -> Iterator[None]:
        """Templates read in the block may use these names too."""
        outer, self._local = self._local, (*self._local, *names)
        yield
        self._local = outer

    def known(
        self, names: list[str], among: Collection[str], path: FieldPath, owner: str, what: str
    ) -> list[str]:
        for at, name in enumerate(names):
            if name not in among:
                self.report(
                    (*path, at), f'{owner} names "{name}", which is not {what}{suggestion(name, among)}'
                )
        return [name for name in names if name in among]

    def value(self, source: Any, path: FieldPath, owner: str) -> Any:
        return (
            self.expression(source, path, owner) if is_expression(source) else self.tree(source, path, owner)
        )

    def tree(self, source: Any, path: FieldPath, owner: str) -> Any:
        if isinstance(source, str):
            return self._template(source, path, owner, expression=False)
        if isinstance(source, dict):
            return {key: self.tree(item, (*path, key), owner) for key, item in source.items()}
        if isinstance(source, list):
            return [self.tree(item, (*path, at), owner) for at, item in enumerate(source)]
        return source

    def expression(self, source: str | None, path: FieldPath, owner: str, *names: str) -> Template | None:
        with self.naming(*names):
            return None if source is None else self._template(source, path, owner, expression=True)

    def schema(self, source: dict[str, Any] | None, path: FieldPath, owner: str) -> Schema | None:
        try:
            return None if source is None else Schema(source)
        except ValueError as error:
            self.report(path, f"{owner} has an invalid JSON Schema: {error}")
            return None

    def positive(self, duration: str | None, path: FieldPath, what: str) -> None:
        if duration is not None and seconds(duration) <= 0:
            self.report(path, f"{what} must be longer than zero")

    def _template(self, source: str, path: FieldPath, owner: str, *, expression: bool) -> Template | None:
        try:
            template = (Template.expression if expression else Template)(source, self._local)
        except TemplateError as error:
            hint = ""
            if expression and path[-1] == "value" and "steps" not in source and "inputs" not in source:
                hint = (
                    " (a value without {{ }} is an expression, so plain text needs inner quotes: \"'text'\")"
                )
            self.report(path, f"{owner}: {path[-1]} {error}{hint}")
            return None
        for name in template.steps:
            if name not in self.index:
                hint = suggestion(name, self.index) or ", which is not a step"
                self.report(path, f"{owner} reads steps.{name}{hint}")
        for name in template.inputs if self._inputs else ():
            if name not in self._inputs:
                hint = suggestion(name, self._inputs) or ", which spec.inputs does not declare"
                self.report(path, f"{owner} reads inputs.{name}{hint}")
        return template
