"""`shunter.client` for Shunter's own commands: replies are typed, and a failure ends the command."""

from collections.abc import Mapping
from typing import Any, TypeVar

import aiohttp
from pydantic import BaseModel

from shunter.client.connection import Connection, in_full
from shunter.client.results import Reply, ShunterError
from shunter.runtime.errors import FatalError
from shunter.runtime.terminal import printable
from shunter.spec import data
from shunter.spec.formats.delivery import ROUTER_PORT

QUERY_SECONDS = 30

M = TypeVar("M", bound=BaseModel)


class RouterError(FatalError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(printable(message))
        self.status = status


class Router:
    key_advice = "set SHUNTER_API_KEY"

    def __init__(self, session: aiohttp.ClientSession, url: str, key: str | None = None) -> None:
        try:
            self._connection = Connection(in_full(url), key)
        except ValueError as error:
            raise FatalError(str(error)) from None
        self._session, self.url, self.key = session, self._connection.url, self._connection.key

    async def send(
        self,
        method: str,
        path: str,
        body: BaseModel | Mapping[str, Any] | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        seconds: float | None = QUERY_SECONDS,
    ) -> Reply:
        """A reply of any status."""
        fields = body.model_dump(mode="json", exclude_none=True) if isinstance(body, BaseModel) else body
        sent = None if fields is None else data.dumps(fields)
        texts = {k: v if isinstance(v, str) else data.dumps(v).decode() for k, v in (query or {}).items()}
        try:
            return await self._connection.send(self._session, method, path, sent, seconds, texts)
        except ShunterError as error:
            raise RouterError(str(error)) from None

    async def fetch(self, method: str, path: str, body: Any = None, **options: Any) -> bytes:
        reply = await self.send(method, path, body, **options)
        if reply.status != 200:
            raise self.refusal(reply)
        return reply.content

    async def read(self, kind: type[M], method: str, path: str, body: Any = None, **options: Any) -> M:
        try:
            return kind.model_validate_json(await self.fetch(method, path, body, **options))
        except ValueError:
            raise self.no_router(f"its reply to {path} is something else") from None

    def refusal(self, reply: Reply) -> RouterError:
        if reply.error is None:
            return self.no_router(f"it answered {reply.status}", reply.status)
        advice = f"; {self.key_advice}" if reply.status == 401 else ""
        return RouterError(f"{self.url} answered {reply.status}: {reply.error[0]}{advice}", reply.status)

    def no_router(self, sign: str, status: int | None = None) -> RouterError:
        return RouterError(f"{self.url} is not a router: {sign}; a sidecar's port is {ROUTER_PORT}", status)
