"""Routers that share a collector, and that a test can cut off, crash and drain."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import aiohttp

from shunter.router.app import Router
from shunter.runtime.listener import listening
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.durable import Release
from tests.support.factories import a_workflow, tool
from tests.support.rig import Reply
from tests.support.waiting import eventually


def durable(*steps, **spec):
    return a_workflow(*steps, durable=True, **spec)


def approval(name="approve", prompt="Go on?", using=None, **step):
    return {"name": name, "approval": {"prompt": prompt} | (using or {})} | step


def write(name, url, body=None, using=None, **step):
    return tool(name, url, using={"method": "POST", "body": body or {}} | (using or {}), **step)


class Cable:
    """A router's link to the collector, for its durable runs."""

    def __init__(self, link):
        self._link, self.is_cut = link, False
        self.loses_reply = lambda path: False

    def __getattr__(self, name):
        async def send(*arguments):
            if self.is_cut:
                raise RunError(Code.COLLECTOR_UNAVAILABLE, "the collector cannot be reached")
            reply = await getattr(self._link, name)(*arguments)
            if self.loses_reply(arguments[1]):
                raise RunError(Code.COLLECTOR_UNAVAILABLE, "the collector's reply was lost")
            return reply

        return send


class Replica:
    def __init__(self, rig, **options):
        self._rig, self._stack = rig, AsyncExitStack()
        ports = replace(rig.ports, stragglers=set())
        self.router = Router(rig.catalog, ports, recorder=rig.recorder, **options)
        self.holder = self.router.holder
        self.cable = self.holder.store._link = Cable(self.holder.store._link)

    async def start(self):
        port = await self._stack.enter_async_context(listening(self.router.app(), "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{port}"
        self.http = await self._stack.enter_async_context(aiohttp.ClientSession(self.url))
        return self

    async def stop(self):
        await self._stack.aclose()

    async def crash(self):
        """Nothing more is stored. Its runs are then due at once, as if their leases had lapsed."""
        self.cable.is_cut = True
        fences = {run: held.journal.fence for run, (held, _) in self.holder.held.items()}
        for held, task in self.holder.held.values():
            held.journal.close()
            task.cancel()
        await eventually(lambda: not self.holder.held)
        await self.stop()
        for run, fence in fences.items():
            await self._rig.store.release(run, Release(fence=fence, wake_seconds=0))

    async def request(self, method, path, **options):
        async with self.http.request(method, path, **options) as reply:
            return Reply(reply.status, reply.headers, await reply.json())

    async def run(self, inputs=None, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        sent = {"inputs": inputs or {}} | body
        return await self.request("POST", "/v1/workflows/support/runs", json=sent, headers=headers)

    async def begin(self, inputs=None, **body):
        reply = await self.run(inputs, background=True, **body)
        assert reply.status == 202, reply.body
        return reply.body["id"]

    async def until(self, run, *statuses):
        async def reached():
            reply = await self.request("GET", f"/v1/runs/{run}")
            assert reply.status == 200, reply.body
            return reply if reply.body["status"] in statuses else None

        return await eventually(reached)

    async def ended(self, run):
        await self.holder.hurry(run)
        return await self.until(run, "succeeded", "failed", "cancelled")

    async def answer(self, run, step="approve", approved=True, **more):
        body = {"approved": approved} | more
        return await self.request("POST", f"/v1/runs/{run}/approvals/{step}", json=body)

    async def stored(self):
        """Once all that its runs have done so far is in the database."""
        await asyncio.gather(*(held.journal.flushed() for held, _ in self.holder.held.values()))


async def events_of(reply):
    """Each event's id, name and data."""
    fields = {}
    async for line in reply.content:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            fields[name] = value
        elif fields:
            yield fields.get("id"), fields["event"], json.loads(fields["data"])
            fields = {}


@asynccontextmanager
async def replicas(rig):
    """Yields a function that starts one. The rig's own router takes no durable run."""
    rig.store = rig.router.holder.store
    rig.router.holder.leaving.set()
    async with AsyncExitStack() as stack:

        async def start(**options):
            replica = await Replica(rig, **options).start()
            stack.push_async_callback(replica.stop)
            return replica

        try:
            yield start
        finally:
            rig.tool.release.set()
