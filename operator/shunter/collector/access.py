"""Who is asking the collector, and what they may do.

A token for Shunter may do everything in its own namespace. All else must be allowed by a review.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from aiohttp import web

from shunter.collector.errors import RefusalError
from shunter.collector.proxy import Proxy
from shunter.spec.formats.costs import ALL_NAMESPACES, NAMESPACE_HEADER

if TYPE_CHECKING:
    from shunter.runtime.kube.tokens import Identity

MAX_REFUSALS = 50

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Right(NamedTuple):
    """As RBAC names it, in Shunter's API group. No such objects exist in the API server."""

    verb: str
    resource: str


LIST_RUNS, GET_RUNS = Right("list", "runs"), Right("get", "runs")
UPDATE_RUNS, DELETE_RUNS = Right("update", "runs"), Right("delete", "runs")
GET_CONTENT = Right("get", "runs/content")
LIST_COSTS = Right("list", "costs")
CHARGE = Right("create", "costs")  # lets a router report calls that it made for another namespace
SEND = Right("create", "runs")  # only routers have it, and only at home


@dataclass(frozen=True)
class Principal:
    home: str | None  # the namespace that a token for Shunter speaks for
    identity: "Identity | None" = None  # None where there is no cluster

    @property
    def account(self) -> str:
        return self.identity.account if self.identity else ""


# Both raise ConnectionError if they cannot tell now.
Authenticate = Callable[[str], Awaitable[Principal | None]]
Review = Callable[["Identity", Right, str], Awaitable[bool]]


@dataclass(frozen=True)
class Access:
    authenticate: Authenticate
    review: Review | None = None
    for_people: bool = False  # without it, only CHARGE is ever reviewed
    proxy: Proxy | None = None

    async def admit(self, request: web.Request, right: Right) -> tuple[Principal, str]:
        """Who asks, and about which namespace. Raises RefusalError and ConnectionError."""
        who = await self._identify(request)
        namespace = _namespace(request, who, right)
        if await self.allows(who, right, namespace):
            return who, namespace
        where = "all namespaces" if namespace == ALL_NAMESPACES else f'the namespace "{namespace}"'
        if right is SEND:
            message = "only a router's token may send this, and only for its own namespace"
        elif self.for_people and who.identity:
            message = f'"{who.identity.name}" may not {right.verb} {right.resource}.shunter.dev in {where}'
        else:
            message = f"this token does not speak for {where}, and the collector has no --access-reviews"
        raise RefusalError(403, "forbidden", message)

    async def allows(self, who: Principal, right: Right, namespace: str) -> bool:
        if namespace == who.home:
            return True
        if right is SEND or not (self.for_people or right is CHARGE) or not (self.review and who.identity):
            return False
        is_named = _NAMESPACE.fullmatch(namespace) or (right is LIST_COSTS and namespace == ALL_NAMESPACES)
        return bool(is_named) and await self.review(who.identity, right, namespace)

    async def chargeable(self, who: Principal, namespaces: set[str]) -> set[str]:
        """It gives up after many refusals, so that one report cannot flood the API server with reviews."""
        allowed = set[str]()
        for asked, namespace in enumerate(sorted(namespaces)):
            if asked - len(allowed) == MAX_REFUSALS:
                break
            if await self.allows(who, CHARGE, namespace):
                allowed.add(namespace)
        return allowed

    async def _identify(self, request: web.Request) -> Principal:
        if self.proxy and (identity := self.proxy.identity_in(request)):
            return Principal(None, identity)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (who := await self.authenticate(token.strip())):
            return who
        raise RefusalError(
            401, "invalid_token", 'send "Authorization: Bearer TOKEN", with a token for Shunter'
        )


def _namespace(request: web.Request, who: Principal, right: Right) -> str:
    """A person must name it to change anything, which a form on another site cannot do with their cookies."""
    asked = request.headers.get(NAMESPACE_HEADER, "").strip()
    if right is LIST_COSTS and (asked or who.home or ALL_NAMESPACES) == ALL_NAMESPACES:
        return ALL_NAMESPACES
    if who.home and asked in ("", who.home):
        return who.home
    if asked in ("", ALL_NAMESPACES):
        message = f"name one namespace, in the header {NAMESPACE_HEADER}; only costs are shown across them"
        raise RefusalError(400, "namespace_required", message)
    if not _NAMESPACE.fullmatch(asked):
        raise RefusalError(400, "invalid_request", f"{asked[:100]!a} cannot be the name of a namespace")
    return asked
