"""Pure: the `QualityLossKept` condition, which is present only while false.

It changes only once the fleet's planner has said the same for a while, so bursts cause no writes.
"""

from collections.abc import Mapping
from dataclasses import replace

from shunter.controller.cache import Key
from shunter.controller.status import Finding, Reconciled, condition
from shunter.runtime.kube.client import Object
from shunter.spec.kinds.status import Reason

PERSIST_SECONDS = 30.0
CONDITION = "QualityLossKept"

_MESSAGES = {
    Reason.QUALITY_LOSS_EXCEEDED: "the replicas that its backends may have are too few for maxQualityLoss",
    Reason.QUALITY_LOSS_UNUSED: "maxQualityLoss saves nothing, as none of its backends is scaled or hosted",
}


class LossBoard:
    def __init__(self) -> None:
        self._shown: dict[Key, Reason | None] = {}
        self._differs_since: dict[Key, float] = {}

    def forget(self, workflow: Key) -> None:
        self._shown.pop(workflow, None)
        self._differs_since.pop(workflow, None)

    def review(self, found: Mapping[Key, Reason | None], now: float) -> list[Key]:
        """The workflows whose condition has just changed. One that is not in `found` is not judged yet."""
        changed = []
        for workflow, shown in self._shown.items():
            if found.get(workflow, shown) is shown:
                self._differs_since.pop(workflow, None)
            elif now - self._differs_since.setdefault(workflow, now) >= PERSIST_SECONDS:
                self._shown[workflow] = found[workflow]
                del self._differs_since[workflow]
                changed.append(workflow)
        return changed

    def added_to(self, outcome: Reconciled, workflow: Key, body: Object) -> Reconciled:
        """What an earlier controller wrote stands until this one has found otherwise."""
        written = condition(body, CONDITION).get("reason")
        if workflow not in self._shown:
            self._shown[workflow] = next((reason for reason in _MESSAGES if reason == written), None)
        if (reason := self._shown[workflow]) is None:
            return outcome
        finding = Finding(CONDITION, False, reason, _MESSAGES[reason])
        news = () if written == reason else (finding,)
        return replace(outcome, findings=(*outcome.findings, finding), warnings=(*outcome.warnings, *news))
