"""The body that goes to a server, in the form that this server has been found to take."""

import json
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from shunter.models.call import ModelRequest
from shunter.models.protocols.chat import CHAT
from shunter.spec import data
from shunter.spec.formats.bundle import Endpoint

QUICKLY_PARSED_BYTES = 256 * 1024  # an application's request up to this size is read with no care for digits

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
        body = {"model": endpoint.model, **body, "stream": True}
    elif (
        body.get("model") == endpoint.model
        and not (refused or endpoint.extra_body or request.lacks_usage)
        and body.keys().isdisjoint(_STRIPPED)
    ):
        return raw
    else:
        rounded = len(raw) <= QUICKLY_PARSED_BYTES and data.may_lose_digits(raw)
        body = (json.loads(raw) if rounded else body) | {"model": endpoint.model}
        for name in _STRIPPED:
            body.pop(name, None)
    if request.lacks_usage and isinstance(options := body.get("stream_options") or {}, dict):
        body["stream_options"] = options | {"include_usage": True}
    if endpoint.engine == "other":  # nothing is known of what it takes
        for name in request.hints:
            body.pop(name, None)
    for name in refused:
        if name in _RENAMED:
            body.setdefault(_RENAMED[name], body.get(name))
        body.pop(name, None)
    return data.dumps(_merged(endpoint.extra_body, body) if endpoint.extra_body else body)


def spareable(request: ModelRequest, *, verbatim: bool) -> set[str]:
    """The fields that may be dropped or renamed for a server that refuses them."""
    added = {"stream_options"} if request.lacks_usage and "stream_options" not in request.body else set()
    renamable = request.api is CHAT and not verbatim
    return {*request.hints, *added, *(_RENAMED.keys() & request.body.keys() if renamable else ())}


def _merged(defaults: dict[str, Any], body: dict[str, Any]) -> dict[str, Any]:
    shared = (
        name for name in defaults if isinstance(defaults[name], dict) and isinstance(body.get(name), dict)
    )
    return defaults | body | {name: _merged(defaults[name], body[name]) for name in shared}
