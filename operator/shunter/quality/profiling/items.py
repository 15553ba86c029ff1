"""The items of a `forEach`. Each is a question of its own, since the planner counts each as one answer."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.labels import Labels
from shunter.spec import data
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.templates import Scope

MEASURED_ITEMS = 5  # of one example, whose items are alike, and would else outweigh the other examples


@dataclass(frozen=True)
class Item:
    scope: Scope
    example: Example  # with this item's label, or none

    @property
    def index(self) -> int:
        return int(self.scope.local["index"])


def listed(step: str, example: Example, labels: Labels) -> dict[str, list[Any]]:
    """The step's labels that give an answer for each item. No other says which of them is wrong."""
    found = {}
    for name, label in labels.of(step, example).items():
        if isinstance(label, str):  # a table's cell
            with suppress(ValueError):
                label = data.loads(label.encode())
        if isinstance(label, list) and step in (name, labels.plain_sources.get(name)):
            found[name] = label
    return found


def item_of(step: str, scope: Scope, count: int, example: Example, labels: Labels) -> Item:
    lists = listed(step, example, labels).items()
    expected = {name: label[scope.local["index"]] for name, label in lists if len(label) == count}
    return Item(scope, replace(example, expected=expected, checks=(), reference={}))


def measured(items: Sequence[Item], example: Example) -> list[Item]:
    return random.Random(digest(example.inputs)).sample(items, min(len(items), MEASURED_ITEMS))
