"""Finds the text that parts some calls of a group from the rest because they do another job.

Prompts are compared by their runs of three tokens. Those that occur in just the same calls make a block: a
step's own instruction, a preamble that several steps share, one user's name, or a document that is often
retrieved. Only a block that reads as an instruction is a mark. A set of calls is an integer, a bit to each.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice

from shunter.quality.optimizing import wording
from shunter.quality.optimizing.calls import PARTS, SYSTEM, USER, Call
from shunter.quality.optimizing.wording import joined, plain_words, tokens

LEAST = 3  # calls with a block, and different messages around a block in the user's message
MAX_BLOCKS = 600  # the largest, which are looked at
SENTENCE = 4  # plain words, which are more than a value has
CROWD = 8  # more alternatives than this in one place are more likely data than steps

Gram = tuple[str, str, str]


@dataclass(frozen=True)
class Mark:
    part: int
    text: str

    def is_in(self, call: Call) -> bool:
        return self.text in call.texts[self.part].flat


@dataclass(frozen=True)
class _Passage:
    """What a block has of one sentence."""

    text: str  # with as much around it as all the block's calls have
    words: float
    is_whole: bool
    instructs: bool
    lead_in: str  # the text before it that other calls have too
    is_labelled: bool  # as data


@dataclass(frozen=True)
class _Block:
    part: int
    calls: int
    passages: list[_Passage]

    @property
    def best(self) -> _Passage:
        return max(self.passages, key=lambda one: (one.instructs, not one.is_labelled, one.words))

    @property
    def is_sentence(self) -> bool:
        return any(one.words >= (2 if one.is_whole else SENTENCE) for one in self.passages)


def marks_in(calls: Sequence[Call], manners: Sequence[Callable[[Call], Hashable]]) -> list[Mark]:
    """No call has two of them. A manner is something besides the prompt in which steps may differ."""
    parts = [_Part(calls, part) for part in PARTS]
    for part in parts:
        if marks := _Choice(calls, part, parts[SYSTEM], manners).marks():
            return marks
    return []


def _grams(sentence: Sequence[str]) -> Iterator[Gram]:
    """One for each token, which is its middle."""
    padded = ("", *sentence, "")
    return zip(padded, padded[1:], padded[2:], strict=False)


def _members(calls: int) -> Iterator[int]:
    while calls:
        yield (lowest := calls & -calls).bit_length() - 1
        calls ^= lowest


class _Part:
    """The system prompts of some calls, or their first user messages."""

    def __init__(self, calls: Sequence[Call], part: int) -> None:
        self.part, self.everyone = part, (1 << len(calls)) - 1
        self.texts = [call.texts[part] for call in calls]

    @cached_property
    def holders(self) -> dict[Gram, int]:
        by_sentence, by_gram = defaultdict[str, int](int), defaultdict[Gram, int](int)
        for at, text in enumerate(self.texts):
            for sentence in text.sentences():
                by_sentence[sentence] |= 1 << at
        for sentence, calls in by_sentence.items():
            for gram in _grams(tokens(sentence)):
                by_gram[gram] |= calls
        return by_gram

    @cached_property
    def common(self) -> list[_Passage]:
        return self._passages(self.everyone, 0)

    def blocks(self) -> list[_Block]:
        """Those of most calls first. A phrase that strays into other calls ranks below its sentence."""
        weights = Counter(calls for calls in self.holders.values() if calls.bit_count() >= LEAST)
        weights.pop(self.everyone, None)
        ranked = sorted(weights, key=lambda calls: (-calls.bit_count() * min(weights[calls], 4), calls))
        found = (self._block(calls) for calls in ranked[:MAX_BLOCKS] if weights[calls] > 1)
        return [block for block in found if block.passages]

    def variety(self, calls: int) -> int:
        return len({self.texts[at].flat for at in _members(calls)})

    def _block(self, calls: int) -> _Block:
        return _Block(self.part, calls, self._passages(calls, next(_members(calls))))

    def _passages(self, calls: int, example: int) -> list[_Passage]:
        size, others = calls.bit_count(), (self.everyone ^ calls).bit_count()
        widely = size + max(1, min(0.3 * size, 0.5 * others))
        found, lead_in, is_next = list[_Passage](), "", False
        for sentence in map(tokens, self.texts[example].sentences()):
            fixed, shared = [False] * (len(sentence) + 2), [False] * (len(sentence) + 2)
            for at, gram in enumerate(_grams(sentence)):
                if (holders := self.holders[gram]) & calls == calls:
                    fixed[at : at + 3] = True, True, True
                    if holders.bit_count() >= widely:
                        shared[at : at + 3] = True, True, True
            for is_fixed, run in groupby(range(len(sentence)), lambda at: fixed[at + 1]):  # noqa: B023
                places = list(run)
                own = [at for at in places if not shared[at + 1]]
                text = joined(sentence[at] for at in places)
                if not is_fixed:
                    is_next = is_next and not plain_words(sentence, places[:8])
                elif not any(sentence[at].strip().isalnum() for at in own):
                    if any(map(str.isalpha, text)) or wording.introduces_data(text):
                        lead_in, is_next = text, True
                else:
                    verb = wording.verb_at(sentence)
                    words = plain_words(sentence, own)
                    is_whole = len(own) >= len(sentence) - 1
                    instructs = verb in own or (words >= 2 and wording.instructs(sentence))
                    is_labelled = is_next and wording.introduces_data(lead_in)
                    found.append(_Passage(text, words, is_whole, instructs, lead_in, is_labelled))
        return found


class _Choice:
    """Weighs the blocks of one part."""

    def __init__(
        self, calls: Sequence[Call], part: _Part, system: _Part, manners: Sequence[Callable[[Call], Hashable]]
    ) -> None:
        self._calls, self._part, self._system, self._blocks = calls, part, system, part.blocks()
        self._sentences = [block for block in self._blocks if block.is_sentence]
        self._manners = [[manner(call) for call in calls] for manner in manners]

    def marks(self) -> list[Mark]:
        if self._part.part == USER:
            chosen = self._of_users()
        elif not (chosen := self._apart(self._is_a_job)) and self._words_in_common(self._part) < 2:
            # Whatever these prompts are, they are not one template.
            chosen = self._apart(lambda block: block.best.words > 0 and not block.best.is_labelled)
        return [Mark(block.part, self._text_of(block)) for block in chosen]

    def _text_of(self, block: _Block) -> str:
        """The passage that the fewest other calls have."""
        ranked = sorted(block.passages, key=lambda one: (one is not block.best, -one.words))
        texts = [one.text for one in ranked[:4]]
        wanted = block.calls.bit_count()
        return min(texts, key=lambda text: abs(sum(text in one.flat for one in self._part.texts) - wanted))

    def _apart(self, will_do: Callable[[_Block], bool]) -> list[_Block]:
        chosen, taken = [], 0
        for block in self._blocks:
            if not block.calls & taken and will_do(block):
                chosen.append(block)
                taken |= block.calls
        return chosen

    def _is_a_job(self, block: _Block) -> bool:
        best = block.best
        if self._behaves_apart(block) and not all(map(wording.is_value, tokens(best.text))):
            return best.words > 0 or not any(map(str.isdigit, best.text))
        if not (block.is_sentence or best.instructs):
            return False
        # What stands in the same place in other calls.
        peers = [
            other
            for other in self._sentences
            if other is not block and other.passages[0].lead_in == block.passages[0].lead_in
        ]
        rivals = [other for other in peers if not other.calls & block.calls]
        mingled = sum(_cross(other.calls, block.calls) and not other.best.instructs for other in peers)
        if not best.instructs:
            is_known = self._words_in_common(self._part) >= 2 or best.lead_in
            return not (best.is_labelled or mingled or len(rivals) >= CROWD) or not is_known
        # A document may give orders too, but most of its fellows do not.
        is_doubtful = best.is_labelled or mingled or len(rivals) >= CROWD
        return not is_doubtful or self._most_instruct([block, *rivals], strictly=best.is_labelled)

    def _most_instruct(self, blocks: list[_Block], *, strictly: bool) -> bool:
        share = sum(block.best.instructs for block in blocks) / len(blocks)
        return len(blocks) > 1 and share >= (0.9 if strictly else 0.6)

    def _of_users(self) -> list[_Block]:
        """People repeat themselves too, so the user's message needs more to show for it."""
        fixed = [*self._system.common, *self._part.common]
        has_a_job = sum(one.words for one in fixed) > 12 or any(
            wording.verb_at(tokens(one.text)) is not None for one in fixed
        )

        def is_template(block: _Block) -> bool:
            best = block.best
            if self._part.variety(block.calls) < LEAST or best.is_labelled:
                return False
            if best.instructs or any(
                one.words >= 1 and wording.introduces_data(one.text) for one in block.passages
            ):
                return not has_a_job or self._has_payload(block)
            return not fixed and sum(one.words for one in block.passages) >= SENTENCE

        chosen = self._apart(is_template)
        covered = sum(block.calls.bit_count() for block in chosen) / len(self._calls)
        if covered >= (0.9 if has_a_job else 0.5):
            return chosen
        return (
            []
            if has_a_job
            else [block for block in chosen if block.best.instructs and self._has_payload(block)]
        )

    def _has_payload(self, block: _Block) -> bool:
        """Whether more is filled in than a value, as when an instruction comes with a text to work on."""
        fixed = sum(len(one.text) for one in (*block.passages, *self._part.common))
        sizes = sorted(len(self._part.texts[at].flat) for at in islice(_members(block.calls), 50))
        return sizes[len(sizes) // 2] - fixed >= 20

    def _behaves_apart(self, block: _Block) -> bool:
        """Whether its calls differ from the rest in something that no user or date would change."""
        inside, everyone = list(_members(block.calls)), len(self._calls)
        if min(len(inside), everyone - len(inside)) < 2 * LEAST:
            return False
        for values in self._manners:
            own = Counter(values[at] for at in inside)
            rest = Counter(values) - own
            if sum(min(n / own.total(), rest[value] / rest.total()) for value, n in own.items()) <= 0.05:
                return True
        return False

    @staticmethod
    def _words_in_common(part: _Part) -> float:
        return sum(one.words for one in part.common)


def _cross(one: int, other: int) -> bool:
    """Whether they overlap, and neither holds the other."""
    return min((one & other).bit_count(), (one & ~other).bit_count(), (other & ~one).bit_count()) >= 2
