"""Adds up every model call for the collector. A call pays for one look-up and a few additions."""

import os
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from shunter.engine.ports import Meter
from shunter.models.call import CallRecord
from shunter.models.protocols.messages import COUNT_TOKENS
from shunter.runtime.text import well_formed
from shunter.spec.formats.costs import (
    AMOUNTS,
    DIMENSIONS,
    HOUR,
    MAX_AMOUNT,
    MAX_LABEL,
    MAX_SUMS,
    CostReport,
    CostSum,
)

# Whose request this is, as a shared router has authenticated it. Never a name that a caller chose.
current_caller: ContextVar[str] = ContextVar("caller", default="")


class CostSums(Meter):
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._sums: dict[tuple[float, str, str, str, str, str], list[float]] = {}
        self._sender, self._number = os.urandom(16).hex(), 0

    def note(
        self, call: CallRecord, workflow: str = "", step: str = "", *, namespace: str = "", caller: str = ""
    ) -> None:
        if call.endpoint.granted and call.is_relayed:
            return
        reply = call.reply
        has_usage = reply.input_tokens or reply.output_tokens
        if not has_usage and (
            call.request.api is COUNT_TOKENS or (call.status != "succeeded" and call.first_token_at is None)
        ):
            return  # no model did any work
        hour = self._clock() // HOUR * HOUR
        key = hour, namespace, workflow, step, call.backend, caller or current_caller.get()
        if (amounts := self._sums.get(key)) is None:
            amounts = self._sums[key] = [0] * len(AMOUNTS)
        amounts[0] += 1
        amounts[1] += reply.input_tokens
        amounts[2] += reply.cached_tokens
        amounts[3] += reply.output_tokens
        amounts[4] += call.cost
        amounts[5] += not has_usage

    def reports(self) -> Iterator[CostReport]:
        """Hands over what has been noted since the last time."""
        noted, self._sums = list(self._sums.items()), {}
        for at in range(0, len(noted), MAX_SUMS):
            self._number += 1
            sums = [_sum(key[0], key[1:], amounts) for key, amounts in noted[at : at + MAX_SUMS]]
            yield CostReport(sender=self._sender, number=self._number, sums=sums)


def _sum(hour: float, labels: tuple[str, ...], amounts: list[float]) -> CostSum:
    """One server's absurd count must not have the whole report refused."""
    fields: dict[str, object] = {"hour": hour}
    fields |= zip(DIMENSIONS, (well_formed(label)[:MAX_LABEL] for label in labels), strict=True)
    fields |= zip(AMOUNTS, (min(max(amount, 0), MAX_AMOUNT) for amount in amounts), strict=True)
    return CostSum.model_validate(fields)
