"""The body that goes to a server, in the form that this server has been found to take."""

import json
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from shunter.models.call import ModelRequest
from shunter.models.errors import ServerError
from shunter.spec import data
from shunter.spec.formats.bundle import Endpoint

QUICKLY_PARSED_BYTES = 256 * 1024  # an application's request up to this size is read with no care for digits

_STREAMING = {"stream": True, "stream_options": {"include_usage": True}}
# A caller must not jump the backend's queue, and `shunter` is addressed to us.
_STRIPPED = ("priority", "shunter")
_RENAMED = {"max_tokens": "max_completion_tokens"}


@dataclass(slots=True)
class Dialect:
    """What has been learnt of one model on one server. It lasts as long as the process."""

    refused: Set[str] = frozenset()  # fields of a request
    unopened: bool = False  # its last reply had reasoning with no opening tag


def encode(request: ModelRequest, endpoint: Endpoint, refused: Set[str]) -> bytes:
    """An application's bytes go on as they are where nothing in them must change."""
    body, raw = request.body, request.raw
    if raw is None:
        body = {"model": endpoint.model, **body, **_STREAMING}
    elif (
        body.get("model") == endpoint.model
        and not (refused or endpoint.extra_body)
        and body.keys().isdisjoint(_STRIPPED)
    ):
        return raw
    else:
        rounded = len(raw) <= QUICKLY_PARSED_BYTES and data.may_lose_digits(raw)
        body = (json.loads(raw) if rounded else body) | {"model": endpoint.model}
        for name in _STRIPPED:
            body.pop(name, None)
    if endpoint.engine == "other":  # nothing is known of what it takes
        for name in request.hints:
            body.pop(name, None)
    for name in refused & _optional(request) if refused else ():
        if name in _RENAMED:
            body.setdefault(_RENAMED[name], body.get(name))
        body.pop(name, None)
    return data.dumps(_merged(endpoint.extra_body, body) if endpoint.extra_body else body)


def newly_refused(error: ServerError, request: ModelRequest, known: Set[str]) -> set[str]:
    """The fields without which the request is worth sending again."""
    return {name for name in _optional(request) - known if error.rejects(name)}


def _optional(request: ModelRequest) -> set[str]:
    added = ("stream_options",) if request.raw is None else ()
    return {*request.hints, *added, *(_RENAMED.keys() & request.body.keys())}


def _merged(defaults: dict[str, Any], body: dict[str, Any]) -> dict[str, Any]:
    shared = (
        name for name in defaults if isinstance(defaults[name], dict) and isinstance(body.get(name), dict)
    )
    return defaults | body | {name: _merged(defaults[name], body[name]) for name in shared}
