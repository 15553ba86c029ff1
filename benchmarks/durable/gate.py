"""A proxy between routers and the collector, which holds each run at its point until the fault strikes."""

import re

import aiohttp
import orjson
from aiohttp import web
from yarl import URL

from benchmarks.durable.trials import Trial
from shunter.spec.formats.durable import CLAIMS_PATH, CREATE_PATH

_OF_A_RUN = re.compile(r"/v1/(?:durable/)?runs/(\w+)/(entries|release|finish|approvals)")


class Gate:
    """Routers reach it at /first and /second."""

    def __init__(self, http: aiohttp.ClientSession, collector_url: str, trials: dict[str, Trial]) -> None:
        self.second_may_claim = False
        self._http, self._url, self._by_order = http, collector_url, trials
        self._by_run: dict[str, Trial] = {}

    def app(self) -> web.Application:
        app = web.Application(client_max_size=32 << 20)
        app.router.add_route("*", "/{router}/{path:.*}", self._pass_on)
        return app

    async def _pass_on(self, request: web.Request) -> web.Response:
        router, body = request.match_info["router"], await request.read()
        target = request.raw_path.removeprefix(f"/{router}")
        if target == CLAIMS_PATH and router == "second" and not self.second_may_claim:
            return web.json_response({})
        trial, name = self._transition(target, body) if request.method == "POST" else (None, "")
        if trial and not await trial.reach("before", name):
            return _dropped(request)
        try:
            async with self._http.request(
                request.method,
                URL(self._url + target, encoded=True),
                data=body or None,
                headers={"Authorization": request.headers["Authorization"]},
            ) as reply:
                answer = await reply.read()
        except aiohttp.ClientError:
            return _dropped(request)
        if trial and name in ("release", "finish"):
            trial.rests.set()
        if trial and reply.ok and not await trial.reach("after", name):
            return _dropped(request)
        return web.Response(status=reply.status, body=answer, content_type="application/json")

    def _transition(self, target: str, body: bytes) -> tuple[Trial | None, str]:
        if target == CREATE_PATH:
            new = orjson.loads(body)
            return self._by_run.setdefault(new["id"], self._by_order[new["key"]]), "create"
        if target == CLAIMS_PATH:  # one that names no run is for many, so it is not held
            return self._by_run.get(orjson.loads(body).get("run")), "claim"
        if found := _OF_A_RUN.match(target):
            return self._by_run[found[1]], {"entries": "append", "approvals": "answer"}.get(
                found[2], found[2]
            )
        return None, ""


def _dropped(request: web.Request) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response()
