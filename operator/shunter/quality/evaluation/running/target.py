"""What an evaluation needs of the place where its cases run."""

from collections.abc import Mapping
from typing import Any, Protocol

from shunter.models.call import ModelRequest
from shunter.quality.evaluation.scoring import CaseRun
from shunter.spec.errors import NOT_GRANTED, Code
from shunter.spec.formats.bundle import Release

# These say nothing of a model's answers, so they stop the job, and no score is made of them.
OUTAGES = (
    Code.BACKEND_FAILED,
    Code.BACKEND_UNAVAILABLE,
    Code.OVERLOADED,
    *NOT_GRANTED,
    Code.QUALITY_UNVERIFIED,
    Code.SECRET_UNAVAILABLE,
    Code.SHUTTING_DOWN,
    Code.WORKFLOW_NOT_READY,
    "internal_error",
)
# These fail one case, and may have passed when the job is resumed.
PASSING = (Code.TOOL_FAILED, Code.STEP_TIMEOUT, Code.DEADLINE_EXCEEDED)


class Target(Protocol):
    @property
    def names(self) -> list[str]:
        """Of its workflows."""

    def release(self, workflow: str) -> Release: ...

    def model_of(self, backend: str) -> str | None:
        """None if it cannot be seen from here."""

    async def run(self, workflow: str, body: Mapping[str, Any]) -> CaseRun:
        """`body` is that of the runs route."""

    async def ask(self, backend: str, request: ModelRequest) -> str:
        """The text of a model's answer. Raises Refused."""
