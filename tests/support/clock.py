"""The monotonic clock of tests, on which a machine that stalls reaches no time limit."""

import selectors
import threading
import time

LONGEST_STEP = 0.1


class Clock:
    """It keeps real time, but moves at most `LONGEST_STEP` from one reading to the next.

    A loop that waits through `select` reads it that often. Without `counts_work`, only such waits count.
    """

    def __init__(self, selector: selectors.BaseSelector):
        self.counts_work, self.has_ended = True, False
        self._real, self._select = time.monotonic, selector.select
        self._now = self._read_at = self._real()
        self._lock = threading.RLock()

    def read(self):
        if self.has_ended:  # a module that was imported during the test has kept this for `time.monotonic`
            return self._real()
        return self._advance(LONGEST_STEP) if self.counts_work else self._now

    def select(self, timeout=None):
        if (ready := self._select(0)) or timeout == 0:
            return ready
        wait = min(timeout or LONGEST_STEP, LONGEST_STEP)
        self._advance(LONGEST_STEP if self.counts_work else 0)
        ready = self._select(wait)
        self._advance(wait + 1e-6)  # past the timer: after months of uptime, asyncio cannot add its 1 ns
        return ready

    def skip(self, seconds):
        """As if this process had been paused, on a clock that counts it."""
        with self._lock:
            self._now += seconds

    def _advance(self, at_most):
        with self._lock:
            before, self._read_at = self._read_at, self._real()
            self._now += min(self._read_at - before, at_most)
            return self._now
