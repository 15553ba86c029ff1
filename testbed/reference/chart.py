"""The chart's values, each with the comment that stands above it in values.yaml."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ruamel.yaml import YAML

from testbed.kube import CHART

# These mean the same for every workload, so values.yaml does not repeat them.
_OF_ANY_POD = {
    "nodeSelector": "As in a pod spec.",
    "tolerations": "As in a pod spec.",
    "affinity": "As in a pod spec.",
    "priorityClassName": "As in a pod spec.",
    "topologySpreadConstraints": (
        "Empty spreads the pods over nodes, where there is room. `labelSelector` may be left out."
    ),
    "podAnnotations": "Annotations to add to its pods.",
    "podLabels": "Labels to add to its pods.",
}


@dataclass(frozen=True)
class Value:
    name: str
    default: str
    meaning: str


def values() -> list[Value]:
    text = (CHART / "values.yaml").read_text()
    return list(_leaves(YAML().load(text), text.splitlines(), ""))


def _leaves(group: Any, lines: list[str], prefix: str) -> Iterator[Value]:
    for key, value in group.items():
        if isinstance(value, dict) and value and key != "resources":
            yield from _leaves(value, lines, f"{prefix}{key}.")
            continue
        meaning = _comment_above(lines, group.lc.key(key)[0]) or _OF_ANY_POD.get(key)
        if not meaning:
            raise ValueError(f"values.yaml: {prefix}{key} needs a comment that says what it means")
        yield Value(f"{prefix}{key}", _shown(value), meaning.replace("](docs/", "](../"))


def _comment_above(lines: list[str], number: int) -> str:
    above = takewhile(lambda line: line.startswith("#"), (line.strip() for line in reversed(lines[:number])))
    return " ".join(line.removeprefix("# ") for line in reversed(list(above)))


def _shown(value: Any) -> str:
    """As JSON, less the quotes that YAML does not need."""
    return re.sub(r'"(\w[\w-]*)"', r"\1", json.dumps(value))
