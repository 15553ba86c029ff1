"""Notices that something else keeps undoing our replica count, and stands back for ever longer pauses."""

import math

MEMORY_SECONDS = 600.0  # being overruled twice within this time is a fight; once is a person at a keyboard
FIRST_PAUSE_SECONDS = 600.0
LONGEST_PAUSE_SECONDS = 4 * 3600.0


class ConflictBackoff:
    def __init__(self) -> None:
        self.rival: str | None = None  # who last overruled us
        self.pause = 0.0
        self._written: int | None = None
        self._overruled_at = -math.inf
        self._resume_at = -math.inf

    def wrote(self, replicas: int) -> None:
        self._written = replicas

    def saw(self, replicas: int, writer: str, now: float) -> None:
        if self._written is None or replicas == self._written:
            return
        if now - self._resume_at <= MEMORY_SECONDS:
            self.pause = min(2 * self.pause, LONGEST_PAUSE_SECONDS)
            self._resume_at = now + self.pause
        elif now - self._overruled_at <= MEMORY_SECONDS:
            self.pause = FIRST_PAUSE_SECONDS
            self._resume_at = now + self.pause
        self._written, self._overruled_at, self.rival = None, now, writer

    def standing_back(self, now: float) -> bool:
        return now < self._resume_at
