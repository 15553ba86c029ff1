"""What the client returns and raises. Fields that a later router adds are kept, in `raw`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    status: str
    backend: str | None = None
    verifier: str | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    id: str
    status: str
    outputs: dict[str, Any]
    tier: str
    cost: float
    seconds: float
    steps: dict[str, Step]  # by name
    raw: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Approval:
    run: str
    workflow: str
    step: str
    status: str
    prompt: str
    value: Any  # what is proposed
    expires_at: float | None  # seconds since 1970
    raw: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    """How a durable run stands."""

    id: str
    status: str
    outputs: dict[str, Any]  # once it has succeeded
    error: dict[str, Any] | None  # with `code` and `message`
    approvals: list[Approval]  # those that it waits for
    raw: dict[str, Any] = field(repr=False)

    @property
    def has_ended(self) -> bool:
        return self.status not in ("running", "waiting")


@dataclass(frozen=True, kw_only=True)
class Event:
    id: str | None
    name: str
    data: dict[str, Any]


class ShunterError(Exception):
    """`code` is the router's, or `unreachable` (no reply), `bad_reply` (another's) or `outputs_not_kept`."""

    def __init__(
        self,
        message: str,
        code: str = "bad_reply",
        status: int | None = None,
        run: Run | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.status, self.run = code, status, run
        self.retry_after = retry_after  # seconds; given only where trying again is safe and may help


def run_of(body: dict[str, Any]) -> Run:
    try:
        steps = {
            s["name"]: Step(
                name=s["name"], status=s["status"], backend=s.get("backend"), verifier=s.get("verifier")
            )
            for s in body["steps"]
        }
        fields = {name: body[name] for name in ("id", "status")}
        # A durable run that waits, or that could not begin, has only some of these.
        unsure: dict[str, Any] = {"outputs": {}, "tier": "", "cost": 0.0, "seconds": 0.0}
        for name, default in unsure.items():
            fields[name] = body[name] if body["status"] == "succeeded" else body.get(name, default)
    except (LookupError, TypeError) as error:
        raise ShunterError(f"the reply is not a run: {error!r}") from None
    return Run(**fields, steps=steps, raw=body)


def approval_of(body: dict[str, Any]) -> Approval:
    try:
        fields = {name: body[name] for name in ("run", "workflow", "step", "status")}
    except (LookupError, TypeError) as error:
        raise ShunterError(f"the reply is not an approval: {error!r}") from None
    proposed = {"prompt": body.get("prompt", ""), "value": body.get("value")}
    return Approval(**fields, **proposed, expires_at=body.get("expiresAt"), raw=body)


def approvals_in(body: dict[str, Any]) -> list[Approval]:
    """Those that are pending."""
    return [one for one in map(approval_of, body.get("approvals") or ()) if one.status == "pending"]


def status_of(body: dict[str, Any]) -> RunStatus:
    if not {"id", "status"} <= body.keys():
        raise ShunterError("the reply is not a run")
    ending: dict[str, Any] = {"outputs": body.get("outputs") or {}, "error": body.get("error")}
    return RunStatus(id=body["id"], status=body["status"], **ending, approvals=approvals_in(body), raw=body)


def result_of(last: Event) -> Run:
    """From the event that ended it."""
    match last.data:
        case {"error": {"message": str(message), "code": code}}:
            raise ShunterError(message, str(code), run=run_of(last.data) if "steps" in last.data else None)
        case {"status": "succeeded", "id": run} if "outputs" not in last.data:
            message = (
                f"run {run} succeeded, and its outputs went only to the caller that waited for them; "
                "they are kept for a run that has an idempotency key or runs in the background"
            )
            raise ShunterError(message, "outputs_not_kept")
    return run_of(last.data)


def body_of(url: str, status: int, headers: Mapping[str, str], content: bytes) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except ValueError:
        body = None
    match body:
        case dict() if 200 <= status < 300:
            return body
        case {"error": {"message": str(message), "code": code}}:
            wait = headers.get("Retry-After", "")
            run = run_of(body) if "steps" in body else None
            raise ShunterError(message, str(code), status, run, float(wait) if wait.isdecimal() else None)
    raise ShunterError(f"{url} answered {status}: {content[:200]!r}", status=status)
