"""Durable runs, as a router and the collector exchange them.

A run is held by one router at a time, under a lease. Each claim raises the run's fencing number, and the
collector refuses whatever comes with an older one. Routers send durations, never times, so only the
database's clock decides when a lease lapses, a run wakes or an approval times out.

    POST /v1/durable/runs                    NewRun -> Created
    POST /v1/durable/keys                    RunKey -> Named
    GET  /v1/durable/runs/ID                 -> StoredRun
    POST /v1/durable/runs/ID/entries         Append -> Appended
    GET  /v1/durable/runs/ID/entries         EntryQuery as the query -> Entries
    POST /v1/durable/runs/ID/release         Release -> RunHead
    POST /v1/durable/runs/ID/finish          Finish -> RunHead
    POST /v1/durable/renewals                Renewal -> Renewed
    POST /v1/durable/claims                  Claim -> Claimed
    POST /v1/runs/ID/cancel                  -> RunHead
    POST /v1/runs/ID/approvals/STEP          Answer -> Approval
    GET  /v1/approvals                       ApprovalQuery as the query -> ApprovalPage, oldest first
    GET  /v1/live-runs                       LiveQuery as the query -> LiveRuns, oldest first

Any of them may be sent again when its reply is lost. Text that is called opaque is never read by the
collector. Fields at their defaults may be left out of a reply.
"""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from shunter.spec.formats.base import Record
from shunter.spec.formats.trajectory import MAX_PAGE, Name, RunStatus, StepName

FORMAT = 1

CREATE_PATH = "/v1/durable/runs"
KEYS_PATH = "/v1/durable/keys"
STORED_PATH = "/v1/durable/runs/{id}"
ENTRIES_PATH = "/v1/durable/runs/{id}/entries"
RELEASE_PATH = "/v1/durable/runs/{id}/release"
FINISH_PATH = "/v1/durable/runs/{id}/finish"
CANCELLATION_PATH = "/v1/runs/{id}/cancel"
ANSWERS_PATH = "/v1/runs/{id}/approvals/{step}"
RENEWALS_PATH = "/v1/durable/renewals"
CLAIMS_PATH = "/v1/durable/claims"
APPROVALS_PATH = "/v1/approvals"
LIVE_PATH = "/v1/live-runs"

MAX_MESSAGE_BYTES = 16 * 1024 * 1024  # one request to the collector
MAX_RUN_BYTES = 32 * 1024 * 1024  # a run's request, entries and approvals together
MAX_ENTRIES = 100_000  # of one run
MAX_APPROVAL_BYTES = 64 * 1024  # a question, and likewise an answer
MAX_APPROVALS = 200  # of one run
MAX_RENEWALS = 2000  # in one request
LEASE_SECONDS = 15.0
RESULT_SECONDS = 86_400.0  # how long an ended run's result, events and idempotency key are kept

DurableStatus = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
ApprovalStatus = Literal["pending", "answered", "timedOut", "withdrawn"]  # withdrawn: its run ended first

Count = Annotated[int, Field(ge=0, lt=2**31)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
LeaseSeconds = Annotated[float, Field(gt=0, le=3600)]
Key = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00]*$")]


class RunKey(Record):
    workflow: Name
    key: Key
    digest: Name


class NewRun(Record):
    id: Name
    workflow: Name
    revision: Name
    request: str  # opaque
    key: Key | None = None
    digest: Name | None = None  # of the caller's body; a key names one run of one workflow, with one digest
    holder: Name | None = None  # takes the lease at once; with none, the run waits to be claimed
    lease_seconds: LeaseSeconds = LEASE_SECONDS
    bundle: str | None = None  # as published; needed only if the collector lacks the revision


class Question(Record):
    step: StepName  # unique in the run, so it names the item or the tool call too
    prompt: str
    value: JsonValue = None  # what is proposed
    timeout_seconds: Seconds | None = None


class Answer(Record):
    approved: bool
    value: JsonValue = None  # null: as proposed
    by: Name | None = None


class StepAnswer(Answer):
    step: StepName


