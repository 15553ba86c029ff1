"""The router's port when it is shared: open to the network, behind keys, and left without dropping a call."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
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
    keys: Path
    host: str | None
    linger_seconds: float
    tls: Path | None = None


@asynccontextmanager
async def listening_shared(
    router: Router, sharing: Sharing, port: int, drain_seconds: float
) -> AsyncIterator[int]:
    """After the block it lingers, since a Service sends calls for a moment yet, and then it drains.

    While it lingers each reply closes its connection, so that clients move to another replica between
    calls. Closing an idle connection on them would race with their next call.
    """
    callers, app, leaving = Callers(sharing.keys, router.metrics), router.app(), False
    if not callers.any:  # so that a rollout stops here, and the old replicas serve on
        raise FatalError(f"{sharing.keys} has no usable key; give it a file for each caller, with its key")
    app.middlewares.insert(0, callers.admit)
    if router.peers:
        router.peers.signer = callers
        await router.peers.look_up()

    async def send_away(request: web.Request, reply: web.StreamResponse) -> None:
        if leaving:
            reply.force_close()
            reply.headers["Connection"] = "close"

    app.on_response_prepare.append(send_away)
    async with (
        background(callers.follow()),
        background(router.peers.follow()) if router.peers else nullcontext(),
        presenting(sharing.tls) as tls,
        listening(app, sharing.host, port, tls=tls, drain_seconds=drain_seconds) as bound,
    ):
        yield bound
        leaving = True
        log.info(
            "stopping: calls are taken for %g s, and get %g s more", sharing.linger_seconds, drain_seconds
        )
        await asyncio.sleep(sharing.linger_seconds)
