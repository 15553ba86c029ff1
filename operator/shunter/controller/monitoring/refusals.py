"""Pure: whether routers say that a backend turns down Shunter's key or model, or fails their calls.

It is kept for a backend and not for its fleet, since backends that share a fleet have keys of their own.
Any pod of a namespace may report, so a report only picks among the words here.
"""

import math
import re

from shunter.load.fleet_load import REPORT_SECONDS

_CAUSES = {
    "401": "the server answers 401, so the key is missing or wrong",
    "402": "the server answers 402, so the account needs payment",
    "403": "the server answers 403, so the key may not use this model",
    "404": "the server answers 404, so it has no such model",
}
_OTHER = "its key or model cannot be used, and `shunter status --server` on a router says why"
_STATUS = re.compile(rf"(?<![\w.:/-])({'|'.join(_CAUSES)})\b")


class Refusals:
    def __init__(self) -> None:
        self._heard_at: dict[str, float] = {}  # by cause
        self._ejected_at = -math.inf

    def report_ejection(self, now: float) -> None:
        self._ejected_at = now

    def ejected(self, now: float) -> bool:
        return now - self._ejected_at <= REPORT_SECONDS

    def report(self, refusal: str, now: float) -> None:
        status = _STATUS.search(refusal)
        self._heard_at[_CAUSES[status[1]] if status else _OTHER] = now

    def message(self, now: float) -> str | None:
        """The same for as long as the same causes are reported, by whichever routers."""
        causes = sorted(cause for cause, at in self._heard_at.items() if now - at <= REPORT_SECONDS)
        return f"routers report that {'; '.join(causes)}" if causes else None
