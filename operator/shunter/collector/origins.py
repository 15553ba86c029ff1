"""Tells a change that another site's page has had a browser ask for.

Behind a proxy, such a request comes with the person's cookie, and under `shunter serve` it needs none.
"""

from aiohttp import web


def is_forged(request: web.Request) -> bool:
    """Over plain HTTP a browser may name no site. It then sends JSON elsewhere only after a preflight."""
    site = request.headers.get("Sec-Fetch-Site")
    if request.method in ("GET", "HEAD") or site in ("same-origin", "none"):
        return False
    if site is None and "Origin" not in request.headers:  # it is no browser
        return False
    return site == "cross-site" or request.content_type != "application/json"
