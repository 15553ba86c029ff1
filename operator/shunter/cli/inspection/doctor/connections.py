"""Ways to reach a model server from where the doctor runs: directly, or through the API server."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any, Protocol

import aiohttp

from shunter.load.fleets import Address, Service
from shunter.models.http import read_body, transport_error
from shunter.runtime.kube.client import Kube, KubeError
from shunter.runtime.kube.kinds import SERVICES
from shunter.spec.errors import Code, RunError

ANSWER_SECONDS = 60


class NoAnswer(Exception):
    """`is_ours` is whether the fault may lie with where the doctor runs, and not with the server."""

    def __init__(self, cause: str, *, is_ours: bool) -> None:
        super().__init__(cause)
        self.is_ours = is_ours


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes

    @property
    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None

    def __str__(self) -> str:
        match self.json:
            case {"error": {"message": str(text)}} | {"error": str(text)} | {"message": str(text)}:
                pass
            case _:
                text = self.body[:400].decode(errors="replace")
        return f"{self.status}: {' '.join(text.split())[:200]}"


class Line(Protocol):
    @property
    def has_key(self) -> bool: ...

    async def ask(self, path: str, body: dict[str, Any] | None = None) -> Answer:
        """`path` is from the server's root. Raises NoAnswer."""


@dataclass(frozen=True)
class Direct:
    session: aiohttp.ClientSession
    address: Address
    key: str | None
    is_routers_view: bool  # whether a router would call from here too

    @property
    def has_key(self) -> bool:
        return self.key is not None

    async def ask(self, path: str, body: dict[str, Any] | None = None) -> Answer:
        server = self.address.authority
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        method, url = "POST" if body else "GET", f"{self.address.scheme}://{server}{path}"
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                self.session.request(method, url, json=body, headers=headers, allow_redirects=False) as reply,
            ):
                content = await read_body(reply, Code.BACKEND_FAILED)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            slow = type(error) is TimeoutError
            cause = (
                f"no answer in {ANSWER_SECONDS} s"
                if slow
                else transport_error(Code.BACKEND_FAILED, server, error)
            )
            raise NoAnswer(str(cause), is_ours=not self.is_routers_view) from None
        except RunError as error:
            raise NoAnswer(str(error), is_ours=False) from None
        return Answer(
            reply.status, content.replace(self.key.encode(), b"[redacted]") if self.key else content
        )


@dataclass(frozen=True)
class Proxied:
    """The API server removes Authorization, so no key can go this way."""

    kube: Kube
    address: Address
    service: Service
    has_key: bool = False

    async def ask(self, path: str, body: dict[str, Any] | None = None) -> Answer:
        namespace, name = self.service.namespace, self.service.name
        target = SERVICES.path(namespace, f"{self.address.scheme}:{name}:{self.address.port}", "proxy")
        try:
            answer = Answer(*await self.kube.exchange("POST" if body else "GET", target + path, body))
        except KubeError as error:
            raise NoAnswer(str(error), is_ours=True) from None
        match answer.json:
            case {"kind": "Status", "apiVersion": "v1", "message": str(message)}:  # not the model server's
                raise NoAnswer(message, is_ours=answer.status in (401, 403))
        return answer
