"""One deterministic check of one value, for `shunter eval` and `shunter profile` alike."""

from typing import Any

from shunter.quality.evaluation.checks import Check, Mark, structural
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.executable import execute


def mark(check: Check, value: Any, example: Example) -> Mark:
    """`value` is the whole of the output or step that the check is about."""
    try:
        answer = check.part_of(value)
    except LookupError:
        return Mark(0, "it is missing")
    language = example.language_of("output")
    if check.layer == "executable":
        return execute(check, {"output": answer, "inputs": example.inputs, "language": language})
    return structural(check, answer, language)
