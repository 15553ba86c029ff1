"""Drives the fleet's planner on an event loop, for the controller and for `shunter serve`.

Nothing here waits. Plans are read and problems are solved in tasks, one of each at a time, and until a task
has ended the last answers stand.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping

from shunter.controller.monitoring.monitor import MAX_ROUTERS, Fleet, Monitor
from shunter.load.fleet_load import REPORT_SECONDS
from shunter.planner.fleet import control
from shunter.planner.fleet.choices import Choices, choices_of
from shunter.planner.fleet.problem import Limits
from shunter.planner.view import View
from shunter.spec.formats.bundle import Release
from shunter.spec.formats.load import Allotment
from shunter.spec.kinds.access import split_reference

Solve = Callable[[control.Question], Awaitable[control.Answer]]

log = logging.getLogger(__name__)


def name_of(fleet: Fleet) -> str:
    return f"{fleet.owner.namespace}/{fleet.owner.name}"


class Planning:
    """The planner knows a workflow as `NAMESPACE/NAME`."""

    def __init__(self, monitor: Monitor, solve: Solve) -> None:
        self.planner = control.FleetPlanner()
        self.workflows: dict[str, control.Workflow] = {}
        self._monitor, self._solve = monitor, solve
        self._choices: dict[str, tuple[str, Choices | None]] = {}  # with the revision that they are of
        self._routers: dict[str, dict[str, float]] = {}  # by namespace, when each last reported work
        self._reading: asyncio.Task[None] | None = None
        self._solving: asyncio.Task[None] | None = None

    def exchange(
        self, namespace: str, router: str, work: Mapping[str, float], names: Collection[str], now: float
    ) -> dict[str, Allotment]:
        """Takes a router's report, and gives the allotments of `names`, which must be the namespace's own."""
        heard, allotments = self._routers.setdefault(namespace, {}), {}
        for name in names:
            full = f"{namespace}/{name}"
            if name in work and full in self.workflows and (router in heard or len(heard) < MAX_ROUTERS):
                heard[router] = now
                self.planner.report(f"{namespace}/{router}", full, work[name], now)
            if allotment := self.planner.allotment(full):
                allotments[name] = allotment
        return allotments

    def observe(
        self,
        served: Iterable[tuple[Release, View]],
        fleets: Mapping[str, control.Fleet],
        limits: Limits,
        now: float,
    ) -> None:
        """Call it when the planner `is_due`, with every fleet of the monitor by `name_of`."""
        self._follow({f"{view.namespace}/{release.bundle.name}": (release, view) for release, view in served})
        self._routers = {
            namespace: {router: at for router, at in heard.items() if now - at <= REPORT_SECONDS}
            for namespace, heard in self._routers.items()
            if heard
        }
        if self._solving and not self._solving.done():
            # Its question may be the only one that sizes for a while, so no second is posed and dropped.
            return
        if question := self.planner.observe(self.workflows, fleets, limits, now):
            self._solving = asyncio.create_task(self._ask(question))

    async def close(self) -> None:
        tasks = [task for task in (self._reading, self._solving) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _follow(self, served: Mapping[str, tuple[Release, View]]) -> None:
        """An edited workflow keeps its old choices until the new ones have been read."""
        self._choices = {name: known for name, known in self._choices.items() if name in served}
        self.workflows, unread = {}, {}
        for name, (release, view) in served.items():
            revision, choices = self._choices.get(name, ("", None))
            if revision != release.revision:
                unread[name] = release
            if choices and choices.plans:
                self.workflows[name] = control.Workflow(choices, self._fleets_of(release, view))
        if unread and (self._reading is None or self._reading.done()):
            self._reading = asyncio.create_task(self._read(unread))

    def _fleets_of(self, release: Release, view: View) -> dict[str, str]:
        return {
            name: name_of(fleet)
            for name, to in release.bundle.backends.items()
            if not to.withdrawn and view.canonical(name) in view.backends
            if (fleet := self._monitor.fleet_of(*split_reference(name, view.namespace)))
        }

    async def _read(self, releases: Mapping[str, Release]) -> None:
        for name, release in releases.items():
            try:
                choices = await asyncio.to_thread(choices_of, release.bundle)
            except Exception:
                log.exception("%s is left out of the fleet's plan", name)
                choices = None
            self._choices[name] = release.revision, choices

    async def _ask(self, question: control.Question) -> None:
        try:
            found = await self._solve(question)
        except Exception:
            log.exception("cannot solve the fleet's plan, so the last one stands")
            found = control.Answer(None, None)
        self.planner.accept(question, found, asyncio.get_running_loop().time())
