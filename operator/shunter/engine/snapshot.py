"""All that a run leaves behind, by reference, so that noting it costs a request next to nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.record import RunRecord
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope


@dataclass(slots=True)
class RunSnapshot:
    record: RunRecord
    loaded: LoadedWorkflow
    began: float  # on the event loop's clock
    started_at: float
    nodes: Mapping[str, Node]  # as they ran: alternatives picked, and steps added
    demanded: Sequence[str] = ()
    language: str | None = None
    scope: Scope | None = None  # its inputs, and its steps' outputs
    # The rest is for a run whose steps the application calls, which is noted after every call.
    part: str | None = None
    sequence: int = 0
    exchanges: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # by step: messages, and raw reply
