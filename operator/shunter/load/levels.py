"""From an expected wait to a level of pressure: up at once, and down only when the wait has stayed low."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from shunter.spec.formats.plans import QUEUEING, Level


@dataclass
class LevelTracker:
    """`scale` and `hold` differ a little from router to router, so that a fleet does not flip in lockstep."""

    hold: float
    scale: float = 1.0
    _until: list[float] = field(default_factory=lambda: [float("-inf")] * len(QUEUEING))
    _raised_until: float = float("-inf")

    def level(self, wait: float, thresholds: Sequence[float], now: float) -> Level:
        current = Level.NORMAL
        for at, threshold in enumerate(thresholds):
            if wait >= threshold * self.scale:
                self._until[at] = self._raised_until = now + self.hold
            if now < self._until[at]:
                current = QUEUEING[at]
        return current

    def raise_to_busy(self, now: float) -> None:
        """For a backend that is known to be short before it has a queue."""
        self._until[0] = self._raised_until = now + self.hold

    def is_raised(self, now: float) -> bool:
        """By the waits already seen, so asking changes nothing."""
        return now < self._raised_until


@dataclass
class Rate:
    """Seconds of work per second, which is busy slots, averaged over the last few seconds."""

    memory: float = 5.0
    _value: float = 0.0
    _at: float = 0.0

    def add(self, seconds: float, now: float) -> None:
        self._value, self._at = self.read(now) + seconds / self.memory, now

    def read(self, now: float) -> float:
        """Reaches zero, so that an idle backend can be told from a quiet one."""
        age = (now - self._at) / self.memory
        return self._value * math.exp(-age) if 0 <= age < 8 else 0.0
