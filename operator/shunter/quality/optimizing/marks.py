"""Finds the text that parts some calls of a group from the rest because they do another job.

Steps show as alternatives: each call has just one of a few instructions. Users' names are alternatives too,
but are no sentences. Retrieved documents follow a label, or come several to a call, or are a crowd.
Where there are no alternatives, a step may still show as an instruction that is added to another's prompt.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from shunter.quality.optimizing import additions, wording
from shunter.quality.optimizing.blocks import LEAST, Block, Passage, Prompts, members
from shunter.quality.optimizing.calls import PARTS, SYSTEM, USER, Call

CROWD = 8  # more alternatives than this are data, unless they read as instructions
COVERED = 0.8  # the share of calls that alternatives must have between them
ADDED = 0.05  # the least share of calls that an instruction added to the user's message must have
SEEDS = 24  # blocks from which a set of alternatives is sought
GENERIC = 12  # a prompt with no more words than this, and no command, names no job

Manner = Callable[[Call], Hashable]  # something besides the prompt in which steps may differ


@dataclass(frozen=True)
class Mark:
    part: int
    text: str

    def is_in(self, call: Call) -> bool:
        return self.text in call.texts[self.part].flat


def _text_of(block: Block, prompts: Prompts) -> str:
    """The passage that the fewest other calls have."""
    texts = [one.text for one in block.passages[:4]]
    return min(texts, key=lambda text: abs(sum(text in one.flat for one in prompts.texts) - block.size))


class Marks:
    """Of a sample of one group's calls."""

    def __init__(self, calls: Sequence[Call], manners: Sequence[Manner]) -> None:
        self._calls = calls
        self._manners = [values for one in manners if len({*(values := [*map(one, calls)])}) > 1]
        self.system = Prompts([call.texts[SYSTEM] for call in calls])

    @cached_property
    def user(self) -> Prompts:
        return Prompts([call.texts[USER] for call in self._calls])

    def find(self) -> list[Mark]:
        """Empty if the calls seem to be one step's."""
        if blocks := self._of_system():
            return [Mark(SYSTEM, _text_of(block, self.system)) for block in blocks]
        if blocks := self._of_user() or self._of_examples():
            return [Mark(USER, _text_of(block, self.user)) for block in blocks]
        for part in PARTS:
            least = 2 * LEAST if part == SYSTEM else max(2 * LEAST, ADDED * len(self._calls))
            for block in self._prompts(part).blocks:
                if min(block.size, len(self._calls) - block.size) >= least and self._adds_a_job(part, block):
                    return [Mark(part, _text_of(block, self._prompts(part)))]
        return []

    def is_added_to(self, part: int, calls: int) -> bool:
        """Whether what just these calls have in that part gives them another job than the rest."""
        if not (block := self._prompts(part).block(calls)):
            return False
        if self._behaves_apart(block) and not block.is_data:
            return not additions.brings_data(block, self._prompts(part), in_message=part == USER)
        return self._adds_a_job(part, block)

    def _prompts(self, part: int) -> Prompts:
        return self.system if part == SYSTEM else self.user

    def _adds_a_job(self, part: int, block: Block) -> bool:
        if not additions.is_a_job(block, self._prompts(part), in_message=part == USER):
            return False
        if part == USER and not (self._has_payload(block) and self._is_filled_in(block)):
            return False
        values = self.system.blocks, self.user.blocks
        return not any(additions.follows_a_value(block, one, len(self._calls)) for one in values)

    def has_further_orders(self) -> bool:
        """Whether many calls have an instruction that the rest lack, with none in its place."""
        orders = [block for block in self.system.blocks if block.best.instructs and block.best.is_whole]
        return any(not one.is_data and one.is_short and 0.25 <= self._share([one]) <= 0.9 for one in orders)

    def _of_system(self) -> list[Block]:
        blocks = self.system.blocks
        sentences = [block for block in blocks if block.best.says_something]
        plain = [block for block in sentences if not block.is_data]
        if found := self._alternatives(plain, self._are_jobs):
            return found
        orders = [block for block in sentences if block.best.instructs]
        if found := self._alternatives(orders, lambda family: self._share(family) >= 0.95):
            return found
        short = [block for block in sentences if block.may_be_a_job]
        if found := self._alternatives(short, lambda one: self._share(one) >= 0.95 and len(one) <= CROWD):
            return found
        # Among hundreds of steps, a sample has too few calls of most. The rest are found in later ones.
        found = _apart(plain)
        if len(found) >= (3 if self._share(found) >= 0.6 else CROWD) and _instruct(found) >= 0.8:
            return found
        if found := [block for block in blocks[:SEEDS] if self._behaves_apart(block)]:
            return found[:1]
        if not blocks or _words(self.system) >= 3 or _words(self.user) >= 3:
            return []
        # These prompts are not one template, so any fixed text is a start.
        rest = [block for block in blocks if not block.is_data and block.best.words > 0]
        return self._alternatives(plain, lambda _: True) or plain[:1] or rest[:1]

    def _of_user(self) -> list[Block]:
        """People repeat themselves too, so the user's message needs more to show for it."""
        fixed = [*self.system.common, *self.user.common]
        templates = [block for block in self.user.blocks if self._may_be_a_template(block)]
        if sum(one.words for one in fixed) > GENERIC or _commands(fixed):  # they have a job already
            carrying = [
                one for one in templates if self._has_payload(one) and (one.instructs or one.is_short)
            ]
            return self._alternatives(carrying, lambda one: self._share(one) >= 0.9 and self._are_jobs(one))
        found = self._alternatives(templates, self._are_jobs)
        return found or _apart([one for one in templates if one.instructs and self._has_payload(one)])

    def _of_examples(self) -> list[Block]:
        """A few-shot prompt may have no instruction. It ends in the label that its examples' answers have."""
        for text in self.user.texts[:SEEDS]:
            *earlier, last = text.sentences() or [""]
            if not wording.introduces_data(last) or earlier.count(last) < 2:
                return []
        sets = [one for one in self.user.blocks if not one.is_short and self._is_filled_in(one)]
        return self._alternatives(sets, lambda one: self._share(one) >= 0.95 and 1 < len(one) <= CROWD)

    def _alternatives(self, blocks: list[Block], will_do: Callable[[list[Block]], bool]) -> list[Block]:
        """The best set of blocks of which nearly every call has just one."""
        orders = sorted(blocks, key=lambda block: not block.instructs)
        families = [_apart([seed, *rest]) for seed in blocks[:SEEDS] for rest in (blocks, orders)]
        return max(
            (one for one in families if self._share(one) >= COVERED and will_do(one)),
            key=lambda one: (self._share(one) >= 0.95, len(one) <= CROWD, _instruct(one) >= 0.4, -len(one)),
            default=[],
        )

    def _are_jobs(self, family: list[Block]) -> bool:
        if _instruct(family) >= 0.4:
            return True
        # Several long texts that give no order, in a prompt that gives one, are what it works on.
        are_texts = sum(not block.is_short for block in family) >= 4 and _commands(self.system.common)
        return len(family) <= CROWD and not are_texts

    def _share(self, family: list[Block]) -> float:
        return sum(block.size for block in family) / len(self._calls)

    def _may_be_a_template(self, block: Block) -> bool:
        if block.is_data or not block.best.says_something:
            return False
        if wording.is_a_persons(block.best.text) and not self._has_payload(block):
            return False
        return self._is_filled_in(block)

    def _is_filled_in(self, block: Block) -> bool:
        return len({self.user.texts[at].flat for at in members(block.calls)}) >= LEAST

    def _has_payload(self, block: Block) -> bool:
        """Whether more is filled in than a value, as when an instruction comes with a text to work on."""
        fixed = sum(len(one.text) for one in (*block.passages, *self.user.common))
        sizes = sorted(len(self.user.texts[at].flat) for at in islice(members(block.calls), 50))
        return sizes[len(sizes) // 2] - fixed >= 20

    def _behaves_apart(self, block: Block) -> bool:
        """Whether its calls differ from the rest in something that no user or date would change."""
        if min(block.size, len(self._calls) - block.size) < 2 * LEAST:
            return False
        if block.best.words == 0 and any(map(wording.is_value, wording.tokens(block.best.text))):
            return False
        for values in self._manners:
            own = Counter(values[at] for at in members(block.calls))
            rest = Counter(values) - own
            if sum(min(n / own.total(), rest[value] / rest.total()) for value, n in own.items()) <= 0.05:
                return True
        return False


def _apart(blocks: list[Block]) -> list[Block]:
    """Each that shares no call with an earlier one."""
    chosen, taken = [], 0
    for block in blocks:
        if not block.calls & taken:
            chosen.append(block)
            taken |= block.calls
    return chosen


def _commands(passages: list[Passage]) -> bool:
    return any(wording.verb_at(wording.tokens(one.text)) is not None for one in passages)


def _instruct(family: list[Block]) -> float:
    return sum(block.instructs for block in family) / len(family)


def _words(prompts: Prompts) -> float:
    """Of the fixed text, labels aside."""
    return sum(one.words for one in prompts.common if not wording.introduces_data(one.text))
