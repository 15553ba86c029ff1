"""Sends the spool's batches to the collector, in order and at least once."""

import asyncio
import logging
import random
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import ValidationError

from shunter.router.recording.link import CollectorLink
from shunter.router.recording.spool import Batch, Spool
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.batch import BATCHES_PATH, Receipt
from shunter.spec.formats.costs import COSTS_PATH

RETRY_SECONDS = (0.25, 5.0)
DROP_REASONS = ("spool_full", "disk_error", "backlog", "too_large", "rejected")

log = logging.getLogger(__name__)


class Sender:
    """Empties one of the spool's queues. A collector that takes no costs then holds up no trajectory."""

    def __init__(self, what: str, waiting: deque[Batch], send: Callable[[Batch], Awaitable[None]]) -> None:
        self._what, self._waiting, self._send = what, waiting, send
        self._failures = 0
        self.filled, self._hurried = asyncio.Event(), asyncio.Event()
        self._tried = asyncio.Condition()

    async def follow(self) -> None:
        pause = 0.0
        while True:
            while not self._waiting:
                self.filled.clear()
                await self.filled.wait()
            self._hurried.clear()
            try:
                await self._send(self._waiting[0])
                if pause:
                    log.info("the collector is taking %s again", self._what)
                pause = 0.0
            except RunError as error:
                if not pause:
                    log.warning("%s; %s wait in the spool", error, self._what)
                pause = min(max(pause * 2, RETRY_SECONDS[0]), RETRY_SECONDS[1])
                self._failures += 1
            async with self._tried:
                self._tried.notify_all()
            if pause:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._hurried.wait(), pause * random.uniform(0.5, 1))

    async def drained(self) -> bool:
        """Waits until what is in the spool now has been delivered, or a try has failed."""
        if not (batches := self._waiting):
            return True
        last, failures = batches[-1], self._failures
        self._hurried.set()
        async with self._tried:
            await self._tried.wait_for(lambda: last not in batches or self._failures > failures)
        return last not in batches


class Outbox(Collector):
    def __init__(self, link: CollectorLink, spool: Spool) -> None:
        self.link, self.spool = link, spool
        self.missing: set[str] = set()  # revisions that the collector has asked for
        self.runs = Sender("trajectories", spool.batches, self._send)
        self.costs = Sender("costs", spool.reports, self._send_report)
        self._sent = 0

    async def put(self, data: bytes, count: int, *, costs: bool = False) -> None:
        await self.spool.put(data, count, costs=costs)
        (self.costs if costs else self.runs).filled.set()

    async def _send_report(self, batch: Batch) -> None:
        if (data := await self.spool.read(batch)) is None:
            return
        status, _ = await self.link.call("POST", COSTS_PATH, data)
        if status == 404:
            raise RunError(Code.COLLECTOR_UNAVAILABLE, "the collector takes no costs until it is upgraded")
        await self.spool.remove(batch, None if status == 200 else "rejected")

    async def _send(self, batch: Batch) -> None:
        if (data := await self.spool.read(batch)) is None:
            return
        status, body = await self.link.call("POST", BATCHES_PATH, data)
        if status in (400, 413):  # it would block the others for ever
            await self.spool.remove(batch, "rejected")
            return
        try:
            receipt = Receipt.model_validate_json(body if status == 200 else b"")
        except ValidationError:
            raise RunError(Code.COLLECTOR_UNAVAILABLE, f"{self.link.url} is not a collector") from None
        if receipt.rejected:
            log.error("the collector rejected %d trajectories: %s", receipt.rejected, receipt.cause)
            self.spool.drop(receipt.rejected, "rejected")
        self._sent += max(0, batch.count - receipt.rejected)
        self.missing.update(receipt.missing_bundles)
        await self.spool.remove(batch)

    def collect(self) -> Iterator[Metric]:
        dropped = CounterMetricFamily(
            "shunter_trajectories_dropped",
            "Trajectories that were lost. The reason is `spool_full`, `disk_error`, `rejected`, "
            "`too_large` (over 16 MiB), or `backlog` (20,000 were already waiting to be packed).",
            labels=["reason"],
        )
        for reason in DROP_REASONS:
            dropped.add_metric([reason], self.spool.dropped[reason])
        yield dropped
        uncounted = CounterMetricFamily(
            "shunter_costs_dropped_calls",
            "Model calls whose costs were lost before they reached the collector.",
            labels=["reason"],
        )
        for reason in ("spool_full", "disk_error", "rejected"):
            uncounted.add_metric([reason], self.spool.dropped_calls[reason])
        yield uncounted
        yield CounterMetricFamily(
            "shunter_trajectories_sent", "Trajectories that the collector acknowledged.", self._sent
        )
        yield GaugeMetricFamily(
            "shunter_spool_bytes", "The size of what waits to be sent to the collector.", self.spool.size
        )
