"""How an answer differs from a reference's, compared as suits its form. There is no I/O.

Tool calls are compared by name and arguments, JSON by field, worked answers by their conclusion, and short
answers exactly. Only prose is left for a judge.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from shunter.comparison.grading import folded, matches, parsed
from shunter.models.answers import json_text
from shunter.models.protocols.conversation import maps_in
from shunter.spec.formats.trajectory import Parting
from shunter.spec.graph.redaction import leaves
from shunter.spec.graph.templates import as_text

PROSE_WORDS = 5  # a text with this many can say the same in other words

_WORD = re.compile(r"[\u0e00-\u0eff]{4}|[\u3040-\u30ff\u3400-\u9fff]{2}|(?<!\S)[^\W\d_]{2,}+(?![^\s.,;:!?])")
_REASONING = re.compile(r"reason|rational|thought|think|explanation|analysis|justification|scratchpad", re.I)
_AROUND_A_VALUE = "\"'\\ $€£¥%"
_TAIL = 300  # characters, in which a worked answer has its conclusion
_OPENING = re.compile(r"answer|Answer|ANSWER|####|\\boxed")
_CONCLUSION = re.compile(
    r"""(?:\banswer(?:\ is:?|["*]{0,2}\ ?:)|(?<!\#)\#{4}(?=\ -?\d))[\ *]{0,4}
        (?:\((?P<choice>[A-Z])\)|"(?P<quoted>[^\n]{1,80})"|(?P<rest>[^\n]{1,40})(?=[\s`}]*+\Z))
      | \\boxed\{(?P<boxed>(?:[^{}]|\{[^{}]{0,40}\}){1,80}+)\}""",
    re.I | re.X,
)

Pair = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Difference:
    kind: Parting
    prose: tuple[Pair, ...] = ()  # if they differ only in these, a judge may yet find them the same

    @property
    def is_none(self) -> bool:
        return self.kind == "none"


SAME = Difference("none")


def difference(reference: Any, answer: Any, language: str | None = None) -> Difference:
    """Each is a text, a parsed value, or a message with tool calls as `Completion.said` gives it."""
    ours, theirs = _tool_calls(reference), _tool_calls(answer)
    if [name for name, _ in ours] != [name for name, _ in theirs]:
        return Difference("tools")
    if ours:  # what a model says beside its calls decides nothing
        return _by_field([given for _, given in ours], [given for _, given in theirs], language, "tools")
    if isinstance(wanted := _structure(reference), dict | list):
        return _by_field(wanted, _structure(answer), language, "value")
    if isinstance(reference, str) and isinstance(answer, str) and (stated := conclusion(reference)):
        return SAME if _equal(stated, conclusion(answer) or answer, language) else Difference("value")
    if _equal(reference, answer, language):
        return SAME
    if is_prose(reference) and isinstance(answer, str) and answer.strip():
        return Difference("wording", ((reference, answer),))
    return Difference("value")


def labelled_part(label: Any, answer: Any) -> Any:
    """Of a label that is a JSON object, only its own fields are held against an answer."""
    wanted, given = _structure(label), _structure(answer)
    if isinstance(wanted, dict) and isinstance(given, dict) and not _tool_calls(label):
        return {key: given.get(key) for key in wanted}
    return answer


def conclude_alike(one: Any, other: Any) -> bool:
    """Whether two texts state one conclusion, whatever their form: `"answer": "$18"` in broken JSON, and 18.

    That is not enough for a promise, since a program may depend on the form. It does say which is right.
    """
    if not (isinstance(one, str) and isinstance(other, str)):
        return False
    ours, theirs = ((conclusion(text) or text[:_TAIL]).strip(_AROUND_A_VALUE) for text in (one, other))
    if _is_plain(ours) and _is_plain(theirs):  # as most are, and a cascade asks while its caller waits
        return ours.lower() == theirs.lower()
    return bool(ours) and not is_prose(ours) and matches(ours, theirs)


def is_prose(value: Any) -> bool:
    return isinstance(value, str) and any(islice(_WORD.finditer(value, 0, 2000), PROSE_WORDS - 1, None))


def prose_in(answer: Any) -> list[str]:
    """The parts of an answer that a judge might be asked about."""
    value = [given for _, given in _tool_calls(answer)] or _structure(answer)
    return [text for text in leaves(value) if is_prose(text)]


def conclusion(text: str) -> str | None:
    """What a worked answer ends by stating, as in "The answer is 42." or `\\boxed{42}`."""
    tail = text[-_TAIL:]
    starts = [found.start() for found in _OPENING.finditer(tail)]
    found = next(filter(None, (_CONCLUSION.match(tail, at) for at in reversed(starts))), None)
    stated = found[found.lastgroup or 0].strip() if found else None
    return None if is_prose(stated) else stated


def is_well_formed(answer: Any) -> bool:
    """Whether it has a part that can be compared exactly: tool calls, JSON, a conclusion or a few words."""
    if not isinstance(answer, str):
        return True
    if (text := json_text(answer)).startswith(("{", "[")) and isinstance(parsed(text), dict | list):
        return True
    return not text.startswith("{") and (conclusion(answer) is not None or not is_prose(answer))


def _is_plain(text: str) -> bool:
    """Whether it is a whole number or a word, which has no other spelling."""
    return text.isascii() and (text.isdigit() or text.isalpha())


def _by_field(reference: Any, answer: Any, language: str | None, kind: Parting) -> Difference:
    prose = []
    for ours, theirs in _unequal(reference, answer, language):
        if not (is_prose(ours) and isinstance(theirs, str) and theirs.strip()):
            return Difference(kind)
        prose.append((ours, theirs))
    return Difference(kind, tuple(prose)) if prose else SAME


def _unequal(reference: Any, answer: Any, language: str | None) -> Iterator[tuple[Any, Any]]:
    if isinstance(reference, dict) and isinstance(answer, dict):
        # A model's working never matches another's, and counts only where there is nothing beside it.
        working = {key for key, value in reference.items() if _REASONING.search(key) and is_prose(value)}
        for key in (reference.keys() | answer.keys()) - (working if len(working) < len(reference) else set()):
            yield from _unequal(reference.get(key), answer.get(key), language)
    elif isinstance(reference, list) and isinstance(answer, list) and len(reference) == len(answer):
        for ours, theirs in zip(reference, answer, strict=True):
            yield from _unequal(ours, theirs, language)
    elif not (_equal(reference, answer, language) and _spelt_alike(reference, answer)):
        yield reference, answer


def _spelt_alike(reference: Any, answer: Any) -> bool:
    """A program reads a field, and to it a name in another case is another name."""
    if not (isinstance(reference, str) and isinstance(answer, str)) or is_prose(reference):
        return True
    return [*filter(str.isalpha, reference)] == [*filter(str.isalpha, answer)]


def _equal(reference: Any, answer: Any, language: str | None) -> bool:
    if type(reference) is type(answer) and reference == answer:
        return True
    if is_prose(reference):
        return isinstance(answer, str) and folded(reference) == folded(answer)
    return matches(answer, reference, language)


def _structure(output: Any) -> Any:
    return parsed(json_text(output)) if isinstance(output, str) else output


def _tool_calls(output: Any) -> list[tuple[str, Any]]:
    """In one order, since calls that are made together have none."""
    calls = maps_in(output.get("toolCalls") if isinstance(output, dict) else None)
    found = [(str(call.get("name")), parsed(call.get("arguments") or "{}")) for call in calls]
    return sorted(found, key=lambda call: (call[0], _in_key_order(call[1])))


def _in_key_order(arguments: Any) -> str:
    return as_text(dict(sorted(arguments.items())) if isinstance(arguments, dict) else arguments)
