"""The attribution job beside the router of `shunter serve`, in place of a CronJob."""

import asyncio
import logging

from shunter.models.http import new_session
from shunter.quality.attribution.attribute import Attributor
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.job import Job, Limits
from shunter.quality.attribution.judge import Judge
from shunter.quality.attribution.server import Server
from shunter.quality.router import RouterError

IDLE_SECONDS = 2.0

log = logging.getLogger(__name__)


async def keep_blaming(url: str, judge: str | None, asked: asyncio.Event | None = None) -> None:
    """With `asked`, it takes only the runs that a person asks about, and looks when that is set."""
    limits = Limits(only_asked=asked is not None)
    async with new_session() as session:
        server = Server(session, url)
        attributor = Attributor.at(server, Judge(HttpChat(session, url, judge)) if judge else None)
        while True:
            if asked:
                await asked.wait()
                asked.clear()
            spent = False
            try:
                spent = (await Job(server, attributor, limits).work()).stopped_by == "budget"
            except RouterError as error:
                log.warning("cannot attribute runs: %s", error)
            if not asked:
                await asyncio.sleep(limits.seconds if spent else IDLE_SECONDS)
