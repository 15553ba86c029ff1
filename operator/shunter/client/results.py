"""What the client returns and raises. Fields that a later router adds are kept, in `raw`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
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


class ShunterError(Exception):
    """`code` is the router's; or `unreachable` if no reply came, or `bad_reply` if it was not a router's."""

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
        fields = {name: body[name] for name in ("id", "status", "outputs", "tier", "cost", "seconds")}
    except (LookupError, TypeError) as error:
        raise ShunterError(f"the reply is not a run: {error!r}") from None
    return Run(**fields, steps=steps, raw=body)


@dataclass(frozen=True)
class Reply:
    server: str
    status: int
    headers: Mapping[str, str]
    content: bytes

    @cached_property
    def body(self) -> dict[str, Any] | None:
        """None unless it is a JSON object."""
        try:
            body = json.loads(self.content)
        except (ValueError, RecursionError):
            return None
        return body if isinstance(body, dict) else None

    @property
    def error(self) -> tuple[str, str] | None:
        """The message and the code, if it is a router's error."""
        match self.body:
            case {"error": {"message": str(message), "code": code}}:
                return message, str(code)
        return None

    @property
    def retry_after(self) -> float | None:
        wait = self.headers.get("Retry-After", "")
        return float(wait) if wait.isdecimal() else None

    def checked(self) -> dict[str, Any]:
        """The body of a success. Anything else raises ShunterError."""
        if self.body is not None and 200 <= self.status < 300:
            return self.body
        if self.body and self.error:
            run = run_of(self.body) if "steps" in self.body else None
            raise ShunterError(*self.error, self.status, run, self.retry_after)
        message = f"{self.server} answered {self.status}: {self.content[:200]!r}"
        raise ShunterError(message, status=self.status)
