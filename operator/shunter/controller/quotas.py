"""The one count of each team's use of each grant, and which of its states are worth a write.

Counts are kept in the ModelGrant's status, from which a controller that begins to lead goes on.
"""

import hashlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shunter.controller.cache import Cache, Key
from shunter.controller.status import Finding, Reconciled
from shunter.controller.views import Views
from shunter.load.ledger import Ledger, is_news
from shunter.runtime.kube.client import Object
from shunter.runtime.kube.kinds import NAMESPACES
from shunter.spec.formats.bundle import Granted
from shunter.spec.formats.quotas import QuotaLease, QuotaReport, uses_in
from shunter.spec.kinds.access import covers, granted_to
from shunter.spec.kinds.grant import COUNTED_NAMESPACES, Limits, ModelGrant, TeamUse
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.registry import GRANTS
from shunter.spec.kinds.status import Reason

INTERVAL_SECONDS = 30.0


@dataclass
class _Entry:
    uid: str
    ledgers: dict[str, Ledger]
    published: list[TeamUse]
    published_at: float = -math.inf

    def is_due(self, limits: Limits, now: float) -> bool:
        """That a team has spent its limit is written at once."""
        known = {use.namespace for use in self.published if use.reached == "Spend"}
        spent = {team for team, ledger in self.ledgers.items() if ledger.reached(limits, now) == "Spend"}
        return abs(now - self.published_at) >= INTERVAL_SECONDS or not spent <= known


class QuotaBoard(Collector):
    def __init__(self, cache: Cache, views: Views, clock: Callable[[], float] = time.time) -> None:
        self._cache, self._views, self._clock = cache, views, clock
        self._entries: dict[Key, _Entry] = {}

    def teams_of(self, owner: str) -> dict[str, dict[str, Granted]]:
        """What the gateway of `owner` is to serve. The terms name no gateway, since it is that one."""
        grants, teams = [one for one in self._views.grants if one.namespace == owner], {}
        for team in (key.name for key in self._cache.keys_of(NAMESPACES)):
            terms = [
                Granted.of(grant, name.partition("/")[2]).model_copy(update={"gateway": None})
                for name, grant in granted_to(grants, team, self._views.labels_of(team)).items()
                if grant.spec.gateway
            ]
            if terms:
                teams[team] = {one.backend: one for one in terms}
        return teams

    def exchange(self, namespace: str, router: str, reports: Iterable[QuotaReport]) -> list[QuotaLease]:
        """A team reports for itself, unless its grant has a gateway. Only the owner reports for others."""
        name, leases = hashlib.sha256(f"{namespace}/{router}".encode()).hexdigest()[:12], []
        for report in reports:
            key, team = Key(GRANTS, report.key.owner, report.key.grant), report.key.team or namespace
            if (grant := self._grant(key)) is None or not covers(grant, team, self._views.labels_of(team)):
                continue
            if namespace != grant.namespace and (report.key.team or grant.spec.gateway):
                continue
            ledger = self._entry(key).ledgers.setdefault(team, Ledger())
            leases.append(ledger.exchange(name, report, grant.spec.limits, self._clock()))
        return leases

    def review(self) -> list[Key]:
        """The grants whose published counts have just changed."""
        keys, now, changed = self._cache.keys_of(GRANTS), self._clock(), []
        self._entries = {key: self._entry(key) for key in keys}
        for key, entry in self._entries.items():
            if (grant := self._grant(key)) and entry.is_due(grant.spec.limits, now):
                uses = [
                    one.summary(team, grant.spec.limits, now) for team, one in sorted(entry.ledgers.items())
                ]
                uses = [use for use in uses if use.tokens_last_minute or use.spent or use.reached]
                if len(uses) > COUNTED_NAMESPACES:
                    uses = sorted(uses, key=lambda use: -use.spent)[:COUNTED_NAMESPACES]
                if is_news(uses, entry.published):
                    entry.published, entry.published_at = uses, now
                    changed.append(key)
        return changed

    def added_to(self, outcome: Reconciled, key: Key, body: Object) -> Reconciled:
        """`QuotaReached` is present only while true, and does not stop a grant being Ready."""
        entry = self._entry(key)
        for use in uses_in(body.get("status", {})):
            if ledger := entry.ledgers.get(use.namespace):
                ledger.note_saved(use)
        if not entry.published:
            return outcome
        held = "; ".join(
            f"{use.namespace} has reached its {'spend' if use.reached == 'Spend' else 'tokensPerMinute'}"
            for use in entry.published
            if use.reached
        )
        # With its defaults, or the API server would add them and each resync would write.
        usage = [use.model_dump(mode="json", exclude_none=True) for use in entry.published]
        findings = (Finding("QuotaReached", True, Reason.OVER_QUOTA, held),) if held else ()
        return replace(
            outcome, fields={**outcome.fields, "usage": usage}, findings=outcome.findings + findings
        )

    def collect(self) -> Iterator[Metric]:
        now = self._clock()
        used = GaugeMetricFamily(
            "shunter_quota_used",
            "A team's use of a quota: `tokens` in the last minute, or `spend` in this period.",
            labels=["namespace", "owner", "grant", "quota"],
        )
        limit = GaugeMetricFamily(
            "shunter_quota_limit",
            "The most that a team may use of a quota.",
            labels=["namespace", "owner", "grant", "quota"],
        )
        refused = CounterMetricFamily(
            "shunter_quota_refusals",
            "Calls that a quota stopped or moved.",
            labels=["namespace", "owner", "grant"],
        )
        for key, entry in self._entries.items():
            if (grant := self._grant(key)) is None:
                continue
            limits = grant.spec.limits
            for team, ledger in entry.ledgers.items():
                use, names = ledger.summary(team, limits, now), [team, key.namespace, key.name]
                refused.add_metric(names, ledger.refused)
                for quota, amount, most in (
                    ("tokens", use.tokens_last_minute, limits.tokens_per_minute),
                    ("spend", use.spent, limits.spend.limit if limits.spend else None),
                ):
                    if most:
                        used.add_metric([*names, quota], amount)
                        limit.add_metric([*names, quota], most)
        yield from (used, limit, refused)

    def _grant(self, key: Key) -> ModelGrant | None:
        with suppress(KeyError, SpecError):
            return self._cache.parse(ModelGrant, key)
        return None

    def _entry(self, key: Key) -> _Entry:
        """A grant that is deleted and made again starts from nothing."""
        body, entry = self._cache.get(key) or {}, self._entries.get(key)
        uid = body.get("metadata", {}).get("uid", "")
        if entry is None or entry.uid != uid:
            uses = uses_in(body.get("status", {}))
            ledgers = {use.namespace: Ledger.restored(use, self._clock()) for use in uses}
            entry = self._entries[key] = _Entry(uid, ledgers, uses)
        return entry
