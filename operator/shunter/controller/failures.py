"""Pure: the `Failing` condition of workflows, from routers' reports.

Any pod of a namespace may report, so a report only picks among the known error codes.
"""

from dataclasses import replace

from shunter.controller.cache import Key
from shunter.controller.status import Finding, Reconciled, condition
from shunter.runtime.kube.client import Object
from shunter.spec.errors import Code
from shunter.spec.kinds.status import Reason

HOLD_SECONDS = 15.0  # after the last report, which also bounds how often the status is written

_CODES = frozenset(Code)


class FailureBoard:
    def __init__(self) -> None:
        self._heard: dict[Key, dict[str, float]] = {}  # for each workflow, when each code was last reported
        self._shown: dict[Key, list[str]] = {}

    def report(self, workflow: Key, code: str, now: float) -> None:
        if code in _CODES and (heard := self._heard.get(workflow)) is not None:
            heard[code] = now

    def forget(self, workflow: Key) -> None:
        self._heard.pop(workflow, None)
        self._shown.pop(workflow, None)

    def review(self, now: float) -> list[Key]:
        """The workflows whose condition has just changed."""
        changed = []
        for workflow, heard in self._heard.items():
            codes = sorted(code for code, at in heard.items() if now - at <= HOLD_SECONDS)
            if codes != self._shown[workflow]:
                self._shown[workflow] = codes
                changed.append(workflow)
        return changed

    def added_to(self, outcome: Reconciled, workflow: Key, body: Object, now: float) -> Reconciled:
        """What an earlier controller wrote stands until routers have had time to say it again."""
        written = condition(body, "Failing")
        if workflow not in self._heard:
            named = written.get("message", "").rpartition(": ")[2].split(", ")
            self._shown[workflow] = sorted(_CODES.intersection(named))
            self._heard[workflow] = dict.fromkeys(self._shown[workflow], now)
        if not (codes := self._shown[workflow]):
            return outcome
        message = f"at some router most of its latest runs or calls failed: {', '.join(codes)}"
        finding = Finding("Failing", True, Reason.RUNS_FAILING, message)
        news = () if written else (finding,)
        return replace(outcome, findings=(*outcome.findings, finding), warnings=(*outcome.warnings, *news))
