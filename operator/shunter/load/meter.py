"""From an engine's series to one Sample. Prometheus and a server's own `/metrics` both come through here.

Whatever is not plainly a measurement of this one fleet raises `Unknown`, and never reads as zero.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from shunter.load.presets import Preset
from shunter.load.sample import Sample
from shunter.runtime.prometheus import Series
from shunter.spec.kinds.status import Reason

MEAN_SECONDS = 60.0  # latencies are means over this time
ACTIVE_SECONDS = 5.0
MAX_VALUE = 1e9

# What a StatefulSet or a Deployment adds to its name to name a pod.
_POD_SUFFIX = re.compile(r"(-[b-z2-9]{6,10}-[b-z2-9]{5}|-\d+)$")


class Unknown(Exception):
    """The message goes into a condition, so it holds no figure that changes from poll to poll."""

    def __init__(self, message: str, reason: Reason = Reason.METRICS_UNAVAILABLE) -> None:
        super().__init__(message)
        self.reason = reason


def usable(value: float) -> bool:
    return 0 <= value <= MAX_VALUE  # false for NaN


def of_model(series: Sequence[Series], model: str) -> Sequence[Series]:
    """A server labels its series with one name, even when it is called by an alias or an adapter's."""
    models = {one.labels.get("model_name", "") for one in series} - {""}
    if len(models) > 1 and model not in models:
        raise Unknown(f'has series of several models, and none of "{model}"', Reason.METRICS_AMBIGUOUS)
    if model not in models:
        return series
    return [one for one in series if one.labels.get("model_name", model) == model]


def require_one_fleet(series: Sequence[Series], *, pods_known: bool) -> None:
    groups = {
        f"{label}s": {one.labels.get(label, "") for one in series} for label in ("cluster", "namespace")
    }
    if not pods_known:
        groups["workloads"] = {
            _POD_SUFFIX.sub("", one.labels.get("pod", "")) or one.labels.get("job", "") for one in series
        }
    for what, values in groups.items():
        if len(values) > 1:
            listed = ", ".join(f'"{value}"' for value in sorted(values)[:4])
            raise Unknown(f"matches several {what}: {listed}", Reason.METRICS_AMBIGUOUS)


class Meter:
    """Remembers one fleet's counters from reading to reading, since latencies are their differences."""

    def __init__(self, preset: Preset) -> None:
        self.preset = preset
        self._last: dict[tuple[str, object], tuple[float, float]] = {}  # when, and the value
        self._gains: deque[tuple[float, dict[str, float]]] = deque()
        self._means: dict[tuple[str, ...], float] = {}
        self._worked_at = float("-inf")

    def read(self, series: Iterable[Series], now: float, given: Mapping[str, float] | None = None) -> Sample:
        """`given` holds fields of the Sample that were measured some other way."""
        preset, given = self.preset, given or {}
        table: defaultdict[str, list[Series]] = defaultdict(list)
        for one in series:
            table[one.name].append(one)
        counts = {
            signal: _by_engine(table, names)
            for signal, names in (("running", preset.running), ("waiting", preset.waiting))
        }
        for signal, names in (("running", preset.running), ("waiting", preset.waiting)):
            if signal not in given and not counts[signal]:
                raise Unknown(f"has no {names[0]}")
            if signal not in given and not all(map(usable, counts[signal].values())):
                raise Unknown(f"has a {names[0]} that is not a count")
        self._count(table, now)
        shares = [min(share, 1) for share in _by_engine(table, preset.kv_cache).values() if usable(share)]
        service = self._mean(preset.service)
        if service is None and (whole := self._mean(preset.whole)):
            service = max(whole - (self._mean(preset.queue) or 0), 0) or None
        return Sample(
            now,
            given.get("running", sum(counts["running"].values())),
            given.get("waiting", sum(counts["waiting"].values())),
            given.get("kv_cache", fmean(shares) if shares else None),
            given.get("first_token_seconds", self._mean(preset.first_token)),
            given.get("service_seconds", service),
            replicas=len({replica for replica, *_ in counts["running"]}) or None,
            active=now - self._worked_at <= ACTIVE_SECONDS,
        )

    def _count(self, table: Mapping[str, list[Series]], now: float) -> None:
        """A series seen for the first time gives its lifetime's mean, until recent requests displace it."""
        gains: defaultdict[str, float] = defaultdict(float)
        for name in self.preset.counters:
            for engine, value in _by_engine(table, (name,)).items():
                if not 0 <= value < float("inf"):
                    continue
                _, before = self._last.get((name, engine), (now, None))
                self._last[name, engine] = now, value
                if value != before:
                    gains[name] += value - before if before is not None and value > before else value
                    if before is not None and name in self.preset.work:
                        self._worked_at = now
        self._last = {key: seen for key, seen in self._last.items() if now - seen[0] <= MEAN_SECONDS}
        self._gains.append((now, gains))
        while now - self._gains[0][0] > MEAN_SECONDS:
            self._gains.popleft()

    def _mean(self, names: tuple[str, ...]) -> float | None:
        """The last mean stands while no request ends."""
        for name in names:
            total, count = (
                sum(gains.get(name + part, 0) for _, gains in self._gains) for part in ("_sum", "_count")
            )
            if count and usable(total / count):
                self._means[names] = total / count
                break
        return self._means.get(names)


def _by_engine(table: Mapping[str, list[Series]], names: Sequence[str]) -> dict[tuple[str, ...], float]:
    """Each engine's value under the first name that it has, since replicas may run different versions.

    SGLang counts streamed requests apart from the others, so an engine may have two values that add up.
    """
    values: dict[tuple[str, ...], float] = {}
    for name in reversed(names):
        rising = sorted(table.get(name, ()), key=lambda one: one.value)
        values |= {(*one.engine, one.labels.get("is_streaming", "")): one.value for one in rising}
    return values
