"""The spans of work that a tracer may want to see. This one traces nothing; the router has one that does."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from shunter.engine.record import RunRecord, StepRecord
from shunter.spec.kinds.step import Step

Block = AbstractContextManager[object]

_NOTHING = nullcontext()


class Spans:
    """Each method gives a block to do the work in. A record is read when its block ends."""

    def under(self, headers: Mapping[str, str]) -> Block:
        """All that is done for a request with those headers."""
        return _NOTHING

    def run(self, record: RunRecord) -> Block:
        return _NOTHING

    def step(self, step: Step, record: StepRecord) -> Block:
        return _NOTHING

    def app_step(self, step: Step | None, record: StepRecord, run: RunRecord) -> Block:
        """One call of a step that the application runs. `step` is None if the workflow has no such step."""
        return _NOTHING

    def tool(self, name: str) -> Block:
        """A call that a model has asked for."""
        return _NOTHING
