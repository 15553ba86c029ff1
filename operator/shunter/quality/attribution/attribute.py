"""One run's attribution: rules, then the judge, then replays. A later stage overrules an earlier one."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from shunter.quality.attribution.budget import Budget, Postponed
from shunter.quality.attribution.confirm import Findings, Replayer, Trial, why_unchecked
from shunter.quality.attribution.judge import Judge, JudgeUnavailable
from shunter.quality.attribution.log import Log
from shunter.quality.attribution.recorded import actors, has_content, log_of
from shunter.quality.attribution.rules import SETTLED, by_rule
from shunter.spec.formats.trajectory import Attribution, Step, Trajectory

# Confidences rank answers. They are not measured probabilities.
CONFIRMED, UNPROVEN, ONLY_STEP, MOVED = 0.95, 0.7, 0.7, 0.5


@dataclass(frozen=True)
class Attributor:
    replay: Replayer
    judge: Judge | None = None

    async def attribute(self, run: Trajectory, budget: Budget, *, final: bool = True) -> Attribution:
        """Unless the try is `final`, raises Postponed where an outage has left the answer unconfirmed."""
        log = log_of(run)
        ruled = by_rule(run, log)
        if ruled and ruled.confidence >= SETTLED:
            return ruled
        unchecked = why_unchecked(run)
        judged, outage = await self._judged(run, log, budget, 0 if unchecked else budget.limit // 2)
        found = Findings(refusal=unchecked or "")
        if not unchecked:
            found = await Trial(run, self.replay, budget).hold(judged.step)
        answer = _weigh(run, log, ruled, judged, found, exhausted=not budget.left).model_copy(
            update={"votes": judged.votes, "replays": found.replays, "calls": budget.spent}
        )
        if not (final or found.proven) and (outage or found.interrupted):
            cause = judged.reason if outage else "a replay met a backend or a tool that is failing"
            raise Postponed(cause, answer)
        return answer

    async def _judged(
        self, run: Trajectory, log: Log, budget: Budget, reserve: int
    ) -> tuple[Attribution, bool]:
        """Also whether the judge could not be asked."""
        if self.judge is None or not has_content(run):
            return _abstention(
                "no judge is set" if self.judge is None else "a judge would have nothing to read"
            ), False
        try:
            return await self.judge.attribute(log, budget, reserve), False
        except JudgeUnavailable as error:
            return _abstention(f"the judge could not be asked: {error}"), True


def _weigh(
    run: Trajectory,
    log: Log,
    ruled: Attribution | None,
    judged: Attribution,
    found: Findings,
    *,
    exhausted: bool,
) -> Attribution:
    def blame(step: Step, method: str, confidence: float, reason: str, **more: Any) -> Attribution:
        at = log.index_of(step.name)
        own = log.cite_last_line(at) if at is not None and step.content else None
        agrees = judged.step == step.name
        return Attribution(
            method=method,
            agent=step.agent,
            step=step.name,
            confidence=max(confidence, min(judged.confidence, UNPROVEN)) if agrees else confidence,
            reason=f"{reason}. The judge agrees: {judged.reason}" if agrees and judged.reason else reason,
            evidence=(judged.evidence if agrees else []) or ([own] if own else []),
            **more,
        )

    if step := found.culprit:
        option = next(replay.option for replay in found.replays if replay.saved and replay.step == step.name)
        reason = f"running it again{f' on {option}' if option else ''} saves the run"
        if found.proven:
            return blame(step, "replay", CONFIRMED, f"{reason}, and no earlier repair does", confirmed=True)
        return blame(step, "replay", UNPROVEN, f"{reason}, but chance or an earlier step is not ruled out")

    tested = {replay.step for replay in found.replays if replay.saved is False}
    if disputes := Counter(step.name for step in found.movers):  # by how many stronger options
        step = max(found.movers, key=lambda step: (disputes[step.name], step.name == judged.step))
        reason = "no repair saves the run, but this step's answer is disputed and decides the wrong output"
        return blame(step, "replay", MOVED * disputes[step.name] / disputes.total(), reason)
    if judged.step in tested:
        reason = f"{judged.reason} (Its repair did not save the run.)".strip()
        return judged.model_copy(update={"confidence": judged.confidence / 2, "reason": reason})
    if judged.step:
        return judged
    if ruled:
        return ruled
    if len(steps := actors(run)) == 1:
        return blame(steps[0], "rule", ONLY_STEP, "it is the only model or tool step that ran")
    untold = (f"cannot tell what a repair does: {r.note}" for r in found.replays if r.saved is None)
    cause = "the call budget ran out" if exhausted else next(untold, "no repair saves the run")
    cause = found.refusal or cause
    return _abstention(
        f"{cause}{'' if cause.endswith('?') else ';'} {judged.reason}",
        "replay" if found.replays else "judge" if judged.votes else "none",
    )


def _abstention(reason: str, method: str = "none") -> Attribution:
    return Attribution(method=method, abstained=True, reason=reason)
