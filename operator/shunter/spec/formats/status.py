"""What `shunter status` prints and a router's `GET /v1/status` answers. What is unknown is null."""

from pydantic import Field

from shunter.spec.formats.base import Record
from shunter.spec.formats.promises import PromiseState
from shunter.spec.formats.quotas import QuotaState
from shunter.spec.kinds.backend import Cost

STATUS_PATH = "/v1/status"
GRANTED_PATH = "/v1/granted"


class BackendState(Record):
    namespace: str | None = None
    name: str
    model: str
    cost: Cost | None = None
    source: str | None = None
    running: int | None = None
    waiting: int | None = None
    demand: int | None = None
    replicas: int | None = None
    ready_replicas: int | None = None
    recommended_replicas: int | None = None


class WorkflowState(Record):
    namespace: str | None = None
    name: str
    revision: str | None = None
    tier: str | None = None


class Notice(Record):
    """Something about one object that needs attention."""

    kind: str
    namespace: str | None = None
    name: str
    reason: str
    message: str


class Overview(Record):
    backends: list[BackendState]
    workflows: list[WorkflowState]
    promises: list[PromiseState] = Field([])
    quotas: list[QuotaState] = Field([])
    warnings: list[Notice]
