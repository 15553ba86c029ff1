"""What recorded traffic shows: its workflows, their steps, and calls that can be made again."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from shunter.models.call import ModelRequest
from shunter.spec.graph.templates import Scope
from shunter.spec.kinds.workflow import AgentWorkflow


@dataclass(frozen=True)
class Sample:
    """One call. No other sample of its step is from the same run, so samples are independent."""

    run: str
    request: ModelRequest  # safe to send to any model
    # The recorded answer, as `Completion.said` gives it, if it is whole and one backend gave it unverified.
    answered_by: str | None = None
    answer: Any = None
    input_tokens: int = 0
    output_tokens: int = 0
    label: Any = None  # the right answer, where feedback gives or confirms one
    language: str | None = None
    scope: Scope = field(default_factory=lambda: Scope({}))  # what the step's `check` and `compare` may read
    calls: int = 1  # that the step made in this run, of which the tokens are a mean


@dataclass
class FoundStep:
    name: str
    reference: str  # the backend that it is to be compared with
    calls: int  # recorded, whether or not they can be made again
    cost: float  # of those calls
    samples: list[Sample]  # in the order of a hash of their runs' ids
    skipped: Counter[str] = field(default_factory=Counter)  # calls that cannot be made again, by cause


@dataclass
class FoundWorkflow:
    workflow: AgentWorkflow  # the user's own, or a draft whose steps `match` the calls
    is_draft: bool
    steps: list[FoundStep]  # the model steps that had calls, in the workflow's order
    added: list[str] = field(default_factory=list)  # the steps that the user's manifest does not have yet


@dataclass
class Findings:
    workflows: list[FoundWorkflow]
    runs: int
    seconds: float  # from the first run's start to the last's
    notes: list[str] = field(default_factory=list)  # such as calls that belong to no step, and why
