"""Pure: what came of a replay that ran to its end, which its status does not say."""

from typing import Any

import orjson

from shunter.spec.formats.trajectory import ReplayOutcome

Stored = tuple[bytes | None, bytes | None]  # a run's document and its feedback


def replay_outcome(replay: Stored, original: Stored) -> ReplayOutcome | None:
    """None if it cannot be told, for want of content or of the original."""
    run, verdict, before, earlier_verdict = (orjson.loads(text or b"{}") for text in (*replay, *original))
    if run.get("failedChecks"):
        return "check"
    if verdict.get("ok") is False:
        return "feedback"
    outputs, earlier = _outputs(run), _outputs(before)
    if outputs is None or earlier is None:
        return None
    expected = earlier_verdict.get("expected") or {}
    if expected and all(outputs.get(name) == value for name, value in expected.items()):
        return "expected"
    if earlier_verdict.get("ok") is not False:
        return "same" if outputs == earlier else "changed"
    wrong = [name for name, value in expected.items() if earlier.get(name) != value] or earlier
    return "repeated" if all(outputs.get(name) == earlier.get(name) for name in wrong) else "changed"


def _outputs(run: dict[str, Any]) -> dict[str, Any] | None:
    outputs = (run.get("content") or {}).get("outputs")
    return outputs if isinstance(outputs, dict) else None  # text, if it was cut
