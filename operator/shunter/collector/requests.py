"""Reads what a request to the collector says, and refuses one that cannot be read."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from shunter.collector.access import Principal
from shunter.collector.batches import fault_of
from shunter.collector.errors import RefusalError
from shunter.runtime.text import well_formed
from shunter.spec.formats.base import Record
from shunter.spec.kinds.problems import suggestion

MAX_NOTE_BYTES = 1024 * 1024  # such as feedback, or an attribution
BODY_SECONDS = 30

Route = Callable[[str, web.Request], Awaitable[Record | bytes]]  # it is given the namespace
R = TypeVar("R", bound=Record)

principal: ContextVar[Principal] = ContextVar("principal")  # of the request being served


def invalid(message: str) -> RefusalError:
    return RefusalError(400, "invalid_request", message)


def named(request: web.Request, part: str = "id") -> str:
    """PostgreSQL cannot even be asked about text with a NUL."""
    return well_formed(request.match_info[part].replace("\0", "\ufffd"))


async def body_of(request: web.Request, limit: int) -> bytes:
    too_large = RefusalError(413, "request_too_large", f"the request is larger than {limit >> 20} MiB")
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        async with asyncio.timeout(BODY_SECONDS):
            body = await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (TimeoutError, ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise RefusalError(408, "request_timeout", "the body did not arrive whole") from None
    if len(body) > limit:
        raise too_large
    return body


async def read(request: web.Request, model: type[R], limit: int = MAX_NOTE_BYTES) -> R:
    try:
        return model.model_validate_json(await body_of(request, limit) or b"{}")
    except ValidationError as error:
        raise invalid(fault_of(error)) from None


def query_of(request: web.Request, model: type[R]) -> R:
    names = [to_camel(name) for name in model.model_fields]
    for name in request.query:
        if to_camel(name) not in names and name not in names:
            raise invalid(f'there is no filter "{name[:100]}"{suggestion(name[:100], names)}')
    given = dict(request.query)
    if "by" in given:  # it may repeat
        given["by"] = ",".join(request.query.getall("by"))
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise invalid(fault_of(error)) from None
