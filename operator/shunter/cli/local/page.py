"""The page under `shunter serve`, with the routes that in a cluster it would find at the collector."""

import asyncio
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from shunter.collector.origins import is_forged
from shunter.collector.pages import add_page
from shunter.router.app import Router
from shunter.router.replies import cross_site_reply, json_reply
from shunter.spec.formats.durable import LIVE_PATH
from shunter.spec.formats.overview import OVERVIEW_PATH
from shunter.spec.formats.tasks import RIGHTS_PATH, TASKS_PATH, Rights
from shunter.spec.formats.trajectory import RUNS_PATH


def add_local_page(app: web.Application, router: Router, blame_asked: asyncio.Event, currency: str) -> None:
    heartbeats = router.heartbeats
    assert heartbeats

    async def fresh(route: str, request: web.Request) -> web.Response:
        await heartbeats.send()
        return await router.archive.answer(route, request)

    async def ask(request: web.Request) -> web.Response:
        reply = await fresh(TASKS_PATH, request)
        heartbeats.due.set()
        blame_asked.set()
        return reply

    add_page(app, currency)
    app.middlewares.append(_refuse_forgeries)
    app.router.add_get(OVERVIEW_PATH, partial(fresh, OVERVIEW_PATH))
    app.router.add_get(LIVE_PATH, partial(router.archive.answer, LIVE_PATH))
    app.router.add_get(RIGHTS_PATH, _rights)
    tasks = TASKS_PATH.replace("{id}", "{id:[^/]+}")
    app.router.add_get(tasks, partial(fresh, TASKS_PATH))
    app.router.add_post(tasks, ask)


async def _rights(request: web.Request) -> web.Response:
    return json_reply(Rights(update=True, content=True, through_router=True).model_dump(exclude_none=True))


@web.middleware
async def _refuse_forgeries(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The router lets in any page on this machine. One on another port must not act on a run."""
    if request.path.startswith(RUNS_PATH) and is_forged(request):
        return cross_site_reply()
    return await handler(request)
