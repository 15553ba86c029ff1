"""The result of one check."""

from dataclasses import dataclass
from typing import Literal

from shunter.spec.formats.base import Record

Outcome = Literal["ok", "warning", "failed", "unknown"]


class Check(Record):
    subject: str
    check: str
    outcome: Outcome
    detail: str
    remedy: str | None = None


@dataclass(frozen=True)
class About:
    """Makes the results of one check of one subject. Whatever is not `ok` must say how to mend it."""

    subject: str
    check: str

    def ok(self, detail: str) -> Check:
        return self._result("ok", detail, None)

    def warning(self, detail: str, remedy: str) -> Check:
        return self._result("warning", detail, remedy)

    def failed(self, detail: str, remedy: str) -> Check:
        return self._result("failed", detail, remedy)

    def unknown(self, detail: str, remedy: str) -> Check:
        return self._result("unknown", detail, remedy)

    def _result(self, outcome: Outcome, detail: str, remedy: str | None) -> Check:
        return Check(subject=self.subject, check=self.check, outcome=outcome, detail=detail, remedy=remedy)
