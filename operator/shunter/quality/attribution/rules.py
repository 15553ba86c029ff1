"""Failures of infrastructure and of contracts, which the record alone settles. Nothing here does I/O."""

from shunter.quality.attribution.log import Log
from shunter.quality.attribution.recorded import in_order
from shunter.spec.errors import Code
from shunter.spec.formats.trajectory import Attribution, Step, Trajectory

SETTLED = 0.7  # a rule that is less sure is only a fallback

_INFRASTRUCTURE = {
    Code.OUTCOME_UNKNOWN: "its router stopped before the reply to its write was stored",
    Code.BACKEND_FAILED: "its backend failed",
    Code.BACKEND_UNAVAILABLE: "its backend was unavailable",
    Code.OVERLOADED: "its backend was overloaded",
    Code.BACKEND_WITHDRAWN: "its backend was withdrawn",
    Code.QUOTA_EXCEEDED: "its namespace was over a quota",
    Code.SPEND_QUOTA_EXCEEDED: "its namespace had spent its quota",
    Code.TOOL_FAILED: "its tool failed",
    Code.SECRET_UNAVAILABLE: "a Secret that it needs was unavailable",
    Code.STEP_TIMEOUT: "it passed its timeout",
}
_CONTRACT = {
    Code.INVALID_OUTPUT: "its output was not in the required form",
    Code.CONTEXT_LENGTH_EXCEEDED: "its prompt did not fit in the model's context",
    Code.LIMIT_EXCEEDED: "it passed one of its limits",
}
_CALLERS = (Code.MISSING_INPUT, Code.INVALID_INPUT, Code.INVALID_REQUEST)


def by_rule(run: Trajectory, log: Log) -> Attribution | None:
    """None if no error ended the run."""
    if not (code := run.error_code):
        return None

    def blame(step: Step, confidence: float, reason: str, shown: Step | None = None) -> Attribution:
        at = log.index_of((shown or step).name)
        cited = None if at is None else log.cite_last_line(at)
        return Attribution(
            method="rule",
            agent=step.agent,
            step=step.name,
            confidence=confidence,
            reason=f"{reason} ({code})",
            evidence=[cited] if cited else [],
        )

    def nobody(reason: str) -> Attribution:
        return Attribution(method="rule", abstained=True, confidence=1, reason=f"{reason} ({code})")

    steps = in_order(run)
    failed = [step for step in steps if step.status == "failed"]
    raiser = min(
        failed, key=lambda s: (s.error_code != code, (s.start_seconds or 0) + s.seconds), default=None
    )
    if code == Code.DEADLINE_EXCEEDED:
        if not (path := _critical_path(steps)):
            return nobody("the run passed its deadline before any step began")
        slowest = max(path, key=lambda step: step.seconds)
        return blame(
            slowest, 0.9, f"the run passed its deadline, and this step took {slowest.seconds:.3g}s of it"
        )
    if code in _CALLERS and raiser is None:
        return nobody("the caller's request was at fault")
    if raiser is None:
        # An output's own template failed. Some step gave it what it could not use.
        return None if code == Code.TEMPLATE_FAILED else nobody("the run failed outside any step")
    if code == Code.TOOL_REJECTED and raiser.kind != "llm" and (authors := _writers(steps, raiser)):
        reason = f'contract: "{raiser.name}" rejected a call made from its answer'
        return blame(authors[0], 0.9 / len(authors), reason, raiser)
    if code == Code.TEMPLATE_FAILED:  # its own mistake, unless what it read was not what it should have been
        sure = 0.4 if _writers(steps, raiser) else 0.9
        return blame(raiser, sure, "contract: its template could not be rendered")
    if code in _INFRASTRUCTURE:
        where = f", on {raiser.backend}" if raiser.backend else ""
        return blame(raiser, 1, f"infrastructure: {_INFRASTRUCTURE[Code(code)]}{where}")
    if code in _CONTRACT:
        inherited = raiser.kind == "value" and _writers(steps, raiser)
        return blame(raiser, 0.4 if inherited else 1, f"contract: {_CONTRACT[Code(code)]}")
    return blame(raiser, 0.9, "it raised the error")


def _writers(steps: list[Step], reader: Step) -> list[Step]:
    """The model steps whose answers reach it, directly or through `value` steps."""
    wanted, found = set(reader.reads), []
    for step in reversed(steps):
        if step.name in wanted and not step.given:
            found += [step] if step.kind == "llm" else []
            wanted |= set(step.reads) if step.kind == "value" else set()
    return found[::-1]


def _critical_path(steps: list[Step]) -> list[Step]:
    """The step that ended last, the one that it waited longest for, and so on."""
    left, path, among = {step.name: step for step in steps}, [], steps
    while among:
        path.append(last := max(among, key=lambda step: (step.start_seconds or 0) + step.seconds))
        del left[last.name]
        among = [left[name] for name in last.reads if name in left]
    return path
