"""What a cascade sees of each answer, and whether it then goes on to the next model.

A gate is a weight for each feature. The cascade goes on if their sum is above zero: that sum estimates what
going on would gain, less the price of what it would cost.
"""

import math
from collections.abc import Sequence

from shunter.comparison.agreement import is_well_formed
from shunter.models.protocols.conversation import Json, text_of

# Bundles hold weights in this order, so features may only be added, and at the end.
FEATURES = ("constant", "prompt length", "answer length", "does not parse", "agrees with an earlier answer")


def prompt_length(messages: Sequence[Json]) -> int:
    return sum(len(text_of(message.get("content"))) for message in messages)


def features(prompt: int, text: str, *, usable: bool, agrees: bool) -> list[float]:
    """`prompt` is its length. Lengths count by their logarithm, from a thousand characters."""
    lengths = (math.log((1 + length) / 1000) for length in (prompt, len(text)))
    return [1.0, *lengths, float(not (usable and is_well_formed(text))), float(agrees)]


def goes_on(gate: Sequence[float], seen: Sequence[float]) -> bool:
    return sum(weight * value for weight, value in zip(gate, seen, strict=False)) > 0
