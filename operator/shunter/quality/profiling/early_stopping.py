"""Which verified options are worth measuring, and when to stop measuring one. Nothing here makes a call."""

import math
from collections.abc import Sequence

from shunter.planner.evidence import MIN_SAMPLES, SURE
from shunter.quality.profiling.skills import Case
from shunter.quality.profiling.trials import Choice

WORTHWHILE_GAIN = 0.02
_ENOUGH_TO_PRICE = 10


def choice_for(backend: str, verifier: str, ladder: Sequence[str], *, insisted: bool) -> Choice | None:
    """`ladder` runs from the weakest backend to the strongest.

    Partners follow from it by rule. To keep the best of many trios would be to keep the luckiest.
    """
    at = ladder.index(backend)
    weaker, stronger = ladder[:at], ladder[at + 1 :]
    partners: Sequence[str] = ()
    if verifier == "debate":
        partners = stronger[:1]
    elif verifier in ("check", "judge", "language"):
        partners = stronger[-1:] or [backend]
    elif verifier == "agree":
        # A run that may not escalate keeps the partner's answer, so the partner should be the stronger.
        if stronger[1:] or (stronger and not weaker):
            partners = list(dict.fromkeys([stronger[0], stronger[-1]]))
        elif stronger and (weaker[1:] or insisted):  # the rung just below has tried this backend already
            partners = [weaker[0], stronger[0]]
        elif insisted:
            partners = weaker[-1:] or [backend]
        else:
            return None
    return Choice(backend, verifier, tuple(partners))


def ladder_of(backends: Sequence[str], cases: Sequence[Case]) -> list[str]:
    """`backends` is the order expected, weakest first. Only a difference too large for luck overturns it."""
    ladder: list[str] = []
    for backend in backends:
        at = len(ladder)
        while at and _clearly_better(Choice(ladder[at - 1]), Choice(backend), cases):
            at -= 1
        ladder.insert(at, backend)
    return ladder


def _clearly_better(one: Choice, other: Choice, cases: Sequence[Case]) -> bool:
    lead, doubt = _lead(one, other, [case for case in cases if {one, other} <= case.trials.keys()])
    return lead > doubt


def _lead(one: Choice, other: Choice, cases: Sequence[Case]) -> tuple[int, float]:
    """How many more it got right of the same questions, and how many of those might be luck."""
    margins = [case.trials[one].right - case.trials[other].right for case in cases]
    return sum(margins), SURE * math.sqrt(sum(map(abs, margins)) + 1)


def why_hopeless(choice: Choice, cases: Sequence[Case]) -> str | None:
    """It cannot win if one of its own backends, alone, is as accurate for no more: that is also faster."""
    tried = [case for case in cases if choice in case.trials]
    if len(tried) == len(cases):
        return None
    for backend in dict.fromkeys((choice.backend, *choice.partners)):
        rival = Choice(backend)
        if any(rival not in case.trials for case in cases):
            continue
        saving = sum(case.trials[rival].bill.cost - case.trials[choice].bill.cost for case in tried)
        if backend != choice.backend and (len(tried) < _ENOUGH_TO_PRICE or saving > 0):
            continue
        lead, doubt = _lead(choice, rival, tried)
        openings = sum(not case.trials[rival].right for case in cases if choice not in case.trials)
        at_best = (lead + doubt) / max(len(tried), 1)
        if lead + openings <= 0 or (len(tried) >= MIN_SAMPLES and at_best < WORTHWHILE_GAIN):
            return f"cannot beat {backend} alone"
    return None
