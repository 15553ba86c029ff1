"""A router's one way to the collector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import aiohttp
from pydantic import ValidationError
from yarl import URL

from shunter.spec.errors import Code, RunError
from shunter.spec.formats.base import Record
from shunter.spec.formats.durable import MAX_MESSAGE_BYTES
from shunter.spec.formats.runs import Failure

TIMEOUT = aiohttp.ClientTimeout(total=30, connect=2)

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class CollectorLink:
    session: aiohttp.ClientSession
    url: str
    token: Callable[[], str]

    async def call(self, method: str, target: str, body: bytes | None = None) -> tuple[int, bytes]:
        """Raises RunError unless the collector took the request, or found fault with it."""
        try:
            async with self.session.request(
                method,
                URL(self.url.rstrip("/") + target, encoded=True),
                data=body,
                headers={"Authorization": f"Bearer {self.token()}"},
                timeout=TIMEOUT,
                allow_redirects=False,
            ) as reply:
                if reply.status in (200, 400, 404, 409, 413):
                    return reply.status, await reply.read()
                cause = "refuses this router's token" if reply.status == 401 else f"answered {reply.status}"
        except (aiohttp.ClientError, OSError, TimeoutError, ValueError) as error:
            cause = f"cannot be reached ({str(error) or 'timed out'})"
        raise RunError(Code.COLLECTOR_UNAVAILABLE, f"the collector {cause}", retry_after=2)

    async def exchange(self, method: str, target: str, message: Record | None = None) -> bytes:
        """Raises the collector's refusal as a RunError."""
        body = message.model_dump_json(exclude_defaults=True).encode() if message else None
        if body and len(body) > MAX_MESSAGE_BYTES:
            cause = f"it is larger than the {MAX_MESSAGE_BYTES >> 20} MiB that can be stored at once"
            raise RunError(Code.LIMIT_EXCEEDED, cause)
        status, reply = await self.call(method, target, body)
        if status == 200:
            return reply
        error = self._read(Failure, reply).error
        if error.code == "route_not_found":
            raise RunError(Code.NO_COLLECTOR, "the collector's release is too old for this; upgrade it")
        code = next((code for code in Code if code == error.code), Code.COLLECTOR_UNAVAILABLE)
        raise RunError(Code.LIMIT_EXCEEDED if status == 413 else code, error.message)

    async def ask(self, method: str, target: str, reply: type[R], message: Record | None = None) -> R:
        return self._read(reply, await self.exchange(method, target, message))

    def _read(self, model: type[R], reply: bytes) -> R:
        try:
            return model.model_validate_json(reply)
        except ValidationError:
            raise RunError(Code.COLLECTOR_UNAVAILABLE, f"{self.url} is not a collector") from None
