"""A controller that does not lead hands routers' requests on to the one that does.

A 503 means that no leader took the request, so a router may send its counts again. A 502 means that one may
have.
"""

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from shunter.controller.lease import Lease

_OWN_PATHS = ("/healthz", "/readyz", "/metrics")
_HANDED_ON = "Shunter-Handed-On"
_PASSED_HEADERS = ("Authorization", "Content-Type")
_TIMEOUT = aiohttp.ClientTimeout(total=10, connect=1)  # a router waits 2 s for a reply to begin


class Standby:
    def __init__(self, lease: Lease, session: aiohttp.ClientSession, tls_name: str | None = None) -> None:
        self._tls_name = tls_name
        self._lease = lease
        self._session = session

    @web.middleware
    async def hand_on(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._lease.leading or request.path in _OWN_PATHS or request.match_info.http_exception:
            return await handler(request)
        if (leader := self._lease.leader) is None or _HANDED_ON in request.headers:
            raise web.HTTPServiceUnavailable(text="no controller leads now")
        headers = {name: request.headers[name] for name in _PASSED_HEADERS if name in request.headers}
        try:
            async with self._session.request(
                request.method,
                f"{request.scheme}://{leader}{request.rel_url}",
                data=await request.read(),
                headers=headers | {_HANDED_ON: "true"},
                timeout=_TIMEOUT,
                allow_redirects=False,
                server_hostname=self._tls_name,
            ) as reply:
                return web.Response(
                    status=reply.status, body=await reply.read(), content_type=reply.content_type
                )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise web.HTTPServiceUnavailable(text="the leading controller cannot be reached") from None
        except (aiohttp.ClientError, TimeoutError):
            raise web.HTTPBadGateway(text="the leading controller did not answer") from None
