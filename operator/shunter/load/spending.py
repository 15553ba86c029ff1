"""Pure: a limit on spending in an hour, spread over the hour."""

import math
from dataclasses import dataclass

BURST_SECONDS = 300.0  # no more than this much of the hour's budget is ever saved up


@dataclass(slots=True)
class HourlyBudget:
    """What a call costs is known only after it, so the balance may fall below zero, and is then paid back."""

    _balance: float = math.inf
    _at: float = 0.0

    def allows(self, per_hour: float | None, now: float) -> bool:
        if per_hour is None:
            self._balance = math.inf
        else:
            rate = per_hour / 3600
            self._balance = min(self._balance + rate * max(0.0, now - self._at), rate * BURST_SECONDS)
        self._at = now
        return self._balance > 0

    def spend(self, cost: float) -> None:
        self._balance -= cost
