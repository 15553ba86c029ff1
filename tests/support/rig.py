"""A router on loopback, with two simulated backends and a tool whose calls are recorded."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from shunter.engine.http_ports import http_ports
from shunter.models.secrets import local_secrets
from shunter.router.app import Router
from shunter.router.catalog import Catalog
from shunter.runtime.listener import listening
from shunter.simulation.mock.server import Simulator
from shunter.simulation.mock.settings import Settings
from tests.support.factories import a_fleet, loaded_workflow


@dataclass
class Call:
    method: str
    target: str
    headers: dict
    body: bytes


@dataclass
class Tool:
    """Answers from `script` while it lasts, then echoes. A call to /hold waits for `release`."""

    calls: list = field(default_factory=list)
    script: list = field(default_factory=list)
    release: asyncio.Event = field(default_factory=asyncio.Event)
    finished: int = 0
    abandoned: int = 0

    async def handle(self, request):
        self.calls.append(Call(request.method, request.raw_path, dict(request.headers), await request.read()))
        if request.path == "/hold":
            try:
                await self.release.wait()
            except asyncio.CancelledError:
                self.abandoned += 1
                raise
        self.finished += 1
        reply = self.script.pop(0) if self.script else web.json_response({"path": request.path})
        if reply == "drop":
            request.transport.abort()
            return web.Response()
        return reply


@dataclass
class Reply:
    status: int
    headers: dict
    body: dict

    def steps(self, key="status"):
        return {step["name"]: step.get(key) for step in self.body["steps"]}

    @property
    def code(self):
        return self.body["error"]["code"]

    @property
    def message(self):
        return self.body["error"]["message"]


class Rig:
    def __init__(self, stack):
        self._stack = stack
        self.catalog, self.tool, self.secrets = Catalog(), Tool(), {}
        self.sims, self.urls, self.answers = {}, {}, {}

    async def serve(self, app):
        port = await self._stack.enter_async_context(listening(app, "127.0.0.1", 0, drain_seconds=0.1))
        return f"http://127.0.0.1:{port}"

    async def simulate(self, name, **settings):
        """The backend echoes its prompt, unless `answers` has the prompt as a key."""

        def respond(request):
            prompt = request["messages"][-1]["content"]
            return self.answers.get(prompt, None if "response_format" in request else prompt)

        self.sims[name] = Simulator(Settings(model=name, **settings), respond)
        self.urls[name] = await self.serve(self.sims[name].app()) + "/v1"
        return self.sims[name]

    async def start(self, collector=False, recording=None):
        self.large, self.small = await self.simulate("large"), await self.simulate("small")
        app = web.Application()
        app.router.add_route("*", r"/{path:[\s\S]*}", self.tool.handle)
        self.tool_url = await self.serve(app)
        self.ports = await self._stack.enter_async_context(
            http_ports(local_secrets(self.secrets), self.catalog.traffic)
        )
        self._stack.callback(self.tool.release.set)
        self.recorder = None
        if collector:
            from shunter.cli.local.recording import recording_here

            here = recording_here(self.catalog, local_secrets(self.secrets), None)
            self.recorder = await self._stack.enter_async_context(here)
        self.router = Router(self.catalog, self.ports, recorder=self.recorder, recording=recording)
        self.url = await self.serve(self.router.app())
        connector = aiohttp.TCPConnector(limit=0)
        self.http = await self._stack.enter_async_context(
            aiohttp.ClientSession(self.url, connector=connector)
        )

    def fleet(self):
        return a_fleet(**self.urls)

    def apply(self, workflow, *others):
        self.catalog.put(loaded_workflow(workflow, *(others or self.fleet())))

    async def request(self, method, path, **options):
        async with self.http.request(method, path, **options) as reply:
            return Reply(reply.status, reply.headers, await reply.json())

    async def run(self, inputs=None, name="support", **body):
        return await self.request("POST", f"/v1/workflows/{name}/runs", json={"inputs": inputs or {}} | body)

    async def metrics(self):
        async with self.http.get("/metrics") as reply:
            return await reply.text()

    @property
    def model_calls(self):
        return sum(sim.received for sim in self.sims.values())


@asynccontextmanager
async def a_rig(collector=False, recording=None):
    """With a `collector`, runs and their content are stored as by `shunter serve`."""
    async with AsyncExitStack() as stack:
        rig = Rig(stack)
        await rig.start(collector, recording)
        yield rig