class Approval(Record):
    """Once its run has ended, it has no prompt and no values."""

    run: str
    workflow: str
    step: str
    status: ApprovalStatus
    prompt: str = ""
    value: JsonValue = None
    asked_at: float
    expires_at: float | None = None
    answered_at: float | None = None
    answer: Answer | None = None


class RunHead(Record):
    """A run without its content."""

    id: str
    workflow: str
    revision: str
    status: DurableStatus
    created_at: float
    ended_at: float | None = None
    holder: str | None = None
    fence: int = 0
    wake_at: float | None = None  # when it may next be claimed: its lease's end, or the end of its wait
    cancel_asked: bool = False
    last_entry: int = 0  # the number of the latest
    settled: int = 0  # how many of its approvals have been answered or have timed out
    lapses: int = 0  # how many holders in a row lost it without storing anything

    @property
    def has_ended(self) -> bool:
        return self.status not in ("running", "waiting")


class StoredRun(RunHead):
    format: int = FORMAT
    now: float  # by the database's clock
    request: str | None = None  # until it ends
    result: str | None = None  # once it has
    approvals: list[Approval] = Field([])


class Created(Record):
    run: StoredRun  # of another id, if the key already named one


class Named(Record):
    run: StoredRun | None = None


class Entry(Record):
    number: Annotated[int, Field(ge=1, lt=2**31)]  # from 1, with no gap
    body: str | None = None  # opaque; removed when the run ends
    event: str | None = None  # opaque, for those who follow the run; kept as long as the result


class Append(Record):
    """It also renews the lease. Entries and questions that are already stored are passed over."""

    fence: Count
    entries: list[Entry] = Field([], max_length=1000)
    questions: list[Question] = Field([], max_length=MAX_APPROVALS)


class Appended(Record):
    cancel_asked: bool = False
    settled: int = 0


class EntryQuery(Record):
    after: Count = 0
    bodies: bool = True


class Entries(Record):
    """`run` was read first, so a run that has ended has no entries but these and the `more`."""

    run: RunHead
    entries: list[Entry] = Field([])
    more: bool = False


class Release(Record):
    """The run is woken by the first of: `wake_seconds`, an answer, an approval's timeout, and cancelling."""

    fence: Count
    wake_seconds: Seconds | None = None  # 0 at a drain, which leaves it `running`
    settled: Count = 0  # as the holder last saw it; if there are more by now, the run wakes at once


class Finish(Record):
    fence: Count
    status: RunStatus
    result: str  # opaque
    entries: list[Entry] = Field([], max_length=1000)  # the last, stored with it
    keep_seconds: Seconds = RESULT_SECONDS


class Held(Record):
    run: Name
    fence: Count


class Renewal(Record):
    leases: list[Held] = Field(max_length=MAX_RENEWALS)


class Renewed(Record):
    lost: list[str] = Field([])
    cancelled: list[str] = Field([])  # still held, so that the holder can end them
    settled: dict[str, int] = Field({})  # by run, where it is not 0


class Claim(Record):
    """Takes runs whose lease has lapsed or whose wait is over, those that have been due longest first."""

    holder: Name
    workflows: list[Name] | None = Field(None, max_length=10_000)  # null: any
    run: Name | None = None  # only this one
    limit: int = Field(16, ge=1, le=100)
    lease_seconds: LeaseSeconds = LEASE_SECONDS


class Claimed(Record):
    runs: list[StoredRun] = Field([])  # fewer than the limit if they are large


class ApprovalQuery(Record):
    workflow: Name | None = None
    run: Name | None = None
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    cursor: str | None = None


class ApprovalPage(Record):
    approvals: list[Approval] = Field([])  # those that are pending
    next: str | None = None  # the cursor of the next page


class LiveQuery(Record):
    workflow: Name | None = None
    run: Name | None = None  # it is listed even if it has ended
    id_prefix: Name | None = None
    limit: int = Field(100, ge=1, le=MAX_PAGE)


class LiveRuns(Record):
    runs: list[RunHead] = Field([])  # those that have not ended
    more: bool = False
