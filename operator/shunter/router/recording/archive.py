"""Where a router's runs go when they end, and the routes that look back on them."""

from functools import partial
from typing import Protocol

from aiohttp import web

from shunter.engine.snapshot import RunSnapshot
from shunter.spec.formats import trajectory
from shunter.spec.formats.costs import COSTS_PATH
from shunter.spec.formats.overview import PROPOSALS_PATH
from shunter.spec.kinds.workflow import Capture

_ROUTES = (
    ("GET", trajectory.RUNS_PATH),
    ("DELETE", trajectory.RUN_PATH),
    ("GET", trajectory.BUNDLE_PATH),
    ("POST", trajectory.FEEDBACK_PATH),
    ("PUT", trajectory.ATTRIBUTION_PATH),
    ("POST", trajectory.LEASES_PATH),
    ("GET", trajectory.FAILURES_PATH),
    ("GET", trajectory.BUNDLES_PATH),
    ("GET", trajectory.REVISION_PATH),
    ("GET", COSTS_PATH),
    ("PUT", PROPOSALS_PATH),
)


class Archive(Protocol):
    def captures(self, capture: Capture) -> bool:
        """Whether the content of runs with these settings is kept."""

    def add(self, snapshot: RunSnapshot) -> None:
        """Never waits and never fails."""

    async def fetch(self, route: str, run: str) -> bytes:
        """The reply to a GET of one of a run's routes. Raises RunError."""

    async def answer(self, route: str, request: web.Request) -> web.Response: ...


def add_routes(app: web.Application, archive: Archive) -> None:
    """All but the GET of one run, which may be a durable one that has no trajectory yet."""
    for method, route in _ROUTES:
        app.router.add_route(method, route.replace("{id}", "{id:[^/]+}"), partial(archive.answer, route))
