"""Reads the body of a request, or says what is wrong with it."""

import asyncio
import re
from typing import Any

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from shunter.engine.conversation import key_of
from shunter.engine.run import RunRequest
from shunter.models.dialect import QUICKLY_PARSED_BYTES
from shunter.models.http import read_at_most
from shunter.runtime import memory
from shunter.runtime.timeouts import Timeout
from shunter.spec.data import LARGE_BYTES, loads, parsed, unmarked
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.problems import suggestion

MAX_BODY_BYTES = 16 * 1024 * 1024
BODY_SECONDS = 30

_FIELDS = (
    "inputs",
    "outputs",
    "language",
    "given",
    "tenant",
    "spendLimit",
    "dryRun",
    "stream",
    "background",
    "conversation",
)
LANGUAGE = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8}){0,4}")


async def read_bytes(request: web.Request) -> bytes:
    declared, body = request.content_length or 0, None
    try:
        if declared <= MAX_BODY_BYTES:
            if declared > LARGE_BYTES:  # one that could not be parsed and sent on is refused unread
                memory.charge(2 * declared)
            with Timeout(asyncio.get_running_loop().time() + BODY_SECONDS) as timeout:
                body = await read_at_most(request.content, MAX_BODY_BYTES, timeout=timeout)
            if declared > LARGE_BYTES:
                memory.charge(-2 * declared)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"the body did not arrive within {BODY_SECONDS} s") from None
    except (HttpProcessingError, web.RequestPayloadError):
        raise _invalid("the body's encoding is broken") from None
    if body is None:
        raise web.HTTPRequestEntityTooLarge(
            0, 0, text=f"the request is larger than {MAX_BODY_BYTES >> 20} MiB"
        )
    return body


async def read_json(request: web.Request) -> Any:
    body = await read_bytes(request)
    try:
        return await parsed(body) if body and not body.isspace() else {}
    except ValueError as error:
        raise _invalid(f"the body is not usable JSON: {error}") from None
    finally:
        memory.charge(-len(body))


async def read_model_call(request: web.Request) -> tuple[bytes, dict[str, Any]]:
    """The body as sent, and as parsed. Only that of a workflow is ever walked, and so needs bounding."""
    raw = unmarked(await read_bytes(request))
    try:
        body = await parsed(raw) if (large := len(raw) > QUICKLY_PARSED_BYTES) else orjson.loads(raw)
        if not isinstance(body, dict) or not isinstance(model := body.get("model"), str):
            raise _invalid('the body must be an object with a "model"')
        return raw, loads(raw) if not large and model.startswith("workflow:") and "/" not in model else body
    except ValueError as error:
        raise _invalid(f"the body is not usable JSON: {error}") from None


def parse_feedback(body: Any) -> bool:
    if not isinstance(body, dict) or not isinstance(ok := body.get("ok"), bool):
        raise _invalid('the body must say whether the run was right, as in {"ok": false}')
    if body.keys() - {"ok", "expected"} or not isinstance(body.get("expected"), dict | None):
        raise _invalid('besides "ok", the body may have only "expected": the right outputs, by name')
    return ok


def parse_run_request(body: Any) -> RunRequest:
    if not isinstance(body, dict):
        raise _invalid('the body must be an object, such as {"inputs": {"message": "hello"}}')
    for name in body:
        if name not in _FIELDS:
            hint = suggestion(name[:100], _FIELDS) or '; a workflow\'s inputs go inside "inputs"'
            raise _invalid(f'the body has an unknown field "{name[:100]}"{hint}')
    inputs, outputs, language, given, tenant, limit, dry_run, stream, background, named = map(
        body.get, _FIELDS
    )
    if not isinstance(inputs, dict | None):
        raise _invalid('"inputs" must be an object')
    if not isinstance(outputs, list | None) or not all(isinstance(name, str) for name in outputs or ()):
        raise _invalid('"outputs" must be a list of names')
    if language is not None and not (isinstance(language, str) and LANGUAGE.fullmatch(language)):
        raise _invalid('"language" must be a language tag, such as "ja" or "pt-BR"')
    if not isinstance(given, dict | None):
        raise _invalid('"given" must be an object, from names of steps to their outputs')
    if not isinstance(tenant, str | None):
        raise _invalid('"tenant" must be text')
    if not isinstance(dry_run, bool | None) or not isinstance(stream, bool | None):
        raise _invalid('"dryRun" and "stream" must be true or false')
    if not isinstance(background, bool | None):
        raise _invalid('"background" must be true or false')
    if background and stream:
        raise _invalid('a run cannot have both "background" and "stream"; follow it at /v1/runs/ID/events')
    if named is not None and not (isinstance(named, str) and 0 < len(named) <= 255 and named.strip(".")):
        raise _invalid('"conversation" must be an id of 1 to 255 characters')
    return RunRequest(
        inputs or {},
        outputs or (),
        language,
        given or {},
        tenant,
        parse_spend_limit(limit, '"spendLimit"'),
        bool(dry_run),
        bool(stream),
        bool(background),
        named and key_of(named, tenant),
    )


def parse_spend_limit(given: Any, name: str) -> float | None:
    if given is not None and (type(given) not in (int, float) or not 0 <= given <= 1e9):
        raise _invalid(f"{name} must be a number from 0 to 1e9")
    return None if given is None else float(given)


def _invalid(message: str) -> RunError:
    return RunError(Code.INVALID_REQUEST, message)
