"""All that a run leaves behind, by reference, so that noting it costs a request next to nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.state import RunState
from shunter.spec.errors import RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope
from shunter.spec.kinds.workflow import Capture


@dataclass(slots=True)
class RunSnapshot:
    state: RunState
    loaded: LoadedWorkflow | None  # None for calls that named no workflow
    capture: Capture
    nodes: Mapping[str, Node] = field(
        default_factory=dict
    )  # as they ran: alternatives picked, and steps added
    demanded: Sequence[str] = ()
    language: str | None = None
    scope: Scope | None = None  # its inputs, and its steps' outputs
    contents: dict[str, dict[str, Any]] = field(default_factory=dict)  # of steps that the application ran
    originals: Mapping[str, Node] = field(default_factory=dict)  # of those that a value has replaced
    keys: frozenset[str] = frozenset()  # those that the application sent, which must not be stored

    def drop_content(self) -> None:
        """Lets go of its payloads. The run's own record keeps its outputs, for the reply."""
        record = self.state.record
        for step in record.steps.values():
            step.messages = step.call = step.loop = None
        if self.scope:
            error = record.error and RunError(record.error.code, "")
            self.state, self.scope = (
                replace(self.state, record=replace(record, outputs={}, error=error)),
                None,
            )
