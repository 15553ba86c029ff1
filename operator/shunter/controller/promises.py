"""The one test of each promise, over all routers' counts, and which of its states are worth a write."""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from shunter.controller.cache import Key
from shunter.controller.status import Finding, Reconciled
from shunter.load.verdicts import Statuses, carried_over, counted, describe, to_roll_back
from shunter.planner.rollback import rolled_back
from shunter.runtime.kube.client import Object
from shunter.spec.formats.bundle import Release, publish
from shunter.spec.formats.promises import PromiseCounts, promises_in, statuses_in
from shunter.spec.kinds.audit import MAX_LISTED_PROMISES, PromiseStatus
from shunter.spec.kinds.registry import WORKFLOWS
from shunter.spec.kinds.status import Reason

INTERVAL_SECONDS = 60.0  # between writes of counts; a verdict is written at once


@dataclass
class _Entry:
    live: Statuses
    published: Statuses
    published_at: float = -math.inf
    revision: str | None = None  # of the bundle whose promises they are


class PromiseBoard:
    def __init__(self) -> None:
        self._entries: dict[Key, _Entry] = {}

    def restore(self, workflow: Key, body: Object) -> None:
        """Goes on from what its status says."""
        written = {status.step: status for status in statuses_in(body.get("status", {}))}
        self._entries[workflow] = _Entry(written, dict(written))

    def forget(self, workflow: Key) -> None:
        self._entries.pop(workflow, None)

    def statuses(self) -> Iterator[tuple[Key, PromiseStatus]]:
        return ((key, status) for key, entry in self._entries.items() for status in entry.live.values())

    def report(self, namespace: str, reports: Iterable[PromiseCounts]) -> set[Key]:
        """The workflows in which a promise has just broken. Counts of no known promise are dropped."""
        broken = set()
        for counts in reports:
            entry = self._entries.get(key := Key(WORKFLOWS, namespace, counts.workflow))
            if entry and (status := entry.live.get(counts.step)) and not status.broken:
                entry.live[counts.step] = status = counted(status, counts)
                if status.broken:
                    entry.published = dict(entry.live)
                    broken.add(key)
        return broken

    def review(self, now: float) -> list[Key]:
        """The workflows whose published counts have just changed."""
        changed = []
        for key, entry in self._entries.items():
            if now - entry.published_at >= INTERVAL_SECONDS and entry.live != entry.published:
                entry.published, entry.published_at = dict(entry.live), now
                changed.append(key)
        return changed

    async def enforced(self, workflow: Key, release: Release) -> Release:
        """The release, with each step whose promise is broken on its reference."""
        known = self._entries[workflow].live.values()
        if any(status.broken for status in known) and (
            steps := to_roll_back(known, promises_in(release.bundle))
        ):
            return await asyncio.to_thread(lambda: publish(rolled_back(release.bundle, steps), time.time()))
        return release

    def added_to(
        self, outcome: Reconciled, workflow: Key, body: Object, served: Release | None
    ) -> Reconciled:
        """`PromiseBroken` is present only while true, and does not stop a workflow being Ready."""
        entry = self._entries[workflow]
        if served and served.revision != entry.revision:
            promises, entry.revision = promises_in(served.bundle), served.revision
            entry.live = carried_over(entry.live.values(), promises)
            entry.published = carried_over(entry.published.values(), promises)
        listed = sorted(entry.published.values(), key=lambda status: not status.broken)[:MAX_LISTED_PROMISES]
        if not listed:
            return outcome
        broken = [status for status in listed if status.broken]
        known = {
            (status.step, status.terms) for status in statuses_in(body.get("status", {})) if status.broken
        }
        return replace(
            outcome,
            fields={**outcome.fields, "promises": [status.model_dump(mode="json") for status in listed]},
            findings=(*outcome.findings, _finding(broken)) if broken else outcome.findings,
            warnings=(*outcome.warnings, *(_finding([b]) for b in broken if (b.step, b.terms) not in known)),
        )


def _finding(broken: Iterable[PromiseStatus]) -> Finding:
    return Finding("PromiseBroken", True, Reason.DISAGREEMENT_OVER_LIMIT, "; ".join(map(describe, broken)))
