"""Ways to reach a model server from where the doctor runs: directly, or through the API server."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson

from shunter.load.fleets import Address, Service
from shunter.models.call import ModelRequest
from shunter.models.caller import ModelCaller, Pinned
from shunter.models.completion import Completion
from shunter.models.errors import ServerError
from shunter.models.retry import RetryPolicy
from shunter.models.secrets import local_secrets
from shunter.models.transport import HttpTransport
from shunter.runtime.kube.kinds import SERVICES
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.backend import Tls

ANSWER_SECONDS = 60

# The API server would take these for its own, and act on them with the rights of whoever runs the doctor.
_API_SERVER_HEADERS = ("authorization", "impersonate-", "x-remote-")


@dataclass(frozen=True)
class Line:
    transport: HttpTransport
    endpoint: Endpoint
    is_routers_view: bool = True  # whether a router would call from here too
    has_secrets: bool = True  # all that the backend names

    async def get(self, path: str, *, from_root: bool = False) -> Any:
        """The reply's JSON, or None if it is not JSON. Raises RunError."""
        url = self.endpoint.url.rstrip("/").removesuffix("/v1" if from_root else "")
        body = await self.transport.get(self.endpoint.model_copy(update={"url": url}), path)
        with suppress(ValueError):
            return orjson.loads(body)
        return None

    async def ask(self, body: dict[str, Any]) -> Completion:
        """Raises RunError."""
        caller = ModelCaller(self.transport, Pinned(self.endpoint), RetryPolicy(timeout=f"{ANSWER_SECONDS}s"))
        return await caller.call(self.endpoint.model, ModelRequest(body), lambda reply: reply)


def without_secrets(session: aiohttp.ClientSession, endpoint: Endpoint, **changes: Any) -> Line:
    """For a backend in a cluster, whose Secrets the doctor does not read."""
    changes |= {"api_key_secret_ref": None, "secret_headers": [], "tls": Tls()}
    bare = endpoint.model_copy(update=changes)
    whole = not endpoint.secret_refs and bare.headers == endpoint.headers
    return Line(HttpTransport(session, local_secrets({})), bare, is_routers_view=False, has_secrets=whole)


def proxied(
    session: aiohttp.ClientSession, server: str, endpoint: Endpoint, address: Address, service: Service
) -> Line:
    """`session` is the API server's, and has the user's credentials."""
    proxy = SERVICES.path(service.namespace, f"{address.scheme}:{service.name}:{address.port}", "proxy")
    headers = {k: v for k, v in endpoint.headers.items() if not k.lower().startswith(_API_SERVER_HEADERS)}
    return without_secrets(session, endpoint, url=server + proxy + address.path, headers=headers)


def api_servers_message(error: RunError) -> str | None:
    """If the error is the proxy's own, and not the model server's."""
    with suppress(ValueError):
        match orjson.loads(error.body) if isinstance(error, ServerError) else None:
            case {"kind": "Status", "apiVersion": "v1", "message": str(message)}:
                return message
    return None
