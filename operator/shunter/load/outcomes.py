"""Pure: whether most of a workflow's latest runs at one router have failed."""

from collections import Counter, defaultdict, deque

from shunter.spec.errors import Code

LATEST = 10
MEMORY_SECONDS = 300.0
LEAST_FAILURES = 2

_CALLERS_OWN = {
    *(Code.MISSING_INPUT, Code.INVALID_INPUT, Code.INVALID_REQUEST),
    *(Code.CONTEXT_LENGTH_EXCEEDED, Code.SPEND_LIMIT_REACHED, Code.UNKNOWN_OUTPUT),
}


class Outcomes:
    def __init__(self) -> None:
        self._latest: defaultdict[str, deque[tuple[float, Code | None]]] = defaultdict(
            lambda: deque(maxlen=LATEST)
        )

    def note(self, workflow: str, failure: Code | None, now: float) -> None:
        """Of a run, or of an application's call of a step."""
        if failure not in _CALLERS_OWN:
            self._latest[workflow].append((now, failure))

    def failing(self, now: float) -> dict[str, str]:
        """Each such workflow, with its commonest error code."""
        found = {}
        for workflow, latest in list(self._latest.items()):
            recent = [failure for at, failure in latest if now - at <= MEMORY_SECONDS]
            codes = Counter(filter(None, recent))
            if not recent:
                del self._latest[workflow]
            elif codes.total() >= LEAST_FAILURES and 2 * codes.total() > len(recent):
                found[workflow] = codes.most_common(1)[0][0].value
        return found
