"""The pieces of text that all of a group's prompts have, less whatever may be a name, a date or an id.

A day's traffic has one date, and a trial may have one user. So being in every call does not make text fixed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from shunter.quality.optimizing import wording
from shunter.quality.optimizing.wording import Text, joined, plain_words, tokens

MAX_SENTENCES = 400  # from each end of a prompt
MAX_TOKENS = 80  # of one piece


@dataclass(frozen=True)
class Piece:
    text: str
    at: int  # where it begins in the group's shortest prompt
    words: float
    instructs: bool
    is_doubtful: bool  # it may hold a name, so it is used only where nothing else tells steps apart
    is_whole: bool  # it is a sentence, and so less likely to end in a value that happened not to vary


def pieces_of(texts: Sequence[Text]) -> list[Piece]:
    """In their order. A doubtful piece may overlap others."""
    flats = sorted({text.flat for text in texts}, key=lambda flat: (len(flat), flat))
    shortest = next(text for text in texts if text.flat == flats[0])
    sentences, found, at, before = shortest.sentences(), list[Piece](), 0, ""
    for number, sentence in enumerate(map(tokens, sentences)):
        at = shortest.flat.find(whole := joined(sentence), at)
        if min(number, len(sentences) - number) <= MAX_SENTENCES:
            is_filled_in = not wording.instructs(sentence) and (
                wording.introduces_data(before) or any(map(wording.is_value, sentence))
            )
            for span in _common_spans(sentence, flats):
                found += _pieces(sentence, span, at, is_filled_in or wording.is_personal(whole))
        at, before = at + len(whole), whole
    return found


def _common_spans(sentence: Sequence[str], flats: list[str]) -> Iterator[range]:
    """The longest runs of its tokens that every text has."""

    def is_common(start: int, end: int) -> bool:
        text = joined(sentence[start:end])
        lacking = next((at for at, flat in enumerate(flats) if text not in flat), None)
        if lacking:  # it is likely to lack the next as well
            flats[0], flats[lacking] = flats[lacking], flats[0]
        return lacking is None

    start = 0
    while start < len(sentence):
        end = min(len(sentence), start + MAX_TOKENS)
        least = min(start + 2, end)
        if not is_common(start, least):
            start += 1
            continue
        while not is_common(start, end):
            end -= 1
        yield range(start, end)
        start = end


def _pieces(sentence: Sequence[str], span: range, offset: int, is_doubtful: bool) -> Iterator[Piece]:
    def cut_at(places: Sequence[int], *, names: bool) -> list[list[int]]:
        test = (
            (lambda at: wording.is_name(sentence, at)) if names else lambda at: wording.is_value(sentence[at])
        )
        return [list(run) for is_out, run in groupby(places, test) if not is_out]

    def piece(places: list[int], *, has_name: bool) -> Piece:
        text, fixed = joined(sentence[at] for at in places), tuple(sentence[span.start : span.stop])
        at = offset + len("".join(sentence[: places[-1] + 1])) - len(text)
        words = plain_words(sentence, places)
        return Piece(
            text, at, words, wording.instructs(fixed), is_doubtful or has_name, len(places) == len(sentence)
        )

    for run in cut_at(span, names=False):
        plain = cut_at(run, names=True)
        found = [piece(places, has_name=False) for places in plain]
        found += [] if plain == [run] else [piece(run, has_name=True)]
        yield from (one for one in found if sum(map(str.isalpha, one.text)) >= 2)
