"""The router's port when it is shared: open to the network, guarded, and left without dropping a call."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from shunter.router.app import Router
from shunter.router.callers import Callers
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.runtime.process import background
from shunter.runtime.tls import presenting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sharing:
    keys: Path | None  # None for a gateway
    host: str | None
    linger_seconds: float
    tls: Path | None = None
    gateway: str | None = None  # the namespace whose gateway it is
    kubeconfig: Path | None = None


@asynccontextmanager
async def _behind_keys(router: Router, keys: Path) -> AsyncIterator[web.Application]:
    callers, app = Callers(keys, router.metrics), router.app()
    if not callers.any:  # so that a rollout stops here, and the old replicas serve on
        raise FatalError(f"{keys} has no usable key; give it a file for each caller, with its key")
    app.middlewares.insert(0, callers.admit)
    if router.peers:
        router.peers.signer = callers
        await router.peers.look_up()
    async with (
        background(callers.follow()),
        background(router.peers.follow()) if router.peers else nullcontext(),
    ):
        yield app


def _guarded(router: Router, sharing: Sharing) -> AbstractAsyncContextManager[web.Application]:
    if sharing.keys:
        return _behind_keys(router, sharing.keys)
    from shunter.router.gateway import gateway_app  # no other router loads a Kubernetes client

    assert sharing.gateway is not None
    return gateway_app(router, sharing.gateway, sharing.kubeconfig)


@asynccontextmanager
async def listening_shared(
    router: Router, sharing: Sharing, port: int, drain_seconds: float
) -> AsyncIterator[int]:
    """After the block it lingers, since a Service sends calls for a moment yet, and then it drains.

    While it lingers each reply closes its connection, so that clients move to another replica between
    calls. Closing an idle connection on them would race with their next call.
    """
    leaving = False

    async def send_away(request: web.Request, reply: web.StreamResponse) -> None:
        if leaving:
            reply.force_close()
            reply.headers["Connection"] = "close"

    async with _guarded(router, sharing) as app, presenting(sharing.tls) as tls:
        app.on_response_prepare.append(send_away)
        async with listening(app, sharing.host, port, tls=tls, drain_seconds=drain_seconds) as bound:
            yield bound
            leaving = True
            log.info(
                "stopping: calls are taken for %g s, and get %g s more", sharing.linger_seconds, drain_seconds
            )
            await asyncio.sleep(sharing.linger_seconds)
