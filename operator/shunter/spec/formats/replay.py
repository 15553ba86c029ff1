"""Replays: a recorded run done again, on the bundle that it ran on, with no side effect sent.

POST /v1/runs/ID/replays   ReplayRequest -> Replayed

A replay that fails is still a 200. A run that cannot be replayed is a 409 with the code `not_replayable`.
"""

from pydantic import ConfigDict, Field, JsonValue

from shunter.spec.formats.base import Record
from shunter.spec.formats.trajectory import RunStatus, StepName

REPLAYS_PATH = "/v1/runs/{id}/replays"


class ReplayRequest(Record):
    """With no step named, every step runs again, on the option that it had.

    Otherwise only the steps named do, and those whose inputs then differ. The rest keep their values.
    """

    model_config = ConfigDict(extra="forbid")  # a misspelt `step` must not replay everything

    step: StepName | None = None  # to repair
    option: str | None = Field(None, max_length=512)  # for it, as in plans. Default: the strongest
    again: list[StepName] = Field([], max_length=5000)  # to run again on the options that they had
    max_calls: int | None = Field(None, ge=0)  # to models


class Replayed(Record):
    id: str  # of the new run
    replay_of: str
    status: RunStatus
    outputs: dict[str, JsonValue] = Field({})
    failed_checks: list[str] = Field([])
    error_code: str | None = None
    error: str | None = None
    step: str | None = None
    option: str | None = None  # what `step` ran on
    stronger: list[str] = Field([])  # the options that may do better than the one it had, best first
    ran: list[str] = Field([])  # the model and tool steps that ran
    reused: list[str] = Field([])  # those that kept their recorded values
    changed: list[str] = Field([])  # those whose output is not the recorded one
    withheld: list[str] = Field([])  # those with a new side effect, which was not sent
    unrecorded: list[str] = Field([])  # those that ran only because their recorded values are not exact
    changed_outputs: list[str] = Field([])
    unsure_outputs: list[str] = Field([])  # those that depend on a withheld step
    calls: int = 0  # to models
    cost: float = 0.0
