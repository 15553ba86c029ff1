"""Text that some of a group's prompts have and the rest lack.

Prompts are compared by their runs of three tokens. Those that occur in just the same calls make a block: a
step's own instruction, a preamble that several steps share, one user's name, or a document that is often
retrieved. A set of calls is an integer, with a bit for each.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice

from shunter.quality.optimizing import wording
from shunter.quality.optimizing.wording import Text, joined, plain_words, tokens

LEAST = 3  # calls with a block
MAX_BLOCKS = 600  # the largest, which are looked at
MAX_PASSAGES = 12  # of one block
SENTENCE = 4  # plain words, which are more than a value has
SHORT = 6  # tokens
EXAMPLES = 4  # calls in which a block's place is looked at

Gram = tuple[str, str, str]


@dataclass(frozen=True)
class Passage:
    """What a block has of one sentence."""

    text: str  # with as much around it as all the block's calls have
    words: float  # its own
    is_whole: bool
    instructs: bool
    label: str  # such as "Context:", if it follows one
    is_personal: bool

    @property
    def is_data(self) -> bool:
        return bool(self.label) or self.is_personal

    @property
    def says_something(self) -> bool:
        enough = (1 if wording.introduces_data(self.text) else 2) if self.is_whole else SENTENCE
        return self.instructs or self.words >= enough


@dataclass(frozen=True, eq=False)
class Block:
    calls: int
    size: int
    passages: list[Passage]  # the most like an instruction first
    is_data: bool
    instructs: bool

    @property
    def best(self) -> Passage:
        return self.passages[0]

    @property
    def is_short(self) -> bool:
        return len(self.passages) <= 2

    @property
    def may_be_a_job(self) -> bool:
        """Despite its label, as in "What we need: a subject line"."""
        best = self.best
        return self.is_short and not (best.is_personal or wording.names_data(best.label))


def members(calls: int) -> Iterator[int]:
    while calls:
        yield (lowest := calls & -calls).bit_length() - 1
        calls ^= lowest


def _grams(sentence: Sequence[str]) -> Iterator[Gram]:
    """One for each token, which is its middle."""
    padded = ("", *sentence, "")
    return zip(padded, padded[1:], padded[2:], strict=False)


class Prompts:
    """The system prompts of some calls, or their first user messages."""

    def __init__(self, texts: Sequence[Text]) -> None:
        self.texts, self.everyone = texts, (1 << len(texts)) - 1
        self._sentences = [text.sentences() for text in texts]
        by_sentence, self._holders = defaultdict[str, int](int), dict[Gram, int]()
        for at, sentences in enumerate(self._sentences):
            bit = 1 << at
            for sentence in sentences:
                by_sentence[sentence] |= bit
        known = self._holders.get
        for sentence, calls in by_sentence.items():
            for gram in _grams(tokens(sentence)):
                self._holders[gram] = earlier | calls if (earlier := known(gram)) else calls
        self._held: dict[str, tuple[list[int], set[int]]] = {}
        self.common = list(self._passages(self.everyone, 0))

    @cached_property
    def blocks(self) -> list[Block]:
        """Those of most calls first. A phrase that strays into other calls ranks below its sentence."""
        weights = Counter(calls for calls in self._holders.values() if calls.bit_count() >= LEAST)
        weights.pop(self.everyone, None)
        ranked = sorted(
            (calls for calls, weight in weights.items() if weight > 1),
            key=lambda calls: (-calls.bit_count() * min(weights[calls], 4), calls),
        )
        return [*filter(None, map(self.block, ranked[:MAX_BLOCKS]))]

    def varying(self, example: int, calls: int) -> int:
        """How many tokens of that text not all of these calls have."""
        held = (one for text in self._sentences[example] for one in self._holders_in(text)[0])
        return sum(one & calls != calls for one in held)

    def block(self, calls: int) -> Block | None:
        examples = members(calls)
        if not (passages := list(islice(self._passages(calls, next(examples)), MAX_PASSAGES))):
            return None
        # A long document is likely to have a command somewhere.
        orders = [one.instructs for one in passages if one.says_something]
        instructs = any(orders[:1]) or 3 * sum(orders) > len(orders)
        passages.sort(key=lambda one: (not one.says_something, one.is_data, not one.instructs, -one.words))

        if any(wording.lists_tools(one.label) for one in passages):
            return Block(calls, calls.bit_count(), passages, is_data=False, instructs=True)

        def follows_a_label(example: int) -> bool:
            found = islice(self._passages(calls, example), MAX_PASSAGES)
            return all(one.is_data for one in found if one.says_something)

        # Of several documents, only the first stands next to the label.
        best = passages[0]
        is_data = best.is_data or (
            best.says_something and any(map(follows_a_label, islice(examples, EXAMPLES)))
        )
        return Block(calls, calls.bit_count(), passages, is_data, instructs)

    def _holders_in(self, sentence: str) -> tuple[list[int], set[int]]:
        if sentence not in self._held:
            holders = [self._holders[gram] for gram in _grams(tokens(sentence))]
            self._held[sentence] = holders, set(holders)
        return self._held[sentence]

    def _less_the_frame(self, sentence: Sequence[str], own: list[int], calls: int) -> list[int]:
        """Beside a value, fixed words may be too few to make a run of three, as in "Hello ann, welcome."."""
        frames = list[set[str]]()
        for other in islice(members(self.everyone ^ calls), EXAMPLES):
            overlaps = (
                {*sentence}.intersection(tokens(text)) for text in self._sentences[other][:MAX_BLOCKS]
            )
            if 2 * len(most := max(overlaps, key=len, default=set())) >= len({*sentence}):
                frames.append(most)
        frame = set.intersection(*frames) if frames else set()
        return [at for at in own if sentence[at] not in frame] or own

    def _passages(self, calls: int, example: int) -> Iterator[Passage]:
        size, others = calls.bit_count(), (self.everyone ^ calls).bit_count()
        widely = size + max(1, min(0.3 * size, 0.5 * others))
        label = ""
        for text in self._sentences[example]:
            holders, distinct = self._holders_in(text)
            if calls not in distinct:
                if wording.introduces_data(text) or not wording.is_a_divider(text):
                    label = text if wording.introduces_data(text) else ""
                continue
            sentence, found = tokens(text), ""
            fixed, shared = [False] * (len(sentence) + 2), [False] * (len(sentence) + 2)
            for at, held in enumerate(holders):
                if held & calls == calls:
                    fixed[at : at + 3] = True, True, True
                    if held.bit_count() >= widely:
                        shared[at : at + 3] = True, True, True
            for is_fixed, run in groupby(range(len(sentence)), fixed[1:].__getitem__):
                places = list(run)
                if is_fixed and (own := [at for at in places if not shared[at + 1]]):
                    own = self._less_the_frame(sentence, own, calls) if len(own) <= SHORT else own
                    passage = _passage(sentence, places, own, label)
                    found = passage.label if passage.says_something else found
                    yield passage
            label = found  # a document goes on


def _passage(sentence: Sequence[str], places: list[int], own: list[int], label: str) -> Passage:
    words, before = plain_words(sentence, own), joined(sentence[: own[0]])
    instructs = (
        wording.verb_at(sentence) in own
        or wording.names_a_job(before, joined(sentence[at] for at in own))
        or (words >= 3 and wording.instructs(sentence))
    )
    # In "User: Ann Lee Sort the ticket.", the label is the name's.
    if any(map(str.isalpha, before)) and sentence[own[0]].strip().istitle():
        label = ""
    label = before if wording.introduces_data(before) else label
    is_personal = not instructs and (
        wording.tells_of_a_person(sentence) or (words < SENTENCE and wording.is_personal(joined(sentence)))
    )
    text = joined(sentence[at] for at in places)
    return Passage(text, words, len(own) >= len(sentence) - 1, instructs, label, is_personal)
