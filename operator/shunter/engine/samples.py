"""A promised step's call as the engine hands it to the audit."""

from dataclasses import dataclass
from typing import Protocol

from shunter.engine.loaded import LoadedWorkflow
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope


@dataclass(slots=True)
class Sample:
    """One call and its answer. It holds nothing that its run may yet change."""

    loaded: LoadedWorkflow
    node: Node
    scope: Scope
    language: str | None
    request: ModelRequest | None  # None: the one that the step's templates make
    backend: str | None = None  # that gave the answer
    reply: Completion | None = None  # None: it gave nothing usable
    relayed: bool = False  # so its text may still have reasoning in it


class Audits(Protocol):
    def is_broken(self, loaded: LoadedWorkflow, step: str) -> bool:
        """Whether the step's promise, as that bundle has it, has been found broken."""

    def offer(self, sample: Sample) -> None:
        """It returns at once, and never raises."""
