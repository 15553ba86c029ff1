"""Pure: whether routers say that a backend turns down Shunter's key or model.

It is kept for a backend and not for its fleet, since backends that share a fleet have keys of their own.
Any pod of a namespace may report, so a report only picks among the words here.
"""

import re

from shunter.load.fleet_load import REPORT_SECONDS

_CAUSES = {
    "401": "401: the key is missing or wrong",
    "402": "402: the account needs payment",
    "403": "403: the key may not use this model",
    "404": "404: it has no such model",
}
_STATUS = re.compile(rf"(?<![\w.:/-])({'|'.join(_CAUSES)})\b")


class Refusals:
    def __init__(self) -> None:
        self._heard_at: dict[str, float] = {}  # by cause

    def report(self, refusal: str, now: float) -> None:
        status = _STATUS.search(refusal)
        self._heard_at[_CAUSES[status[1]] if status else "with a refusal of the key or model"] = now

    def message(self, now: float) -> str | None:
        """The same for as long as the same causes are reported, by whichever routers."""
        causes = sorted(cause for cause, at in self._heard_at.items() if now - at <= REPORT_SECONDS)
        return f"the server answers routers {'; '.join(causes)}" if causes else None
