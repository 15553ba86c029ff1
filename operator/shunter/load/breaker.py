"""Ejects a backend that keeps failing, and lets it back by degrees."""

from dataclasses import dataclass

FAILURES_TO_EJECT = 3
FIRST_EJECTION_SECONDS = 5.0
LONGEST_EJECTION_SECONDS = 60.0
RAMP_SECONDS = 20.0
FIRST_SHARE = 0.1


@dataclass
class Breaker:
    """After an ejection one call probes. If it succeeds, the backend's share of runs grows back to all."""

    jitter: float = 1.0  # so that routers do not all come back at once
    _failures: int = 0
    _ejections: int = 0
    _ejected_at: float = float("-inf")
    _probe_at: float | None = None
    _recovered_at: float = float("-inf")

    @property
    def ejected(self) -> bool:
        return self._probe_at is not None

    def lately_ejected(self, now: float) -> bool:
        """With no calls an ejection lasts for ever, and soon says nothing of the backend."""
        return self._probe_at is not None and now < self._probe_at + LONGEST_EJECTION_SECONDS

    def admits(self, now: float, ticket: float, *, probing: bool) -> bool:
        """`ticket`, from 0 to 1, is drawn once for each run. `probing` says that a probe is under way."""
        if self._probe_at is not None:
            return now >= self._probe_at and not probing
        return ticket < FIRST_SHARE + (now - self._recovered_at) / RAMP_SECONDS

    def admits_all(self, now: float) -> bool:
        return self._probe_at is None and now - self._recovered_at >= RAMP_SECONDS

    def is_probe(self, sent_at: float) -> bool:
        return self.ejected and sent_at > self._ejected_at

    def succeeded(self, sent_at: float, now: float) -> None:
        self._failures = 0
        if self.is_probe(sent_at):
            self._probe_at, self._recovered_at = None, now

    def failed(self, sent_at: float, now: float) -> bool:
        """Whether this failure ejects it. Calls sent before an ejection say nothing new."""
        if sent_at <= self._ejected_at:
            return False
        self._failures += 1
        on_trial = self.ejected or now - self._recovered_at < RAMP_SECONDS
        if self._failures < FAILURES_TO_EJECT and not on_trial:
            return False
        self._ejections = min(self._ejections + 1, 16) if on_trial else 0
        length = min(FIRST_EJECTION_SECONDS * 2**self._ejections, LONGEST_EJECTION_SECONDS)
        self._failures, self._ejected_at, self._probe_at = 0, now, now + length * self.jitter
        return True
