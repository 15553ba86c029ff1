"""The web page. Its files hold no data and are open to all; what it shows comes from the routes of runs."""

import html
from functools import partial
from importlib.resources import files

from aiohttp import web

PAGE_PATH = "/ui/"

_CURRENCY = '<meta name="currency" content="{}">'
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # With trusted types and no policy, the browser refuses to turn any text into markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_page(app: web.Application, currency: str = "") -> None:
    """`currency` is the name that the page puts beside costs."""
    named = _CURRENCY.format(html.escape(currency)).encode()
    for file in (files("shunter.collector") / "page").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            path = PAGE_PATH + ("" if file.name == "index.html" else file.name)
            body = file.read_bytes().replace(_CURRENCY.format("").encode(), named)
            app.router.add_get(path, partial(_send, body, kind))
    for path in ("/", PAGE_PATH.rstrip("/")):
        app.router.add_get(path, _redirect)


async def _send(body: bytes, kind: str, request: web.Request) -> web.Response:
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)


async def _redirect(request: web.Request) -> web.Response:
    return web.Response(status=302, headers={"Location": PAGE_PATH.lstrip("/")})  # relative, for proxies
