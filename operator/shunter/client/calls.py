"""The request behind each method of the two clients."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode
from uuid import UUID

RunId = str | UUID


class Call(NamedTuple):
    method: str
    path: str  # percent-encoded
    body: bytes | None = None
    headers: Mapping[str, str] = {}


def run(
    workflow: str,
    inputs: Mapping[str, Any] | None,
    outputs: Sequence[str] = (),
    language: str | None = None,
    given: Mapping[str, Any] | None = None,
    tenant: str | None = None,
    spend_limit: float | None = None,
    conversation: str | None = None,
    idempotency_key: str | None = None,
    *,
    background: bool = False,
) -> Call:
    wanted = [outputs] if isinstance(outputs, str) else list(outputs)
    body = {"inputs": dict(inputs or {}), "outputs": wanted, "given": dict(given or {})}
    options = {
        "language": language,
        "tenant": tenant,
        "spendLimit": spend_limit,
        "conversation": conversation,
    }
    key = idempotency_key
    if key is not None and not (key.strip() and key.isascii() and key.isprintable()):
        raise ValueError("an idempotency key must be printable ASCII, and not empty")
    return Call(
        "POST",
        _path("workflows", workflow, "runs"),
        _json(body | options | {"background": background or None}),
        {"Idempotency-Key": key} if key else {},
    )


def feedback(run: RunId, ok: bool, expected: Mapping[str, Any] | None) -> Call:
    body = {"ok": ok, "expected": None if expected is None else dict(expected)}
    return Call("POST", _path("runs", run, "feedback"), _json(body))


def status(run: RunId) -> Call:
    return Call("GET", _path("runs", run))


def events(run: RunId, after: str | None) -> Call:
    return Call("GET", _path("runs", run, "events"), None, {"Last-Event-ID": after} if after else {})


def cancel(run: RunId) -> Call:
    return Call("POST", _path("runs", run, "cancel"))


def approvals(workflow: str | None, run: RunId | None, cursor: str | None) -> Call:
    query = {"workflow": workflow, "run": run, "cursor": cursor}
    asked = urlencode({name: value for name, value in query.items() if value is not None})
    return Call("GET", _path("approvals") + (asked and f"?{asked}"))


def answer(run: RunId, step: str, approved: bool, value: Any, by: str | None) -> Call:
    body = {"approved": approved, "value": value, "by": by}
    return Call("POST", _path("runs", run, "approvals", step), _json(body))


def forget(workflow: str, conversation: str, tenant: str | None) -> Call:
    query = "" if tenant is None else f"?{urlencode({'tenant': tenant})}"
    return Call("DELETE", _path("workflows", workflow, "conversations", conversation) + query)


def _path(*parts: RunId) -> str:
    for name in map(str, parts):
        if not name.strip("."):
            raise ValueError(f"{name!r} cannot be a name or an id")
    return "/v1/" + "/".join(quote(str(name), safe="") for name in parts)


def _json(body: Mapping[str, Any]) -> bytes:
    given = {key: value for key, value in body.items() if value is not None}
    return json.dumps(given, allow_nan=False).encode()
