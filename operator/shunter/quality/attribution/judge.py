"""A model reads a log and names the step at fault. Whatever it replies, the result is an attribution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.log import Log
from shunter.quality.attribution.prompts import (
    EVALUATORS,
    JUDGE,
    MIN_CONTEXT_TOKENS,
    Piece,
    Question,
    Reading,
)
from shunter.quality.attribution.verdicts import Verdict, read_verdict, tally
from shunter.spec.formats.trajectory import Attribution

DEFAULT_CONTEXT_TOKENS = 8192
DECISIVE = 0.5  # reading step by step stops at the first verdict with this confidence

_AGAIN = " Reply with that JSON object and nothing else."


class TooLong(Exception):
    """The question does not fit in the model's context."""


class Refused(Exception):
    """The server takes other questions, but not this one."""


class JudgeUnavailable(Exception):
    """The model cannot be asked at all."""


class _Spent(Exception):
    pass


class Chat(Protocol):
    async def ask(self, question: Question) -> str:
        """The model's reply. Raises TooLong, Refused or JudgeUnavailable."""


@dataclass(frozen=True)
class Judge:
    chat: Chat
    context_tokens: int = DEFAULT_CONTEXT_TOKENS
    step_by_step: bool = False
    evaluators: bool = True

    async def attribute(self, log: Log, budget: Budget, reserve: int = 0) -> Attribution:
        """Leaves `reserve` calls of the budget unspent. Raises JudgeUnavailable."""
        before, hearing = budget.spent, _Hearing(self, log, budget, reserve)
        verdicts: dict[str, Verdict] = {}
        for lens in (JUDGE, *EVALUATORS) if self.evaluators else (JUDGE,):
            try:
                verdicts[lens] = await hearing.verdict(lens)
            except _Spent:
                # An evaluator that has not finished has no vote. With none finished, the best so far stands.
                verdicts = verdicts or {lens: hearing.so_far()}
                break
        return tally(log, verdicts).model_copy(update={"calls": budget.spent - before})


class _Hearing:
    """One log before one judge. No evaluator is shown what another has said."""

    def __init__(self, judge: Judge, log: Log, budget: Budget, reserve: int) -> None:
        self._judge, self._log, self._budget, self._reserve = judge, log, budget, reserve
        self._tokens = judge.context_tokens
        self._reading = Reading(log, self._tokens)
        self._named: list[Verdict] = []
        self._doubt = ""  # why no step was named

    async def verdict(self, lens: str) -> Verdict:
        while True:
            self._named, self._doubt = [], ""
            try:
                found = await (self._in_turn if self._judge.step_by_step else self._at_once)(lens)
            except TooLong:
                if self._tokens <= MIN_CONTEXT_TOKENS:
                    raise JudgeUnavailable(f"its context is under {MIN_CONTEXT_TOKENS} tokens") from None
                self._tokens = max(MIN_CONTEXT_TOKENS, self._tokens // 2)
                self._reading = Reading(self._log, self._tokens)
                continue
            except Refused as error:
                return Verdict(None, reason=f"the log was refused: {error}")
            return found or Verdict(None, reason=self._doubt)

    def so_far(self) -> Verdict:
        best = _surest(self._named)
        if best is None:
            return Verdict(None, reason="the call budget ran out")
        reason = f"{best.reason} (The call budget ran out before the whole log was weighed.)"
        return replace(best, confidence=best.confidence / 2, reason=reason.strip())

    async def _at_once(self, lens: str) -> Verdict | None:
        """Each window names a suspect. The suspects are then read side by side, until one is left."""
        reading, pieces = self._reading, self._reading.pieces
        while True:
            suspects: list[tuple[Piece, Verdict]] = []
            for window in reading.windows(pieces):
                if verdict := await self._ask(reading.which(window, lens)):
                    suspects.append((_quoted(window, verdict), verdict))
            if len({verdict.index for _, verdict in suspects}) <= 1:
                return _surest([verdict for _, verdict in suspects] or self._named)
            pieces = [
                piece for piece, _ in suspects
            ]  # two always share a window, so there are fewer each time

    async def _in_turn(self, lens: str) -> Verdict | None:
        reading = self._reading
        for at, piece in enumerate(reading.pieces):
            if reading.accountable(piece):
                verdict = await self._ask(reading.whether(reading.leading_to(at), lens))
                if verdict and verdict.confidence >= DECISIVE:
                    return verdict
        return _surest(self._named)

    async def _ask(self, question: Question) -> Verdict | None:
        """The verdict, if it names a step."""
        if not question.allowed:
            return None
        verdict = read_verdict(await self._call(question), question.allowed)
        if verdict is None:
            *earlier, last = question.messages
            again = replace(question, messages=[*earlier, last | {"content": last["content"] + _AGAIN}])
            verdict = read_verdict(await self._call(again), question.allowed)
        if verdict is None or verdict.index is None:
            self._doubt = self._doubt or verdict.reason if verdict else "its reply could not be read"
            return None
        self._named.append(verdict)
        return verdict

    async def _call(self, question: Question) -> str:
        if self._budget.left <= self._reserve:
            raise _Spent
        await self._budget.wait_turn()
        self._budget.spent += 1
        return await self._judge.chat.ask(question)


def _surest(verdicts: Sequence[Verdict]) -> Verdict | None:
    return max(verdicts, key=lambda verdict: verdict.confidence, default=None)


def _quoted(window: Sequence[Piece], verdict: Verdict) -> Piece:
    own = [piece for piece in window if piece.index == verdict.index]
    return next((piece for piece in own if verdict.quote and verdict.quote in piece.text), own[-1])
