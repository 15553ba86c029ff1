"""Tests a judge on pairs, made from a step's own answers, that are known to be the same or to differ."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from shunter.comparison.agreement import Pair
from shunter.comparison.judge import Ask, says_the_same
from shunter.quality.optimizing.report import JudgeTest

PAIRS = 20  # of each sort
# A judge that misses a difference would break the promise. One that imagines some only costs a saving.
MOST_MISSED, MOST_IMAGINED = 1, 4
MOST_SHARED_WORDS = 0.4  # answers that share more may well say the same

_NUMBER = re.compile(r"(?<![\w.,])[0-9]{1,12}(?![\w.,]*\w)")
_SAME = ("Here is the answer. {}", "{}\n\nThat is all.", "In short: {}", "> {}")

Asked = tuple[str, str]  # a question, and the prose of the reference's answer


async def calibrate(backend: str, answers: Sequence[Asked], ask: Ask) -> JudgeTest:
    """It stops as soon as the judge has failed."""
    tried = missed = imagined = 0
    for question, same, different in _pairs(answers):
        tried += 1
        missed += await says_the_same(question, different, ask)
        imagined += not await says_the_same(question, same, ask)
        if missed > MOST_MISSED or imagined > MOST_IMAGINED:
            break
    passed = (
        tried > 0 and missed <= MOST_MISSED * tried // PAIRS and imagined <= MOST_IMAGINED * tried // PAIRS
    )
    return JudgeTest(backend=backend, pairs=tried, missed=missed, imagined=imagined, passed=passed)


def _pairs(answers: Sequence[Asked]) -> Iterator[tuple[str, Pair, Pair]]:
    distinct = list({text: (question, text) for question, text in answers}.values())
    count = min(PAIRS, len(distinct) * len(_SAME))
    for at, (question, text) in enumerate(islice(cycle(distinct), count)):
        wrapper = _SAME[(at + at // len(distinct)) % len(_SAME)]
        ways = [_with_another_number(text), _another_answer(text, distinct)][:: 1 if at % 2 else -1]
        other = next(filter(None, ways), f"None of the following is true, and the opposite is: {text}")
        yield question, (text, wrapper.format(text)), (text, other)


def _with_another_number(text: str) -> str | None:
    """The last is the likeliest to matter."""
    if not (found := [*_NUMBER.finditer(text)]):
        return None
    last = found[-1]
    return f"{text[: last.start()]}{int(last[0]) * 3 + 7}{text[last.end() :]}"


def _another_answer(text: str, answers: Sequence[Asked]) -> str | None:
    words = set(text.casefold().split())

    def shared(other: str) -> float:
        theirs = set(other.casefold().split())
        return len(words & theirs) / len(words | theirs)

    least = min((other for _, other in answers), key=shared)
    return least if shared(least) <= MOST_SHARED_WORDS else None
