"""Which recorded values a replay may keep: those of steps that would read just what they read before."""

from collections.abc import Collection
from typing import Any

from shunter.engine.fallback import RecalledError
from shunter.spec.errors import Code
from shunter.spec.formats.trajectory import Trajectory
from shunter.spec.graph.bodies import planned_name
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope, templates_in
from shunter.spec.kinds.tools import Effect

_ABSENT = object()


class RecordedOutputs:
    def __init__(self, recorded: Trajectory, again: Collection[str] | None) -> None:
        """The steps in `again` are to run whatever they read; None stands for all."""
        self._steps = {step.name: step for step in recorded.steps}
        self._again = again
        self._values = {
            step.name: step.content.output if step.content else None
            for step in recorded.steps
            if step.status == "skipped"
            or (step.status == "succeeded" and step.content and step.content.is_exact("output"))
        }
        self.reused: list[str] = []
        self.withheld: list[str] = []
        self.unrecorded: list[str] = []

    def recall(self, node: Node, scope: Scope) -> tuple[Any] | None:
        """The output to settle a step with, or None if it is to run. A failure may be raised again."""
        name, call = node.step.name, node.step.call
        step = self._steps.get(name)
        succeeded = step is not None and step.status == "succeeded"
        known = succeeded and name in self._values
        if "." in name:  # the step that added it has run again, so this may be another of the same name
            known = succeeded = False
        unchanged = self._reads_the_same(node, scope)
        acts = node.step.approval or (call and call.effect is not Effect.READ and not node.step.grow)
        # With no step named, a model that acted through its tools cannot be run again, but can be recalled.
        named = self._again is not None and (name in self._again or planned_name(name) in self._again)
        wanted = not (step and step.side_effects) if self._again is None else named
        if step and step.fallback and succeeded and unchanged and (acts or not wanted):
            self.reused.append(name)  # its fallback may now give something else
            message = (step.content and step.content.error) or ""
            raise RecalledError(Code(step.fallback), message, had_no_effect=not step.side_effects)
        if acts:
            (self.reused if known and unchanged else self.withheld).append(name)
            if not known:
                scope.skipped.add(name)  # so that its fields read as none
            return (self._values[name] if known else None,)
        if wanted or not unchanged or not succeeded:
            return None
        if not known:
            self.unrecorded.append(name)
            return None
        self.reused.append(name)
        return (self._values[name],)

    def differs(self, name: str, value: Any) -> bool:
        return name not in self._values or not _same(self._values[name], value)

    def _reads_the_same(self, node: Node, scope: Scope) -> bool:
        paths = {
            (node.actual(read.path[1]), *read.path[2:])
            for template in templates_in(node.parts)
            for read in template.reads
            if read.path[0] == "steps"
        }
        paths |= {
            (name,)
            for name in {*node.data, *(node.lazy if node.step.grow else ())} - {path[0] for path in paths}
        }
        for name, *fields in paths:
            if name not in scope.steps:  # only what it may add would read it
                return False
            if name not in self._values:
                return False
            if not _same(
                _field(self._values[name], fields[1:]), _field(scope.steps[name]["output"], fields[1:])
            ):
                return False
        return True


def _field(value: Any, fields: list[str]) -> Any:
    for name in fields:
        if not isinstance(value, dict):
            break
        value = value.get(name, _ABSENT)
    return value


def _same(one: Any, other: Any) -> bool:
    """Python takes 1, 1.0 and true for equal, and a template does not."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return type(one) is type(other) and bool(one == other)
