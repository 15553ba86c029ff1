"""Attributes the failed runs that nobody has yet.

It keeps no state of its own. A run is leased, attributed and written back, one at a time, so a job that is
killed loses only the run in hand, whose lease then expires. A run that kills every job is tried three times.
"""

import asyncio
import logging
from dataclasses import dataclass, field

from shunter.quality.attribution.attribute import Attributor
from shunter.quality.attribution.budget import DEFAULT_CALLS, Budget, Postponed
from shunter.quality.attribution.server import Server
from shunter.quality.router import RouterError
from shunter.spec.formats.plans import NORMAL
from shunter.spec.formats.status import Overview
from shunter.spec.formats.trajectory import Attribution, Lease, LeaseRequest

ATTEMPTS = 3
POLL_SECONDS = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Limits:
    calls: int = 1000
    calls_per_run: int = DEFAULT_CALLS
    seconds: float = 600
    workflow: str | None = None
    only_asked: bool = False


@dataclass
class JobReport:
    attributions: dict[str, Attribution] = field(default_factory=dict)  # by run
    postponed: list[str] = field(default_factory=list)
    calls: int = 0
    stopped_by: str = "done"  # or budget, time or traffic


def is_busy(overview: Overview) -> bool:
    queued = any(backend.waiting for backend in overview.backends)
    # An outage is no traffic, and its failed runs are just those that rules settle.
    levels = (level for workflow in overview.workflows for level in (workflow.tier or NORMAL).split(","))
    return queued or any(level != NORMAL and not level.endswith("=down") for level in levels)


class Job:
    def __init__(self, server: Server, attributor: Attributor, limits: Limits) -> None:
        self._server, self._attributor, self._limits = server, attributor, limits
        self._yielding = False

    async def work(self) -> JobReport:
        limits, outcome, clock = self._limits, JobReport(), asyncio.get_running_loop().time
        share = min(limits.calls, limits.calls_per_run)
        try:
            async with asyncio.timeout(limits.seconds) as time:
                # A run is never begun on less than its share, since a short answer would stand for good.
                while outcome.calls + share <= limits.calls:
                    await self._wait_for_quiet()
                    # The lease lasts as long as this job may, so no two work on one run.
                    left = max(1.0, (time.when() or 0) - clock())
                    wanted = LeaseRequest(
                        seconds=left,
                        max_attempts=ATTEMPTS,
                        workflow=limits.workflow,
                        only_asked=limits.only_asked,
                    )
                    if (lease := await self._server.lease(wanted)) is None:
                        return outcome
                    budget = Budget(share, self._wait_for_quiet)
                    try:
                        await self._settle(lease, budget, outcome)
                    finally:
                        outcome.calls += budget.spent
                outcome.stopped_by = "budget"
        except TimeoutError:
            outcome.stopped_by = "traffic" if self._yielding else "time"
        return outcome

    async def _settle(self, lease: Lease, budget: Budget, outcome: JobReport) -> None:
        fields = {"run": lease.run, "workflow": lease.workflow}
        outcome.postponed.append(lease.run)
        try:
            run = await self._server.run(lease.run)
            found = await self._attributor.attribute(run, budget, final=lease.attempt >= ATTEMPTS)
            if not await self._server.record_if_current(run, found):
                outcome.postponed.pop()  # new feedback has ended the lease too
                return
        except Postponed as cause:
            log.warning("leaving a run for a later job: %s", cause, extra=fields)
            return
        except RouterError as error:
            if error.status != 404:  # else it was deleted
                raise
        else:
            outcome.attributions[lease.run] = found
            # The reason may quote content, which stays out of logs.
            facts = {
                "step": found.step,
                "method": found.method,
                "confirmed": found.confirmed,
                "calls": found.calls,
            }
            log.info(
                "attributed a run of %s to %s", lease.workflow, found.step or "no step", extra=fields | facts
            )
        outcome.postponed.pop()

    async def _wait_for_quiet(self) -> None:
        while is_busy(await self._server.status()):
            if not self._yielding:
                log.info("waiting while backends have a queue")
            self._yielding = True
            await asyncio.sleep(POLL_SECONDS)
        self._yielding = False
