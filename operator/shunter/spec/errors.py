"""Why a run failed. Codes are API: add to them, never rename one."""

from enum import StrEnum


class Code(StrEnum):
    INVALID_REQUEST = "invalid_request"
    INVALID_INPUT = "invalid_input"
    MISSING_INPUT = "missing_input"
    UNKNOWN_OUTPUT = "unknown_output"
    CONTEXT_LENGTH_EXCEEDED = "context_length_exceeded"
    WORKFLOW_NOT_FOUND = "workflow_not_found"
    MODEL_NOT_FOUND = "model_not_found"
    RUN_NOT_FOUND = "run_not_found"
    BUNDLE_NOT_FOUND = "bundle_not_found"
    APPROVAL_NOT_FOUND = "approval_not_found"
    APPROVAL_CLOSED = "approval_closed"
    IDEMPOTENCY_CONFLICT = "idempotency_conflict"
    LEASE_LOST = "lease_lost"
    APPROVAL_REQUIRED = "approval_required"
    OUTCOME_UNKNOWN = "outcome_unknown"
    RUN_CANCELLED = "run_cancelled"
    RUN_WAITING = "run_waiting"
    RUN_ABANDONED = "run_abandoned"
    NOT_REPLAYABLE = "not_replayable"
    REPLAY_STOPPED = "replay_stopped"
    SPEND_LIMIT_REACHED = "spend_limit_reached"
    QUOTA_EXCEEDED = "quota_exceeded"
    SPEND_QUOTA_EXCEEDED = "spend_quota_exceeded"
    TEMPLATE_FAILED = "template_failed"
    LIMIT_EXCEEDED = "limit_exceeded"
    BACKEND_FAILED = "backend_failed"
    TOOL_FAILED = "tool_failed"
    TOOL_REJECTED = "tool_rejected"
    INVALID_OUTPUT = "invalid_output"
    WORKFLOW_NOT_READY = "workflow_not_ready"
    SECRET_UNAVAILABLE = "secret_unavailable"
    OVERLOADED = "overloaded"
    BACKEND_UNAVAILABLE = "backend_unavailable"
    BACKEND_WITHDRAWN = "backend_withdrawn"
    QUALITY_UNVERIFIED = "quality_unverified"
    COLLECTOR_UNAVAILABLE = "collector_unavailable"
    CONTROLLER_UNAVAILABLE = "controller_unavailable"
    NO_COLLECTOR = "no_collector"
    SHUTTING_DOWN = "shutting_down"
    STEP_TIMEOUT = "step_timeout"
    DEADLINE_EXCEEDED = "deadline_exceeded"


OVER_QUOTA = (Code.QUOTA_EXCEEDED, Code.SPEND_QUOTA_EXCEEDED)
# A call that its namespace may not make, which says nothing of any backend or model.
NOT_GRANTED = (*OVER_QUOTA, Code.BACKEND_WITHDRAWN)

# A server took the call, and then gave up on its model's words. llama.cpp does so on a bad tool call.
MID_ANSWER = "failed while answering"


class RunError(Exception):
    """The message never holds a secret value."""

    def __init__(
        self,
        code: Code,
        message: str,
        *,
        transient: bool = False,
        had_no_effect: bool = False,
        blamed: bool = False,
        refusal: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.transient = transient  # the same call may succeed later
        self.had_no_effect = had_no_effect  # the other side is known not to have acted on the call
        # It is a backend's own fault, so it counts towards ejection and moves a call.
        self.blamed = blamed or (transient and code is Code.BACKEND_FAILED)
        self.refusal = refusal  # a fault of that kind which only an edit can mend, in words for its status
        self.retry_after = retry_after
        self.lacks: str | None = None  # what the backend has turned out not to have, and another may
        self.backend: str | None = None  # whose call it was, if a model's

    def within(self, owner: str) -> "RunError":
        return RunError(self.code, f"{owner}: {self}", retry_after=self.retry_after)
