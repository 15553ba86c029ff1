"""Trajectories to order, and a collector on loopback that knows two namespaces."""

import json
import time
from contextlib import asynccontextmanager

import aiohttp

from shunter.collector.access import Access, Principal
from shunter.collector.api import Collector
from shunter.collector.store.database import Database
from shunter.runtime.listener import listening
from shunter.spec.formats.batch import HEADER
from tests.support.processes import Process
from tests.support.rig import Reply

TOKENS = {"red": "the-token-of-red-namespace", "blue": "the-token-of-blue-namespace"}


def a_step(name="a", status="succeeded", **fields):
    return {"name": name, "agent": name, "status": status} | fields


def a_run(run="r1", at=1000.0, **fields):
    head = {"id": run, "workflow": "support", "revision": "v1", "status": "succeeded", "startedAt": at}
    return head | {"steps": [a_step()]} | fields


def a_failed_run(run="r1", at=1000.0, step="a", **fields):
    return a_run(run, at, status="failed", errorCode="tool_failed", steps=[a_step(step, "failed")], **fields)


def a_sum(calls=1, **fields):
    amounts = {"calls": calls, "inputTokens": 10 * calls, "outputTokens": calls, "cost": calls / 10}
    return {"hour": time.time(), "backend": "large"} | amounts | fields


def batch_of(*lines):
    encoded = [
        line if isinstance(line, bytes) else json.dumps(line, separators=(",", ":")).encode()
        for line in lines
    ]
    return b"\n".join([HEADER, *encoded, b""])


class Caller:
    def __init__(self, session, url, token, headers=None):
        self._session, self.url, self._token, self._headers = session, url, token, headers or {}

    def with_headers(self, headers):
        return Caller(self._session, self.url, self._token, self._headers | headers)

    def within(self, namespace):
        return self.with_headers({"Shunter-Namespace": namespace})

    def with_token(self, token):
        return Caller(self._session, self.url, token)

    async def request(self, method, path, **options):
        headers = self._headers | ({"Authorization": f"Bearer {self._token}"} if self._token else {})
        async with self._session.request(method, self.url + path, headers=headers, **options) as reply:
            return Reply(reply.status, reply.headers, await reply.json())

    async def ok(self, method, path, **options):
        reply = await self.request(method, path, **options)
        assert reply.status == 200, reply.body
        return reply.body

    async def send(self, *lines):
        return await self.ok("POST", "/v1/trajectories", data=batch_of(*lines))

    async def get(self, path, **query):
        return await self.ok("GET", path, params={name: str(value) for name, value in query.items()})

    async def ids(self, **query):
        return [row["id"] for row in (await self.get("/v1/runs", **query))["runs"]]

    async def every_id(self, limit=500):
        found, after = [], {}
        while True:
            page = await self.get("/v1/runs", limit=limit, **after)
            found += [row["id"] for row in page["runs"]]
            if "next" not in page:
                return found
            after = {"after": page["next"]}

    async def report(self, *sums, sender="one", number=1):
        await self.ok("POST", "/v1/costs", json={"sender": sender, "number": number, "sums": list(sums)})

    async def calls(self, by, **query):
        """By one label."""
        return {row[by]: row["calls"] for row in (await self.get("/v1/costs", by=by, **query))["rows"]}

    async def lease(self, **asked):
        return (await self.ok("POST", "/v1/attribution/leases", json=asked))["leases"]


@asynccontextmanager
async def a_collector(location, access=None):
    """Yields a caller of the namespace `red`."""

    async def authenticate(token):
        return next((Principal(namespace) for namespace, known in TOKENS.items() if known == token), None)

    database, access = Database(location), access or Access(authenticate)
    try:
        await database.migrate()
        async with (
            listening(Collector(database, access).app(), "127.0.0.1", 0) as port,
            aiohttp.ClientSession() as session,
        ):
            caller = Caller(session, f"http://127.0.0.1:{port}", TOKENS["red"])
            caller.database, caller.access = database, access
            yield caller
    finally:
        await database.close()


class CollectorProcess(Process):
    def __init__(self, folder, location, *flags, **options):
        (tokens := folder / "tokens").mkdir()
        for namespace, token in TOKENS.items():
            (tokens / namespace).write_text(f"{token}\n")
        flags = flags or ("--tokens", tokens)
        super().__init__(
            folder / "collector.log",
            "collector",
            "--database",
            location,
            "--host",
            "127.0.0.1",
            *flags,
            **options,
        )
