"""Whether text that some calls have, with nothing in its place in the rest, gives them another job.

Much else comes and goes in the same way: a retrieved document, the lead-in to one or to a memory, a user's
standing wish, and a question that people repeat. In doubt, the text is taken for one of those.
"""

from collections.abc import Sequence
from itertools import islice
from statistics import median

from shunter.quality.optimizing import wording
from shunter.quality.optimizing.blocks import LEAST, SENTENCE, Block, Passage, Prompts, members

EXAMPLES = 50  # calls on each side that are measured
TYPED = 10  # words; a person may well type a command with fewer again and again


def is_a_job(block: Block, prompts: Prompts, *, in_message: bool) -> bool:
    """`in_message` if people write part of these texts."""
    is_data = wording.names_supplied_text if in_message else wording.names_data
    sentences = [one for one in block.passages if one.says_something]
    orders = [*filter(_is_an_order, sentences)]
    # A long document is likely to have a command somewhere.
    if not orders or 3 * len(orders) < len(sentences) or is_data(block.best.label):
        return False
    if block.is_data and not block.best.label:  # it follows one in other calls, as one of several documents
        return False
    if any(one.is_personal for one in (sentences if in_message else block.passages)):
        return False
    if in_message and (
        sum(one.words for one in sentences) < TYPED or any(wording.is_a_persons(one.text) for one in orders)
    ):
        return False
    return not (
        _is_one_of_a_store(block, prompts)
        or _fills_a_slot(block, prompts)
        or brings_data(block, prompts, in_message=in_message)
    )


def brings_data(block: Block, prompts: Prompts, *, in_message: bool) -> bool:
    """Whether it speaks of text that is looked up, or its calls have more that varies than the rest do."""
    if any(wording.names_supplied_text(one.text) for one in block.passages):
        return True
    own, rest = _varying(block, prompts)
    return own > (2 * rest if in_message else rest) + SENTENCE


def follows_a_value(block: Block, others: Sequence[Block], calls: int) -> bool:
    """Whether some value, such as the user's name, tells which calls have it and which do not."""
    values = [one for one in others if not one.best.says_something]
    for side in (block.calls, ((1 << calls) - 1) ^ block.calls):
        covered, chance = 0, side.bit_count() / calls
        for value in values:
            if value.calls & side == value.calls and (chance**value.size < 0.01 or value.size >= 4 * LEAST):
                covered |= value.calls
        if 2 * covered.bit_count() < side.bit_count():
            return False
    return True


def _is_an_order(passage: Passage) -> bool:
    is_command = passage.instructs or wording.may_instruct(passage.text)
    return is_command and passage.is_whole and not wording.sets_a_manner(passage.text)


def _is_one_of_a_store(block: Block, prompts: Prompts) -> bool:
    """Whether other sentences like it come and go too, with it and without."""
    peers = (one for one in prompts.blocks if one.is_data == block.is_data and one.best.words >= SENTENCE)
    crossing = (one for one in peers if one.calls & block.calls not in (0, one.calls, block.calls))
    return sum(4 * one.size >= block.size for one in crossing) >= 2


def _fills_a_slot(block: Block, prompts: Prompts) -> bool:
    """Whether the rest have some other text in its place, each their own."""
    own, rest = _varying(block, prompts)
    length = sum(len(wording.tokens(one.text)) for one in block.passages)
    return 3 * own + SENTENCE < rest or 0.6 * length < rest - own < 1.5 * length


def _varying(block: Block, prompts: Prompts) -> tuple[float, float]:
    """How many tokens vary in a usual call with the block, and in one without."""
    own, rest = (
        median(prompts.varying(at, side) for at in islice(members(side), EXAMPLES))
        for side in (block.calls, prompts.everyone ^ block.calls)
    )
    return own, rest
