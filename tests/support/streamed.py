"""Passes given bytes through the transport as a server's stream, with no socket."""

import asyncio
from contextlib import nullcontext
from types import MappingProxyType

from shunter.models.call import CallRecord, ModelRequest
from shunter.models.protocols.chat import CHAT
from shunter.models.transport import HttpTransport
from shunter.spec.formats.bundle import Endpoint


class Wire:
    """Stands for the session, its reply, and the application that reads it."""

    status, headers = 200, MappingProxyType({"Content-Type": "text/event-stream"})
    content = property(lambda self: self)

    def __init__(self, chunks):
        self.chunks, self.sent = filter(None, chunks), b""

    def post(self, *_, **__):
        return nullcontext(self)

    async def read(self, most):
        return next(self.chunks, b"")

    def is_eof(self):
        return True

    def pass_headers(self, headers):
        pass

    async def write(self, events):
        self.sent += events

    def complete(self, output, api=CHAT):
        call = CallRecord(
            "m", Endpoint(url="http://unused", model="m"), ModelRequest({"messages": []}, api=api), output
        )
        return asyncio.run(HttpTransport(self, None).complete(call))
