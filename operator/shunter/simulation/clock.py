"""Virtual time. Events at the same instant happen in the order in which they were set."""

import heapq
import itertools
from collections.abc import Callable


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action))

    def every(self, seconds: float, action: Callable[[], None], first: float = 0.0) -> None:
        def repeat() -> None:
            action()
            self.after(seconds, repeat)

        self.after(first, repeat)

    def advance(self, until: float) -> None:
        events = self._events
        while events and events[0][0] <= until:
            self.now, _, action = heapq.heappop(events)
            action()
        self.now = max(self.now, until)
