"""Each condition that calls for attention, as a series that an alert can name."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shunter.controller.cache import Cache
from shunter.controller.watch import WATCHED
from shunter.spec.kinds.base import GROUP
from shunter.spec.kinds.status import UNTROUBLED, Reason

_QUIET_REASONS = UNTROUBLED | {Reason.SUSPENDED}  # which somebody chose
_REPEATS_OF_READY = ("Stalled", "Reconciling")


class TroubleCollector(Collector):
    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def collect(self) -> Iterator[Metric]:
        troubles = GaugeMetricFamily(
            "shunter_trouble",
            "1 for each condition that calls for attention. `Suspended` does not.",
            labels=["kind", "namespace", "name", "condition", "reason"],
        )
        for key in (key for kind in WATCHED if kind.group == GROUP for key in self._cache.keys_of(kind)):
            body = self._cache.get(key) or {}
            for one in body.get("status", {}).get("conditions", ()):
                if one["reason"] not in _QUIET_REASONS and one["type"] not in _REPEATS_OF_READY:
                    troubles.add_metric(
                        [body["kind"], key.namespace, key.name, one["type"], one["reason"]], 1
                    )
        yield troubles
