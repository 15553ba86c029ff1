"""The verifiers. Each makes the calls that `planner.verified` charges it for, and no others."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from shunter.comparison.cascade import goes_on
from shunter.engine.detector import detector, text_in
from shunter.engine.prompt import Answer, Prompt, follow_up
from shunter.models.answers import verdict_in
from shunter.planner.verified import VOTES

_VERDICT_TOKENS = 256  # room for a model that reasons before it says yes or no
_JUDGE = "Is that answer correct, and does it follow the instructions? Reply with one word: yes or no."
_CRITIQUE = "Check that answer step by step, and list any mistakes in it."
_AGAIN = "Answer the original request again, in the form that it asks for and with nothing else."
# A verified reply holds only text, and a verifier sets its own temperature and token limit.
_NO_VERIFIER_WITH = (
    *("tools", "functions", "mcp_servers", "audio"),
    *("logprobs", "top_logprobs", "previous_response_id"),
)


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
    gates: Sequence[Sequence[float]] = ()  # of a cascade, one before each partner


Verified = tuple[Answer, Verdict | None]


def can_be_verified(body: Mapping[str, Any]) -> bool:
    thinks = isinstance(thinking := body.get("thinking"), dict) and thinking.get("type") != "disabled"
    return not (thinks or any(map(body.get, _NO_VERIFIER_WITH))) and body.get("n") in (None, 1)


async def verify(verifier: str, prompt: Prompt, panel: Panel) -> Verified:
    """Raises RunError if no usable answer was had."""
    answer, verdict = await _POLICIES[verifier.partition("-")[0]](prompt, panel)
    if answer.fault:
        raise answer.fault
    return answer, verdict


async def _none(prompt: Prompt, panel: Panel) -> Verified:
    return await prompt.insist(panel.backend), None


async def _check(prompt: Prompt, panel: Panel) -> Verified:
    first = await prompt.attempt(panel.backend)
    if (objection := await prompt.objection(first)) is None:
        return first, Verdict.ACCEPTED
    if not panel.may_escalate():
        return first, Verdict.UNVERIFIED
    turns = follow_up(first.text, f"That answer was rejected: {objection}\n{_AGAIN}")
    second = await prompt.insist(panel.partners[-1], turns)
    return second, Verdict.UNVERIFIED if await prompt.objection(second) else Verdict.ESCALATED


async def _vote(prompt: Prompt, panel: Panel) -> Verified:
    answers = await _together(*(prompt.attempt(panel.backend, sample=sample) for sample in range(VOTES)))
    gists = [prompt.gist(answer) for answer in answers]
    counts = Counter(gist for gist in gists if gist is not None)
    best = max(range(VOTES), key=lambda at: (counts[gists[at] or ""], not answers[at].fault))
    if counts[gists[best] or ""] < 2:
        return answers[best], Verdict.UNVERIFIED
    return answers[best], Verdict.REVISED if best else Verdict.ACCEPTED


async def _agree(prompt: Prompt, panel: Panel) -> Verified:
    other = panel.partners[0]
    first, second = await _together(
        prompt.attempt(panel.backend), prompt.attempt(other, sample=int(other == panel.backend))
    )
    if _same(prompt, first, second):
        return first, Verdict.ACCEPTED
    if panel.partners[1:] and panel.may_escalate():
        return await prompt.insist(panel.partners[-1]), Verdict.ESCALATED
    return await _settle(prompt, panel, other, second, first)


async def _judge(prompt: Prompt, panel: Panel) -> Verified:
    first = await prompt.attempt(panel.backend)
    if not first.fault:
        said = await prompt.remark(panel.partners[0], follow_up(first.text, _JUDGE), _VERDICT_TOKENS)
        if verdict_in(said):  # a judge that says neither has not accepted it
            return first, Verdict.ACCEPTED
    if not panel.may_escalate():
        return first, Verdict.UNVERIFIED
    return await prompt.insist(panel.partners[-1]), Verdict.ESCALATED


async def _refine(prompt: Prompt, panel: Panel) -> Verified:
    first = await prompt.attempt(panel.backend)
    turns = follow_up(first.text, _CRITIQUE)
    critique = await prompt.remark(panel.backend, turns)
    second = await prompt.attempt(panel.backend, [*turns, *follow_up(critique, _AGAIN)])
    if second.fault:
        return first, Verdict.UNVERIFIED
    return second, Verdict.ACCEPTED if _same(prompt, first, second) else Verdict.REVISED


async def _debate(prompt: Prompt, panel: Panel) -> Verified:
    own, other = panel.backend, [*panel.partners, panel.backend][0]
    first, second = await _together(prompt.attempt(own), prompt.attempt(other, sample=int(other == own)))
    ours, theirs = await _together(
        prompt.attempt(own, _rebuttal(first, second)), prompt.attempt(other, _rebuttal(second, first))
    )
    if _same(prompt, ours, theirs):
        return ours, Verdict.ACCEPTED if _same(prompt, first, ours) else Verdict.REVISED
    return await _settle(prompt, panel, [own, *panel.partners][-1], theirs, ours)


async def _language(prompt: Prompt, panel: Panel) -> Verified:
    """An answer whose language cannot be told stands."""
    wanted = panel.language

    def strays(answer: Answer) -> bool:
        return wanted is not None and detector().is_in(text_in(answer.value), wanted) is False

    first = await prompt.insist(panel.backend)
    if not strays(first):
        return first, Verdict.ACCEPTED if wanted else None
    if not panel.may_escalate():
        return first, Verdict.UNVERIFIED
    complaint = f'That answer is in the wrong language. Use the one whose BCP 47 tag is "{wanted}".\n{_AGAIN}'
    second = await prompt.attempt(panel.partners[-1], follow_up(first.text, complaint))
    if second.fault:
        return first, Verdict.UNVERIFIED
    return second, Verdict.UNVERIFIED if strays(second) else Verdict.ESCALATED


async def _cascade(prompt: Prompt, panel: Panel) -> Verified:
    """Each model gets the question as it was asked, and sees no other's answer."""
    earlier: list[Answer] = []
    for backend, gate in zip((panel.backend, *panel.partners), panel.gates, strict=False):
        answer = await prompt.attempt(backend)
        if not (answer.fault or goes_on(gate, await prompt.features(answer, earlier))):
            return answer, Verdict.ESCALATED if earlier else Verdict.ACCEPTED
        earlier.append(answer)
        if not panel.may_escalate():
            return next((one for one in reversed(earlier) if not one.fault), answer), Verdict.UNVERIFIED
    return await prompt.insist(panel.partners[-1]), Verdict.ESCALATED


async def _settle(prompt: Prompt, panel: Panel, arbiter: str, one: Answer, other: Answer) -> Verified:
    if not panel.may_escalate():
        return other if one.fault else one, Verdict.UNVERIFIED
    return await prompt.insist(arbiter, _rebuttal(one, other)), Verdict.ESCALATED


def _rebuttal(own: Answer, other: Answer) -> list[dict[str, str]]:
    return follow_up(own.text, f"Another answer was:\n{other.text}\n\nDecide which is right. {_AGAIN}")


def _same(prompt: Prompt, one: Answer, other: Answer) -> bool:
    gist = prompt.gist(one)
    return gist is not None and gist == prompt.gist(other)


async def _together(*calls: Awaitable[Answer]) -> list[Answer]:
    """If one fails, the others are closed."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


_POLICIES: Mapping[str, Callable[[Prompt, Panel], Awaitable[Verified]]] = {
    "none": _none,
    "check": _check,
    "vote": _vote,
    "agree": _agree,
    "judge": _judge,
    "refine": _refine,
    "debate": _debate,
    "language": _language,
    "cascade": _cascade,
}
