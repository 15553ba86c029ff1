"""One reading of a backend's metrics. An unknown load is no Sample at all, never a Sample of zeros."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sample:
    """Counts are summed over replicas. `at` is when it was read, on the clock that the FleetLoad is given."""

    at: float
    running: float
    waiting: float
    kv_cache: float | None = None  # from 0 to 1
    first_token_seconds: float | None = None  # a recent mean, queueing included
    service_seconds: float | None = None  # a recent mean time of a request, queueing left out
    replicas: int | None = None  # how many the counts cover, if the source can tell
    active: bool = False  # it did some work lately, even if the counts were read between requests
    partial: bool = False  # some ready replica is missing from it, so the counts are a floor
