"""What a server's error means, whether it came as a status or inside a reply of 200."""

import re
from contextlib import suppress
from typing import Any

import orjson

from shunter.models.http import EXCERPT, is_transient
from shunter.spec.errors import MID_ANSWER, NOT_GRANTED, Code, RunError

_OVERFLOW_CODES = ("context_length_exceeded", "exceed_context_size_error", "model_context_window_exceeded")
_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum (model|prompt|allowed|sequence) length|max_model_len"
    r"|(prompt|input) (is )?too long|input token count|too many (input )?tokens|model token limit"
    r"|reduce the length of the messages|`inputs` (tokens|must have less)|range of input length"
    r"|input (tokens|length).{0,30}exceed",
    re.I,
)
# For an error inside a 200 that has no number.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "BadRequestError": 400,
    "invalid_prompt": 400,
    "content_filter": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "model_not_found": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
_STATUS = re.compile(r"\banswered (\d{3})\b")
# The other 4xx are about the key, the address or the load, and would befall any request.
_NOT_THE_REQUESTS = (401, 402, 403, 404, 405, 407, 408, 429)
_THROTTLED = re.compile(r"please wait|per min|rate limit|try(ing)? again", re.I)
_BLIND = re.compile(r"image|multi.?modal|vision|mmproj", re.I)
_FORGOTTEN = re.compile(r"previous.response|response.{0,200}not found", re.I)
_STORED = re.compile(r"with id|\b(resp|rs|msg|fc|conv|pmpt|vs|cntr|container|file)[_-](?!not)\w", re.I)
_MODEL = re.compile(r"model|deployment", re.I)
_MISSING = re.compile(r"not.?found|not exist|no such|unknown", re.I)
_WRONG_ROUTE = re.compile(r"not support", re.I)
_UNKNOWN_FIELD = re.compile(rb"(unsupported|unknown|unrecogni[sz]ed)[ _](parameter|field|request arg)", re.I)
_UNSUPPORTED = re.compile(
    rb"unsupported|not support|unknown|unrecogni[sz]ed|unexpected|extra|not (permitted|allowed)|instead", re.I
)


class ServerError(RunError):
    """A server's own error, which an application may want as it was."""

    status = 502
    body = b""

    def lacks_route(self) -> bool:
        return self.status in (405, 501) or (self.status == 404 and not self.refusal)

    def lacks_vision(self) -> bool:
        return self.status in (400, 404, 415, 422, 500, 501, 502) and bool(_BLIND.search(str(self)))

    def lacks_state(self) -> bool:
        return self.status in (400, 404) and bool(_FORGOTTEN.search(str(self)))

    def lacks_item(self) -> bool:
        """A file, a conversation or the like, that the request names by its id."""
        return self.status == 404 and not self.refusal and bool(_STORED.search(_parts(self.body)[0]))

    def rejects(self, field: str) -> bool:
        """Whether it says that the server does not take this field of a request."""
        said = self.body[: 4 * EXCERPT]
        named = self.code is Code.BACKEND_FAILED and self.status in (400, 422) and field.encode() in said
        if field == "max_tokens":  # an error about its value must not cost later calls their limit
            return named and (b"max_completion_tokens" in said or bool(_UNKNOWN_FIELD.search(said)))
        return named and bool(_UNSUPPORTED.search(said))


def fault(server: str, what: str) -> RunError:
    """The backend's, which may pass."""
    return RunError(Code.BACKEND_FAILED, f"{server} {what}", transient=True)


def is_refusal(code: str | None, message: str) -> bool:
    """Whether a server turned down this request for what it holds, as a content filter does.

    A code and a message are all that is left of an error in a router's reply or in the resume file.
    """
    found = _STATUS.search(message) if code == Code.BACKEND_FAILED else None
    return found is not None and found[1][0] == "4" and int(found[1]) not in _NOT_THE_REQUESTS


def server_error(
    server: str, status: int, body: bytes, *, our_key: bool = True, retry_after: float | None = None
) -> ServerError:
    """With a `status` of 200, the error's own code says what kind it is."""
    message, details = _parts(body)
    kinds = [str(details[key]) for key in ("code", "type", "status") if details.get(key)]
    inside = status == 200
    if inside:
        numbers = (int(kind) for kind in kinds if re.fullmatch(r"[45]\d\d", kind))
        status = next(numbers, 0) or next((_STATUS_OF_TYPE[k] for k in kinds if k in _STATUS_OF_TYPE), 500)
    refusal = None
    if status in (401, 402, 403) and our_key:
        refusal = f"{server} answers {status} to the backend's key"
    elif status == 404 and _lacks_model(message, kinds):
        refusal = f"{server} answers 404 for the backend's model"
    elif status == 404:
        message += " (does the backend's url end in /v1?)"
    elif 300 <= status < 400:
        message, refusal = "redirects are not followed", f"{server} redirects, and redirects are not followed"

    if any(kind in _OVERFLOW_CODES for kind in kinds) or (
        (status in (400, 413, 422) or (status >= 500 and not _THROTTLED.search(message)))
        and _OVERFLOW.search(message)
    ):
        # Some clients recognise an overflow only by this word in the message.
        error = ServerError(Code.CONTEXT_LENGTH_EXCEEDED, f"context_length_exceeded: {message}")
    else:
        transient = is_transient(status)
        said = MID_ANSWER if inside and status == 500 else f"answered {status}"
        error = ServerError(
            Code.BACKEND_FAILED,
            f"{server} {said}" + (f": {message}" if message else ""),
            transient=transient,
            blamed=refusal is not None,
            refusal=refusal,
            retry_after=retry_after,
        )
    error.status, error.body = 502 if inside and error.blamed else status, body
    return error


def raise_own_error(body: bytes, retry_after: float | None) -> None:
    """A gateway's verdict on the team is no fault of the backend's, so it is raised as if made here."""
    message, details = _parts(body)
    if details.get("code") in NOT_GRANTED:
        raise RunError(Code(details["code"]), message, had_no_effect=True, retry_after=retry_after)


def is_over_rate(error: RunError) -> bool:
    """Whether a quota refused it for now: here, or in the router that was called as a server."""
    code = _parts(error.body)[1].get("code") if isinstance(error, ServerError) else error.code
    return code == Code.QUOTA_EXCEEDED


def _lacks_model(message: str, kinds: list[str]) -> bool:
    """As against a route that the model does not serve, or none at all."""
    return bool(
        _MODEL.search(" ".join([message, *kinds]))
        and (_MISSING.search(message) or not _WRONG_ROUTE.search(message))
    )


def is_error(document: Any) -> bool:
    if isinstance(document, list):  # as Gemini sends them
        return bool(document) and isinstance(document[0], dict) and bool(document[0].get("error"))
    return isinstance(document, dict) and (
        bool(document.get("error")) or "error" in (document.get("object"), document.get("type"))
    )


def _parts(body: bytes) -> tuple[str, dict[str, Any]]:
    """The message, on one line, and the fields beside it. Their shape differs by server and version."""
    error: Any = None
    with suppress(ValueError, AttributeError, LookupError):
        error = orjson.loads(body)
        error = error[0] if isinstance(error, list) else error
        error = error.get("response", error).get("error") or error
    details = error if isinstance(error, dict) else {}
    message = error if isinstance(error, str) else details.get("message")
    if not isinstance(message, str):
        message = body[:EXCERPT].decode(errors="replace")
    return " ".join(message[: 4 * EXCERPT].split())[:EXCERPT], details
