"""Work on a stored run that a person asks for, and that the collector cannot do itself.

    POST /v1/runs/ID/tasks   NewTask -> Tasks
    GET  /v1/runs/ID/tasks   -> Tasks
    PUT  /v1/tasks/ID        Outcome -> {}; only for routers
    GET  /v1/rights          -> Rights

A router takes a replay with its heartbeat, and at most once. The attribution job leases a run that has a task
before any other, and the task is deleted when the run is attributed. A task holds no content.
"""

from typing import Literal

from pydantic import ConfigDict, Field

from shunter.spec.formats.base import Record
from shunter.spec.formats.replay import Replayed, ReplayRequest

TASKS_PATH = "/v1/runs/{id}/tasks"
OUTCOME_PATH = "/v1/tasks/{id}"
RIGHTS_PATH = "/v1/rights"

Kind = Literal["attribution", "replay"]


class NewTask(Record):
    model_config = ConfigDict(extra="forbid")

    kind: Kind
    replay: ReplayRequest | None = None


class Outcome(Record):
    replayed: Replayed | None = None  # less its outputs and its error's message
    refusal: str | None = Field(None, max_length=2000)  # why there was no replay


class Task(Record):
    id: str
    run: str
    kind: Kind
    replay: ReplayRequest | None = None
    asked_at: float
    taken_at: float | None = None
    outcome: Outcome | None = None


class Tasks(Record):
    tasks: list[Task]  # oldest first
    routers: int  # that serve the run's workflow now, and so could replay it
    job_seen_at: float | None = None  # when an attribution job last asked for work in the namespace
    now: float


class Rights(Record):
    """What the caller may do in the namespace, so that the page offers no more."""

    name: str | None = None
    update: bool
    content: bool
    through_router: bool = False  # which redacts `expected`, and checks an approval's edited value
