"""The verifiers. Each makes the calls that `planner.verified` charges it for, and no others."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from shunter.engine.detector import detector, text_in
from shunter.engine.prompt import Answer, Question, follow_up
from shunter.planner.verified import VOTES

_VERDICT_TOKENS = 256  # room for a model that reasons before it says yes or no
_JUDGE = "Is that answer correct, and does it follow the instructions? Reply with one word: yes or no."
_CRITIQUE = "Check that answer step by step, and list any mistakes in it."
_AGAIN = "Answer the original request again, in the form that it asks for and with nothing else."


class Verdict(StrEnum):
    ACCEPTED = "accepted"  # the first answer stood
    REVISED = "revised"  # the same backend's later answer replaced it
    ESCALATED = "escalated"  # a partner was asked to settle it
    UNVERIFIED = "unverified"  # it was doubted, and nothing better could be had


@dataclass(frozen=True)
class Panel:
    backend: str
    partners: Sequence[str] = ()
    may_escalate: Callable[[], bool] = lambda: True
    language: str | None = None  # that the answer is to be in


Outcome = tuple[Answer, Verdict | None]


async def verify(verifier: str, question: Question, panel: Panel) -> Outcome:
    """Raises RunError if no usable answer was had."""
    answer, verdict = await _POLICIES[verifier](question, panel)
    if answer.fault:
        raise answer.fault
    return answer, verdict


async def _none(question: Question, panel: Panel) -> Outcome:
    return await question.insist(panel.backend), None


async def _check(question: Question, panel: Panel) -> Outcome:
    first = await question.attempt(panel.backend)
    if (objection := await question.objection(first)) is None:
        return first, Verdict.ACCEPTED
    if not panel.may_escalate():
        return first, Verdict.UNVERIFIED
    turns = follow_up(first.text, f"That answer was rejected: {objection}\n{_AGAIN}")
    second = await question.insist(panel.partners[-1], turns)
    return second, Verdict.UNVERIFIED if await question.objection(second) else Verdict.ESCALATED


async def _vote(question: Question, panel: Panel) -> Outcome:
    answers = await _together(*(question.attempt(panel.backend, sample=sample) for sample in range(VOTES)))
    gists = [question.gist(answer) for answer in answers]
    counts = Counter(gist for gist in gists if gist is not None)
    best = max(range(VOTES), key=lambda at: (counts[gists[at] or ""], not answers[at].fault))
    if counts[gists[best] or ""] < 2:
        return answers[best], Verdict.UNVERIFIED
    return answers[best], Verdict.REVISED if best else Verdict.ACCEPTED


async def _agree(question: Question, panel: Panel) -> Outcome:
    other = panel.partners[0]
    first, second = await _together(
        question.attempt(panel.backend), question.attempt(other, sample=int(other == panel.backend))
    )
    if _same(question, first, second):
        return first, Verdict.ACCEPTED
    if panel.partners[1:] and panel.may_escalate():
        return await question.insist(panel.partners[-1]), Verdict.ESCALATED
    return await _settle(question, panel, other, second, first)


async def _judge(question: Question, panel: Panel) -> Outcome:
    first = await question.attempt(panel.backend)
    if not first.fault:
        said = await question.remark(panel.partners[0], follow_up(first.text, _JUDGE), _VERDICT_TOKENS)
        # A judge that says neither has not accepted it.
        if (word := re.search(r"\b(yes|no)\b", said, re.I)) and word[1].lower() == "yes":
            return first, Verdict.ACCEPTED
    if not panel.may_escalate():
        return first, Verdict.UNVERIFIED
    return await question.insist(panel.partners[-1]), Verdict.ESCALATED


async def _refine(question: Question, panel: Panel) -> Outcome:
    first = await question.attempt(panel.backend)
    turns = follow_up(first.text, _CRITIQUE)
    critique = await question.remark(panel.backend, turns)
    second = await question.attempt(panel.backend, [*turns, *follow_up(critique, _AGAIN)])
    if second.fault:
        return first, Verdict.UNVERIFIED
    return second, Verdict.ACCEPTED if _same(question, first, second) else Verdict.REVISED


async def _debate(question: Question, panel: Panel) -> Outcome:
    own, other = panel.backend, [*panel.partners, panel.backend][0]
    first, second = await _together(question.attempt(own), question.attempt(other, sample=int(other == own)))
    ours, theirs = await _together(
        question.attempt(own, _rebuttal(first, second)), question.attempt(other, _rebuttal(second, first))
    )
    if _same(question, ours, theirs):
        return ours, Verdict.ACCEPTED if _same(question, first, ours) else Verdict.REVISED
    return await _settle(question, panel, [own, *panel.partners][-1], theirs, ours)


async def _language(question: Question, panel: Panel) -> Outcome:
    """An answer whose language cannot be told stands."""
    wanted = panel.language

    def strays(answer: Answer) -> bool:
        return wanted is not None and detector().is_in(text_in(answer.value), wanted) is False

    first = await question.insist(panel.backend)
    if not strays(first):
        return first, Verdict.ACCEPTED if wanted else None
    if not panel.may_escalate():
        return first, Verdict.UNVERIFIED
    complaint = f'That answer is in the wrong language. Use the one whose BCP 47 tag is "{wanted}".\n{_AGAIN}'
    second = await question.attempt(panel.partners[-1], follow_up(first.text, complaint))
    if second.fault:
        return first, Verdict.UNVERIFIED
    return second, Verdict.UNVERIFIED if strays(second) else Verdict.ESCALATED


async def _settle(question: Question, panel: Panel, arbiter: str, one: Answer, other: Answer) -> Outcome:
    if not panel.may_escalate():
        return other if one.fault else one, Verdict.UNVERIFIED
    return await question.insist(arbiter, _rebuttal(one, other)), Verdict.ESCALATED


def _rebuttal(own: Answer, other: Answer) -> list[dict[str, str]]:
    return follow_up(own.text, f"Another answer was:\n{other.text}\n\nDecide which is right. {_AGAIN}")


def _same(question: Question, one: Answer, other: Answer) -> bool:
    gist = question.gist(one)
    return gist is not None and gist == question.gist(other)


async def _together(*calls: Awaitable[Answer]) -> list[Answer]:
    """If one fails, the others are closed."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


_POLICIES: Mapping[str, Callable[[Question, Panel], Awaitable[Outcome]]] = {
    "none": _none,
    "check": _check,
    "vote": _vote,
    "agree": _agree,
    "judge": _judge,
    "refine": _refine,
    "debate": _debate,
    "language": _language,
}
