"""How results and failures look on the wire."""

import logging
import math
import re
from contextlib import suppress
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from shunter.engine.record import RunRecord
from shunter.models.errors import ServerError
from shunter.models.protocols.messages import MESSAGES
from shunter.spec.data import dumps, loads
from shunter.spec.errors import Code, RunError

STATUSES = {
    Code.INVALID_REQUEST: 400,
    Code.INVALID_INPUT: 400,
    Code.MISSING_INPUT: 400,
    Code.UNKNOWN_OUTPUT: 400,
    Code.CONTEXT_LENGTH_EXCEEDED: 400,
    Code.SPEND_LIMIT_REACHED: 402,
    Code.BACKEND_WITHDRAWN: 403,
    Code.WORKFLOW_NOT_FOUND: 404,
    Code.MODEL_NOT_FOUND: 404,
    Code.RUN_NOT_FOUND: 404,
    Code.BUNDLE_NOT_FOUND: 404,
    Code.APPROVAL_NOT_FOUND: 404,
    Code.APPROVAL_CLOSED: 409,
    Code.IDEMPOTENCY_CONFLICT: 409,
    Code.LEASE_LOST: 409,
    Code.APPROVAL_REQUIRED: 409,
    Code.RUN_CANCELLED: 409,
    Code.RUN_WAITING: 409,
    Code.RUN_ABANDONED: 500,
    Code.OUTCOME_UNKNOWN: 502,
    Code.NOT_REPLAYABLE: 409,
    Code.REPLAY_STOPPED: 409,
    Code.TEMPLATE_FAILED: 422,
    Code.TOOL_REJECTED: 422,
    Code.LIMIT_EXCEEDED: 422,
    Code.SPEND_QUOTA_EXCEEDED: 402,
    Code.QUOTA_EXCEEDED: 429,
    Code.BACKEND_FAILED: 502,
    Code.TOOL_FAILED: 502,
    Code.INVALID_OUTPUT: 502,
    Code.WORKFLOW_NOT_READY: 503,
    Code.QUALITY_UNVERIFIED: 503,
    Code.SECRET_UNAVAILABLE: 503,
    Code.OVERLOADED: 503,
    Code.BACKEND_UNAVAILABLE: 503,
    Code.COLLECTOR_UNAVAILABLE: 503,
    Code.CONTROLLER_UNAVAILABLE: 503,
    Code.SHUTTING_DOWN: 503,
    Code.NO_COLLECTOR: 501,
    Code.STEP_TIMEOUT: 504,
    Code.DEADLINE_EXCEEDED: 504,
}
_PROTOCOL_CODES = {
    404: "route_not_found",
    405: "method_not_allowed",
    408: "request_timeout",
    413: "request_too_large",
}
_LOOPBACK = re.compile(r"([\w.-]+\.)?(localhost)(:\d+)?|(127\.0\.0\.1|\[::1\])(:\d+)?", re.I)

log = logging.getLogger(__name__)


def json_reply(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=dumps(body), status=status, headers=headers, content_type="application/json")


def error_body(status: int, code: str, message: str) -> dict[str, Any]:
    kind = "invalid_request_error" if status < 500 else "server_error"
    kind = "rate_limit_error" if code == Code.QUOTA_EXCEEDED else kind
    return {"error": {"message": message, "type": kind, "code": code}}


def is_rebound(request: web.Request) -> bool:
    """A page can point its own name at 127.0.0.1, and then sends no Origin with a GET."""
    return "Sec-Fetch-Site" in request.headers and not _LOOPBACK.fullmatch(request.host)


def cross_site_reply() -> web.Response:
    return json_reply(error_body(403, "cross_site_request", "other sites' pages may not call this"), 403)


def failure_body(error: RunError, run: RunRecord | None = None) -> dict[str, Any]:
    return error_body(STATUSES[error.code], error.code, str(error)) | (run.to_json() if run else {})


def failure_reply(error: RunError, run: RunRecord | None = None) -> web.Response:
    headers = {}
    if run and run.acted:
        headers["x-should-retry"] = "false"  # the OpenAI SDKs obey this
    elif error.retry_after is not None:
        headers["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
    return json_reply(failure_body(error, run), STATUSES[error.code], headers)


def model_error(error: RunError) -> dict[str, Any]:
    """A server's own error as it sent it, if that has the usual shape and is not one that we recognise."""
    if isinstance(error, ServerError) and error.code is not Code.CONTEXT_LENGTH_EXCEEDED:
        ours = error_body(error.status, error.code, str(error))
        with suppress(ValueError):
            match loads(error.body):
                case {"error": {"message": str()} as theirs} as body:
                    return {**body, "error": ours["error"] | theirs}
        return ours
    return failure_body(error)


def model_failure(error: RunError, headers: dict[str, str]) -> web.Response:
    reply = failure_reply(error)
    reply.headers.update(headers)
    if (
        isinstance(error, ServerError)
        and error.status >= 400
        and error.code is not Code.CONTEXT_LENGTH_EXCEEDED
    ):
        reply.set_status(error.status)
        reply.body = dumps(model_error(error))
    if error.code is Code.DEADLINE_EXCEEDED:  # the run's time is gone, for a retry too
        reply.headers["x-should-retry"] = "false"
    return reply


def in_shape(request: web.Request, reply: web.StreamResponse) -> web.StreamResponse:
    """Errors are made in OpenAI's shape, wherever they arise. Anthropic's routes give them in its own."""
    if (
        reply.status >= 400
        and request.path.startswith(f"/v1{MESSAGES.path}")
        and isinstance(reply, web.Response)
    ):
        assert isinstance(reply.body, bytes)
        reply.body = dumps(MESSAGES.failure(reply.status, loads(reply.body)))
    return reply


@web.middleware
async def uniform_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:  # noqa: BLE001 (it is logged)
        return unexpected_reply(request, error)


def unexpected_reply(request: web.Request, error: Exception) -> web.Response:
    """For aiohttp's own refusals, and for faults of ours."""
    if not isinstance(error, web.HTTPException):
        log.error("request failed", exc_info=error)
        body = error_body(500, "internal_error", "the router failed; its log has the cause")
        return json_reply(body, 500, {"x-should-retry": "false"})
    code = _PROTOCOL_CODES.get(error.status, Code.INVALID_REQUEST)
    routing = error.status in (404, 405)
    message = f"there is no route {request.method} {request.path[:200]}" if routing else error.text or ""
    allow = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
    return json_reply(error_body(error.status, code, message), error.status, allow)
