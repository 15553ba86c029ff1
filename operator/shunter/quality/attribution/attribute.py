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
from shunter.quality.attribution.second_opinion import SecondOpinion
from shunter.quality.attribution.server import Server
from shunter.spec.formats.trajectory import Attribution, Comparison, Step, Trajectory

# Confidences rank answers. They are not measured probabilities.
CONFIRMED, UNPROVEN, ONLY_STEP, MOVED = 0.95, 0.7, 0.7, 0.5
PARTED, REWORDED = 0.5, 0.2

_PARTINGS = {
    "tools": "calls tools differently",
    "value": "gives another answer",
    "wording": "answers in other words",
}


@dataclass(frozen=True)
class Attributor:
    replay: Replayer
    judge: Judge | None = None
    second_opinion: SecondOpinion | None = None  # in place of replays, for an application's run

    @classmethod
    def at(cls, server: Server, judge: Judge | None = None, strongest: str | None = None) -> "Attributor":
        return cls(server.replay, judge, SecondOpinion(server, strongest))

    async def attribute(self, run: Trajectory, budget: Budget, *, final: bool = True) -> Attribution:
        """Unless the try is `final`, raises Postponed where an outage has left the answer unconfirmed."""
        log = log_of(run)
        ruled = by_rule(run, log)
        if ruled and ruled.confidence >= SETTLED:
            return ruled
        if self.second_opinion and run.by_application and has_content(run):
            return await self._compared(self.second_opinion, run, log, budget, final=final)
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

    async def _compared(
        self, second_opinion: SecondOpinion, run: Trajectory, log: Log, budget: Budget, *, final: bool
    ) -> Attribution:
        judged, outage = await self._judged(run, log, budget, min(len(actors(run)), budget.limit // 2))
        opinions = await second_opinion.of(run, budget)
        answer = _weigh_answers(run, log, judged, opinions.comparisons).model_copy(
            update={"votes": judged.votes, "comparisons": opinions.comparisons, "calls": budget.spent}
        )
        if not final and (outage or opinions.outage):
            raise Postponed(opinions.outage or judged.reason, answer)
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


def _weigh_answers(run: Trajectory, log: Log, judged: Attribution, compared: list[Comparison]) -> Attribution:
    """The judge's suspect stands unless the strongest backend answers as it did. Else the first to part."""
    parted = sorted(
        (one for one in compared if one.parting in _PARTINGS), key=lambda one: one.parting == "wording"
    )
    cleared = {one.step for one in compared if one.parting == "none"}
    suspect = next((one for one in parted if one.step == judged.step), None)
    if judged.step and not suspect and not (judged.step in cleared and parted):
        return judged
    if (found := suspect or next(iter(parted), None)) is None:
        untold = next(
            (f"{one.step} was not compared: {one.note}" for one in compared if not one.parting), None
        )
        refusal = untold or "the strongest backend gives the same answer to each call"
        return _weigh(run, log, by_rule(run, log), judged, Findings(refusal=refusal), exhausted=False)
    at, confidence = log.index_of(found.step), REWORDED if found.parting == "wording" else PARTED
    cited = None if at is None else log.cite_last_line(at)
    reason = (
        f"asked the same, {found.backend} {_PARTINGS[found.parting or 'value']}. This is unconfirmed: "
        "the application made the calls, so the run cannot be replayed with that answer"
    )
    return Attribution(
        method="comparison",
        agent=next(step.agent for step in run.steps if step.name == found.step),
        step=found.step,
        confidence=max(confidence, min(judged.confidence, UNPROVEN)) if suspect else confidence,
        reason=f"{reason}. The judge agrees: {judged.reason}" if suspect and judged.reason else reason,
        evidence=(judged.evidence if suspect else []) or ([cited] if cited else []),
    )


def _abstention(reason: str, method: str = "none") -> Attribution:
    return Attribution(method=method, abstained=True, reason=reason)
