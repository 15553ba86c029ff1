"""The routes that show and delete the values of a conversation."""

from functools import partial

from aiohttp import web

from shunter.engine.conversation import Carried, key_of
from shunter.engine.run_store import ConversationStore
from shunter.router.catalog import Catalog
from shunter.router.replies import cross_site_reply, is_rebound, json_reply
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.conversation import CONVERSATION_PATH


def add_conversation_routes(
    app: web.Application, catalog: Catalog, store: ConversationStore | None, *, shared: bool
) -> None:
    for method in ("GET", "DELETE"):
        path = CONVERSATION_PATH.replace("{id}", "{id:[^/]+}")
        app.router.add_route(method, path, partial(_answer, catalog, store, shared))


async def _answer(
    catalog: Catalog, store: ConversationStore | None, shared: bool, request: web.Request
) -> web.Response:
    if not shared and is_rebound(request):
        return cross_site_reply()
    for name in request.query.keys() - {"tenant"}:
        raise RunError(Code.INVALID_REQUEST, f'there is no parameter "{name[:100]}", only "tenant"')
    key = key_of(request.match_info["id"], request.query.get("tenant"))
    carried = Carried(catalog.find(request.match_info["name"]), store, key)
    if request.method == "DELETE":
        return json_reply({"deleted": await carried.forget()})
    return json_reply({"values": await carried.values()}, headers={"Cache-Control": "no-store"})
