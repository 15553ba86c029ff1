"""A recording router, and an environment that points every framework at it.

A framework is imported only once a test runs: its telemetry is off by then, and other tests need not wait.
"""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from inspect import iscoroutine

import pytest

from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.recording import Recording
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.workflow import Capture
from tests.support.rig import a_rig

_AMBIENT = ("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_", "LOGFIRE_", "PYDANTIC_AI_", "OTEL_")
_QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "DO_NOT_TRACK": "1",
    "no_proxy": "*",
}


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """A framework that looks up any other host is stopped, and fails the test."""
    for name in [name for name in os.environ if name.startswith(_AMBIENT)]:
        monkeypatch.delenv(name)
    for name, value in _QUIET.items():
        monkeypatch.setenv(name, value)
    look_up, others = socket.getaddrinfo, []

    def guarded(host, *rest, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise socket.gaierror(f"{host} is not loopback")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not others


@pytest.fixture(scope="session")
def application():
    """Calls a function on one thread with one event loop, since frameworks keep their connections."""
    loop = asyncio.new_event_loop()

    def call(function, *arguments):
        result = function(*arguments)
        return loop.run_until_complete(result) if iscoroutine(result) else result

    with ThreadPoolExecutor(1, initializer=asyncio.set_event_loop, initargs=[loop]) as thread:
        yield lambda *given: asyncio.wrap_future(thread.submit(call, *given))
    loop.close()


@pytest.fixture
async def rig(monkeypatch):
    async with a_rig(collector=True, recording=Recording(Capture(content=True))) as rig:
        backends = [parse_resource(ModelBackend, one) for one in rig.fleet() if one["kind"] == "ModelBackend"]
        rig.catalog.declare({backend.name: Endpoint.of(backend.spec) for backend in backends})
        monkeypatch.setenv("OPENAI_BASE_URL", f"{rig.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", rig.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
        yield rig
