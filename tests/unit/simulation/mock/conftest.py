from contextlib import AsyncExitStack

import aiohttp
import pytest

from shunter.runtime.listener import listening
from shunter.simulation.mock.server import Simulator
from shunter.simulation.mock.settings import Settings


@pytest.fixture
async def serve():
    """Starts a simulator, and returns it with a client whose base URL is its own."""
    async with AsyncExitStack() as stack:

        async def start(responder=None, **settings):
            simulator = Simulator(Settings(**settings), responder)
            port = await stack.enter_async_context(listening(simulator.app(), "127.0.0.1", 0))
            client = aiohttp.ClientSession(f"http://127.0.0.1:{port}")
            return simulator, await stack.enter_async_context(client)

        yield start
