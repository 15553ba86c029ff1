"""The engine's ports, over real HTTP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import TraceConfig

from shunter.engine.ports import Ports
from shunter.engine.tools.http import ToolClient
from shunter.load.traffic import Traffic
from shunter.models.http import new_session
from shunter.models.secrets import Secrets
from shunter.models.transport import HttpTransport

STRAGGLER_SECONDS = 20


@asynccontextmanager
async def http_ports(
    secrets: Secrets, traffic: Traffic | None = None, traces: list[TraceConfig] | None = None
) -> AsyncIterator[Ports]:
    async with new_session(traces=traces) as pooled, new_session(reuse=False, traces=traces) as fresh:
        tools = ToolClient(pooled, fresh, secrets)
        traffic = traffic or Traffic()
        ports = Ports(HttpTransport(pooled, secrets, traffic.is_withdrawn), tools, traffic)
        try:
            yield ports
        finally:
            if ports.stragglers:
                await asyncio.wait(ports.stragglers, timeout=STRAGGLER_SECONDS)
            await tools.close()
