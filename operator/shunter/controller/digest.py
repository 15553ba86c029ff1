"""Pure: which of a backend's many readings are worth a write to its status."""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from statistics import median_low

from shunter.controller.status import Finding
from shunter.runtime.kube.client import Object
from shunter.spec.kinds.status import Reason

MEDIAN_SECONDS = 15.0
PERSIST_SECONDS = 2.0  # a change that lasts less is never written
STATE_SECONDS = 5.0  # between writes, if a condition or a replica count changed
FIGURES_SECONDS = 15.0  # between writes, if only load did
FAR_SHARE, FAR_COUNT = 0.3, 2  # a figure has moved far if by more than both

_TYPES = ("LoadKnown", "ScalingActive", "ScalingLimited", "Refusing", "Available")
_COUNTS = ("replicas", "readyReplicas", "recommendedReplicas")


@dataclass(frozen=True)
class Report:
    """The part of a ModelBackend's status that is about load, scaling and refusals."""

    findings: tuple[Finding, ...]
    source: str
    figures: dict[str, int]
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def fields(self) -> Object:
        return {"load": {"source": self.source, **self.figures}, **self.counts}


def report_in(body: Object) -> Report | None:
    """What an earlier controller wrote about this generation, so that a restart need write nothing."""
    status = body.get("status", {})
    if "load" not in status or status["observedGeneration"] != body["metadata"]["generation"]:
        return None
    conditions = [one for one in status.get("conditions", ()) if one["type"] in _TYPES]
    if not {one["reason"] for one in conditions} <= set(Reason):
        return None
    return Report(
        tuple(
            Finding(c["type"], c["status"] == "True", Reason(c["reason"]), c["message"]) for c in conditions
        ),
        status["load"]["source"],
        {name: value for name, value in status["load"].items() if name != "source"},
        {name: status[name] for name in _COUNTS if name in status},
    )


class Digest:
    def __init__(self, published: Report | None = None) -> None:
        self.published = published
        self._published_at = -math.inf
        self._differs_since: float | None = None
        self._recent: deque[tuple[float, dict[str, int]]] = deque()

    def offer(self, report: Report, now: float) -> bool:
        """Whether `published` changed."""
        self._recent.append((now, report.figures))
        while now - self._recent[0][0] > MEDIAN_SECONDS:
            self._recent.popleft()
        medians = {
            name: median_low(figures[name] for _, figures in self._recent if name in figures)
            for name in report.figures
        }
        report = replace(report, figures=medians)
        if self.published is not None:
            interval = _interval(self.published, report)
            if interval is None:
                self._differs_since = None
                return False
            if self._differs_since is None:
                self._differs_since = now
            if now - self._differs_since < PERSIST_SECONDS or now - self._published_at < interval:
                return False
        self.published, self._published_at, self._differs_since = report, now, None
        return True


def _interval(old: Report, new: Report) -> float | None:
    if replace(old, figures={}) != replace(new, figures={}) or old.figures.keys() != new.figures.keys():
        return STATE_SECONDS
    far = any(_is_far(old.figures[name], figure) for name, figure in new.figures.items())
    return FIGURES_SECONDS if far else None


def _is_far(old: int, new: int) -> bool:
    """Any fall to zero counts, so that an idle backend reads as idle."""
    if 0 in (old, new):
        return old > 0 or new >= FAR_COUNT
    return abs(new - old) > max(FAR_COUNT, FAR_SHARE * max(old, new))
